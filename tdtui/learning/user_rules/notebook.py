"""Finding the source of a function that was defined under a cell magic, such as %%time."""

import ast
import linecache
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType

from tdtui.learning.user_rules.ast_transform import walk_code_objects

_MAGIC_CALL = "get_ipython().run_cell_magic("


def find_magic_source(function: FunctionType) -> str:
    """Return the body of the cell that compiles to the code of `function`, or "" if none does."""
    get_ipython = function.__globals__.get("get_ipython")
    if get_ipython is None:
        return ""
    code = function.__code__
    for body in _list_magic_bodies():
        with suppress(SyntaxError):
            text: str = get_ipython().transform_cell(body)
            if code in walk_code_objects(
                compile(text, code.co_filename, "exec", dont_inherit=True)
            ):
                return text
    return ""


def _list_magic_bodies() -> Iterator[str]:
    """Yield cell bodies, newest first. IPython caches each as the last argument of a call."""
    for filename in reversed(list(linecache.cache)):
        lines = linecache.getlines(filename) if len(linecache.cache[filename]) > 1 else []
        if lines and lines[0].startswith(_MAGIC_CALL):
            match ast.parse(lines[0]).body:
                case [ast.Expr(ast.Call(args=[*_, ast.Constant(str(body))]))]:
                    yield body
