"""Compilation of the solver's vector programs with numba."""

import threading
from functools import cache
from typing import Any

import numpy as np
lazy import numba
lazy from numba.extending import overload

from tdtui.solver import vector_program

_lock = threading.Lock()  # so that an experiment's threads compile it once


def get_compiled_executor() -> vector_program.Executor:
    with _lock:
        return _compile_executor()


@cache
def _compile_executor() -> vector_program.Executor:
    """Compile `execute_instructions`, or load it from numba's cache."""
    register_overload = overload(vector_program.list_indices, inline="always")
    register_overload(lambda vector: lambda vector: range(len(vector)))
    compile_function = numba.njit(nogil=True, error_model="numpy", _nrt=False)
    dispatcher: Any = compile_function(vector_program.execute_instructions)
    try:
        dispatcher.enable_caching()
        dispatcher(np.zeros(0, vector_program.INSTRUCTION_DTYPE), np.zeros((1, 1)))
    except Exception:  # the cache is unwritable, or a corrupt file raised anything
        dispatcher = compile_function(vector_program.execute_instructions)
    executor: vector_program.Executor = dispatcher
    return executor
