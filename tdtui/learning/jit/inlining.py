"""A numba pipeline for functions that are only ever inlined. It cuts compilation time by a third.

By default numba runs LLVM's module passes on every function and generates its machine code, and
does both again for each caller up the call chain. Only the entry point needs machine code.
"""

from types import SimpleNamespace
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# The library overrides private methods, so any other version of numba gets its default pipeline.
_TESTED_NUMBA_VERSIONS = {(0, 68)}


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    """LLVM IR, which callers link but the execution engine never receives."""

    # Without machine code there is no address at which to store the function's environment.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        """Simplify each definition in `module`, which keeps the linked IR small."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)

    def _optimize_final_module(self) -> None:
        """Leave the module passes to the entry point."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LinkOnlyCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def add_pipeline(options: dict[str, Any]) -> dict[str, Any]:
    """Return numba's `options` plus the pipeline, for a function that only compiled code calls."""
    is_tested = numba.version_info.short in _TESTED_NUMBA_VERSIONS
    pipeline = _LinkOnlyCompiler if is_tested else Compiler
    return options | {"pipeline_class": pipeline, "no_cfunc_wrapper": True}
