"""Rewriting a user's code to round as compiled code does. Line numbers are preserved."""

import __future__

import ast
from collections.abc import Iterator, Mapping
from types import CodeType, ModuleType
from typing import Any

import numpy as np

# The prefix of the globals through which rewritten code calls arithmetic.py's functions.
OPERATION_PREFIX = "_tdtui_"
OPERATION_NAMES = ("matmul", "dot", "sum", "mean", "exp", "log")

# A NumPy function, the name of its replacement, and its argument count.
_FUNCTIONS = (
    (np.matmul, "matmul", 2),
    (np.dot, "dot", 2),
    (np.sum, "sum", 1),
    (np.mean, "mean", 1),
    (np.exp, "exp", 1),
    (np.log, "log", 1),
)
# The name of the replacement, by array method name and argument count.
_METHODS = {("sum", 0): "sum", ("mean", 0): "mean", ("dot", 1): "dot"}


class _ArithmeticRewriter(ast.NodeTransformer):
    """Replaces NumPy operations with calls of the functions in arithmetic.py."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self._namespace = namespace

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.MatMult):
            return _make_operation_call("matmul", [node.left, node.right], node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if node.keywords or any(isinstance(argument, ast.Starred) for argument in node.args):
            return node
        callee = self._resolve_global(node.func)
        for function, name, argument_count in _FUNCTIONS:
            if callee is function and len(node.args) == argument_count:
                return _make_operation_call(name, node.args, node)
        if callee is None and isinstance(node.func, ast.Attribute):
            method = _METHODS.get((node.func.attr, len(node.args)))
            if method:
                return _make_operation_call(method, [node.func.value, *node.args], node)
        return node

    def _resolve_global(self, node: ast.expr) -> Any:
        """Return the value of `node` if it is a global or a module's attribute, or else None."""
        if isinstance(node, ast.Attribute):
            module = self._resolve_global(node.value)
            return getattr(module, node.attr, None) if isinstance(module, ModuleType) else None
        return self._namespace.get(node.id) if isinstance(node, ast.Name) else None


def _make_operation_call(name: str, arguments: list[ast.expr], original: ast.AST) -> ast.AST:
    """Build a call of the operation `name`, at the source location of `original`."""
    return ast.copy_location(
        ast.Call(ast.Name(OPERATION_PREFIX + name, ast.Load()), arguments, []), original
    )


def rewrite_code(code: CodeType, text: str, namespace: Mapping[str, Any]) -> CodeType | None:
    """Recompile `code` with its NumPy operations replaced. `namespace` holds its globals.

    Return None if `code` was not compiled from `text`.
    """
    unit = _find_compilation_unit(code, text)
    if unit is None:
        return None
    index = list(_compile_same_name_code(unit, code)).index(code)
    rewritten = _ArithmeticRewriter(namespace).visit(unit)
    return list(_compile_same_name_code(ast.fix_missing_locations(rewritten), code))[index]


def find_definition(code: CodeType, text: str) -> ast.FunctionDef | ast.Lambda | None:
    """Return the one node in `text` that `code` was compiled from, or None."""
    unit = _find_compilation_unit(code, text)
    matches: list[ast.FunctionDef | ast.Lambda] = []
    for node in ast.walk(unit) if unit else ():
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first_line = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            name = getattr(node, "name", "<lambda>")
            if name == code.co_name and first_line == code.co_firstlineno:
                matches.append(node)
    return matches[0] if len(matches) == 1 else None


def _find_compilation_unit(code: CodeType, text: str) -> ast.Module | None:
    """Return the part of `text` whose compilation produces `code`, or None."""
    try:
        module = ast.parse(text)
    except SyntaxError:
        return None
    # A file is compiled as a whole, and a notebook's cell a statement at a time.
    units = module, *(ast.Module([statement], []) for statement in module.body)
    return next((unit for unit in units if code in _compile_same_name_code(unit, code)), None)


def _compile_same_name_code(unit: ast.Module, reference: CodeType) -> Iterator[CodeType]:
    """Compile `unit` with the flags of `reference`, and yield the code objects of that name."""
    flags = (
        reference.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    )
    module_code = compile(unit, reference.co_filename, "exec", flags, dont_inherit=True)
    return (code for code in walk_code_objects(module_code) if code.co_name == reference.co_name)


def walk_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and, recursively, the code objects nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code_objects(constant)
