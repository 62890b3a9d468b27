"""A straight-line program whose registers are vectors, so that one run solves many problems.

NumPy and numba run it from the same source, with the same bits.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tdtui.worlds.transitions import FloatArray

type Executor = Callable[[Any, FloatArray], None]  # a compiled `execute_instructions`

_ADD_PRODUCT, _ADD_MULTIPLE, _SCALE, _INVERT = range(4)
_SIMD_ELEMENTS = 16  # that one iteration of a compiled loop handles
INSTRUCTION_DTYPE = np.dtype(
    [*((name, np.uint32) for name in ("opcode", "target", "left", "right")), ("factor", float)]
)


class VectorProgram:
    """Each method appends one instruction. Its integer arguments are register indices."""

    def __init__(self) -> None:
        self.register_count = 0
        self._instructions: list[tuple[int, int, int, int, float]] = []
        self._instruction_array = np.zeros(0, INSTRUCTION_DTYPE)

    def allocate_registers(self, count: int) -> range:
        self.register_count += count
        return range(self.register_count - count, self.register_count)

    def add_product(self, target: int, left: int, right: int) -> None:
        self._instructions.append((_ADD_PRODUCT, target, left, right, 0.0))

    def add_multiple(self, target: int, source: int, factor: float = 1.0) -> None:
        self._instructions.append((_ADD_MULTIPLE, target, source, 0, factor))

    def scale(self, target: int, source: int) -> None:
        self._instructions.append((_SCALE, target, source, 0, 0.0))

    def invert(self, target: int, is_zero: int) -> None:
        """Replace `target` by its reciprocal. Where it is 0 it stays 0, and `is_zero` becomes 1."""
        self._instructions.append((_INVERT, target, is_zero, 0, 0.0))

    def create_registers(self, problem_count: int) -> FloatArray:
        """Return zeros [register, problem], with rows padded and aligned for SIMD instructions."""
        width = -(-problem_count // _SIMD_ELEMENTS) * _SIMD_ELEMENTS
        memory = np.zeros(self.register_count * width + _SIMD_ELEMENTS)
        offset = -memory.ctypes.data // memory.itemsize % _SIMD_ELEMENTS
        return memory[offset : offset - _SIMD_ELEMENTS].reshape(-1, width)

    def run(self, registers: FloatArray, executor: Executor | None) -> None:
        """Execute the instructions in place on `registers` [register, problem]."""
        if executor is None:
            execute_instructions(self._instructions, registers)
            return
        if len(self._instruction_array) != len(self._instructions):
            self._instruction_array = np.array(self._instructions, INSTRUCTION_DTYPE)
        executor(self._instruction_array, registers)


def execute_instructions(instructions: Any, registers: FloatArray) -> None:
    """Execute `instructions`: tuples, or for numba an array of INSTRUCTION_DTYPE."""
    for instruction in instructions:
        opcode, factor = instruction[0], instruction[4]
        target, left = registers[instruction[1]], registers[instruction[2]]
        right = registers[instruction[3]]
        if opcode == _ADD_PRODUCT:
            for i in list_indices(target):
                target[i] += left[i] * right[i]
        elif opcode == _ADD_MULTIPLE:
            for i in list_indices(target):
                target[i] += factor * left[i]
        elif opcode == _SCALE:
            for i in list_indices(target):
                target[i] *= left[i]
        else:
            for i in list_indices(target):
                left[i] = target[i] == 0
                target[i] = (1 - left[i]) / (target[i] + left[i])


def list_indices(vector: FloatArray) -> Iterable[Any]:
    """Return indices that cover `vector`: one slice for NumPy, and each integer for numba."""
    return (slice(None),)
