"""Executing a rule file with private instances of its helper modules."""

import builtins
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import resolve_name
from itertools import count
from types import LazyImportType, ModuleType
from typing import Any

import numpy as np

from tdtui.learning.user_rules import watchdog
from tdtui.learning.user_rules.sources import ModuleSource, RuleSources

MODULE_PREFIX = "tdtui_rule_module_"
PREDEFINED_GLOBALS = {"np": np, "math": math}
_module_counter = count()


class RuleImporter:
    """The `__import__` of one instance of a rule. No other instance sees its modules."""

    def __init__(self, sources: RuleSources) -> None:
        self._sources, self._root = sources, f"{MODULE_PREFIX}{next(_module_counter)}"
        self._modules: dict[str, ModuleType] = {}
        self._is_silent = False
        self._builtins = vars(builtins) | {
            "__import__": self,
            "__lazy_import__": self._import_lazily,
            "print": self._print_values,
        }

    def execute_rule(self, is_silent: bool = False) -> dict[str, Any]:
        """Run the rule file and return its globals. With `is_silent`, discard what it prints."""
        module = ModuleType(self._root)
        vars(module).update(PREDEFINED_GLOBALS)
        self._is_silent = is_silent
        self._execute_module(module, self._sources.main)
        self._is_silent = False
        return vars(module)

    def is_helper_import(self, name: str, level: int) -> bool:
        """Return whether an import of `name` with `level` leading dots refers to a helper."""
        top_name = name.partition(".")[0]
        return level > 0 or top_name == self._root or bool(self._sources.find_helper(top_name))

    def __call__(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """Import as `builtins.__import__` does, but load helper modules privately."""
        if not self.is_helper_import(name, level):
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        name = resolve_name("." * level + name, (globals or {}).get("__package__"))
        name = name.removeprefix(f"{self._root}.")
        module = self._import_helper(name)
        if not fromlist:
            return self._import_helper(name.partition(".")[0])
        # A lazy import passes a single name as a string.
        attributes = [fromlist] if isinstance(fromlist, str) else fromlist
        for attribute in vars(module).get("__all__", ()) if "*" in attributes else attributes:
            submodule_name = f"{name}.{attribute}"
            is_unbound = isinstance(vars(module).get(attribute), LazyImportType | None)
            if is_unbound and self._sources.find_helper(submodule_name):
                setattr(module, attribute, self._import_helper(submodule_name))
        return module

    def _import_lazily(self, name: str, *arguments: Any) -> Any:
        """Defer the import, unless Python would then use an unrelated `name` in sys.modules."""
        if name in sys.modules and self.is_helper_import(name, 0):
            return self(name, *arguments)
        # Evaluated with these builtins, so that the proxy resolves through this importer.
        scope = {"__builtins__": self._builtins, "defer": vars(builtins)["__lazy_import__"]}
        return eval("defer(*arguments)", scope | {"arguments": (name, *arguments)})

    def _import_helper(self, name: str) -> ModuleType:
        """Return the private instance of the helper module `name`, executing it on first use."""
        parent_name, _, base_name = name.rpartition(".")
        parent = self._import_helper(parent_name) if parent_name else None
        if name in self._modules:
            return self._modules[name]
        source = self._sources.find_helper(name)
        if source is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        module = self._modules[name] = ModuleType(f"{self._root}.{name}")
        if source.is_package:
            module.__path__ = [str(source.path.parent)]
        if source.is_package or parent:
            module.__package__ = f"{self._root}.{name if source.is_package else parent_name}"
        try:
            self._execute_module(module, source)
        except BaseException:
            del self._modules[name]
            raise
        if parent:
            setattr(parent, base_name, module)
        return module

    def _execute_module(self, module: ModuleType, source: ModuleSource) -> None:
        name = module.__name__
        vars(module).update(__file__=str(source.path), __builtins__=self._builtins)
        sys.modules[name] = module  # dataclasses look up the module of the class being defined
        try:
            exec(source.code, vars(module))
        finally:
            del sys.modules[name]

    def _print_values(self, *values: object, **options: Any) -> None:
        """Replace `print` in the rule's modules. While silent, discard terminal output."""
        if not self._is_silent or options.get("file") not in (None, sys.stdout, sys.stderr):
            watchdog.print_from_rule(*values, **options)


@contextmanager
def preserve_sys_path() -> Iterator[None]:
    """Undo a rule's changes to sys.path on exit, so that they do not affect other rules."""
    entries = list(sys.path)
    try:
        yield
    finally:
        sys.path[:] = entries
