"""Imports point one way (docs/development/architecture.md), and slow ones are lazy."""

import ast
import subprocess
import sys
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import tdtui

PACKAGE = Path(tdtui.__file__).parent
SHARED = ["version", "installation", "errors", "formatting", "filesystem", "preferences"]
SHARED += ["subprocesses", "algorithms", "settings"]
CORE = [*SHARED, "worlds", "solver", "learning", "planning", "timeline", "experiments"]
CORE += ["checker", "lessons"]
LAYERS = [*CORE, "rendering", "ui", "cli", "api", "gym", "__init__", "__main__"]
LAYERS_BY_LIBRARY = {"textual": {"ui"}, "rich": {"rendering", "ui", "cli"}, "numba": {"learning"}}
PRIVATE_LEARNING_MODULES = [
    "kernel",
    "rules",
    "allocation",
    "inspection",
    "single_step",
    "traced_values",
    "update_recorder",
]


def list_modules(layer):
    return [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]


@cache
def list_nodes(path):
    """Return the module's AST node, and then its import and attribute nodes at any depth."""
    kinds = ast.Module | ast.Import | ast.ImportFrom | ast.Attribute
    return [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, kinds)]


def iterate_imports(layer):
    """Yield (path, name parts) for every import in `layer`, including nested and lazy ones."""
    for path in list_modules(layer):
        for node in list_nodes(path):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import, which would be missed here"
                yield from ((path, [*node.module.split("."), a.name]) for a in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path, alias.name.split(".")) for alias in node.names)


def list_loaded_modules(code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    process = subprocess.run([sys.executable, "-c", f"{report}\n{code}"], capture_output=True)
    assert process.returncode == 0, process.stderr
    return set(process.stderr.decode().split())


def test_every_module_is_in_a_layer():
    assert {path for layer in LAYERS for path in list_modules(layer)} == set(PACKAGE.rglob("*.py"))


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_lower_layers_and_allowed_libraries(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for file, (top, *rest) in iterate_imports(layer):
        if top == "tdtui":
            assert rest and rest[0] in allowed, f"{file} imports tdtui.{'.'.join(rest)}"
        assert layer in LAYERS_BY_LIBRARY.get(top, LAYERS), f"{file} imports {top}"


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


def test_import_graph_is_acyclic():
    names = {get_module_name(path) for path in PACKAGE.rglob("*.py")}
    graph = defaultdict(set)
    for layer in LAYERS:
        for path, parts in iterate_imports(layer):
            full_name, module = ".".join(parts), ".".join(parts[:-1])
            if imported := next((name for name in (full_name, module) if name in names), None):
                graph[get_module_name(path)].add(imported)
    assert "tdtui.learning.kernel.loop" in graph["tdtui.learning.learner"]
    TopologicalSorter(graph).prepare()  # raises CycleError, which names the cycle


def test_no_class_name_is_defined_twice():
    modules_by_class = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in list_nodes(path)[0].body:
            if isinstance(node, ast.ClassDef):
                modules_by_class[node.name.lstrip("_")].append(get_module_name(path))
    assert {name: modules for name, modules in modules_by_class.items() if len(modules) > 1} == {}


@pytest.mark.parametrize("name", PRIVATE_LEARNING_MODULES)
def test_private_learning_module_exists(name):
    assert list_modules(f"learning/{name}")


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer != "learning"])
def test_other_layers_do_not_use_learning_internals(layer):
    private_prefixes = [["tdtui", "learning", name] for name in PRIVATE_LEARNING_MODULES]
    for path, parts in iterate_imports(layer):
        assert parts[:3] not in private_prefixes, f"{path} imports {'.'.join(parts)}"
    for path in list_modules(layer):
        attributes = {node.attr for node in list_nodes(path) if isinstance(node, ast.Attribute)}
        assert "_agent" not in attributes, path


def test_core_loads_no_interface_library():
    names = [get_module_name(path) for layer in CORE for path in list_modules(layer)]
    loaded = list_loaded_modules(f"import {', '.join(names)}")
    assert "tdtui.learning.kernel.loop" in loaded
    assert not loaded & {"textual", "rich", "matplotlib"}


@pytest.mark.parametrize("command", ["--help", "run --help", "list"])
def test_help_and_list_commands_import_no_slow_library(command):
    loaded = list_loaded_modules(f"from tdtui.cli import main; sys.exit(main({command.split()}))")
    assert "tdtui.settings" in loaded
    assert not loaded & {"numpy", "scipy", "numba", "textual"}
