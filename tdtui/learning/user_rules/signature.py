"""Parsing and validating the signature of a user's function."""

import ast
import inspect
from annotationlib import Format, get_annotations
from collections.abc import Mapping
from difflib import get_close_matches
from numbers import Real
from types import FunctionType
from typing import NamedTuple

from tdtui.algorithms import RuleParameter
from tdtui.learning.user_rules.errors import RuleSource, UserRuleError
from tdtui.settings import MAX_VALUE, RESERVED_NAMES

_SETTING_ARGUMENTS = ("alpha", "gamma", "epsilon", "lam")
# These are not reserved: with a default, such an argument is the rule's own.
_UNRESERVED_ARGUMENTS = ("t", "episode", "prob")
UPDATE_ARGUMENT_NAMES = (
    "Q",
    "V",
    "S",
    "A",
    "R",
    "S2",
    "A2",
    "done",
    "pi",
    *_SETTING_ARGUMENTS,
    "z",
    "M",
    "N",
    "rng",
    *_UNRESERVED_ARGUMENTS,
)
POLICY_ARGUMENT_NAMES = ("Q", "S", *_SETTING_ARGUMENTS, "z", "M", "N", "rng", "t", "episode")

# The arguments' names in other books and libraries.
_ALIASES = {
    "S": "state obs",
    "A": "action",
    "R": "reward",
    "S2": "next_state new_state s_next s_prime sp s1 s_ next_s next_obs",
    "A2": "next_action a_next a_prime ap a1 a_ next_a",
    "done": "terminal terminated",
    "alpha": "lr learning_rate step_size",
    "gamma": "discount",
    "epsilon": "eps",
    "lam": "lambda_ lmbda lambd",
    "z": "e traces",
    "Q": "q_table",
}


class RuleSignature(NamedTuple):
    argument_names: tuple[str, ...]  # all that are passed to it
    rule_parameters: tuple[RuleParameter, ...]
    ignored_defaults: tuple[str, ...]  # arguments whose defaults the settings override


def parse_signature(
    function: FunctionType, available_names: tuple[str, ...], source: RuleSource
) -> RuleSignature:
    """Split the arguments of `function` into `available_names` and rule parameters.

    Raise UserRuleError, located in `source`, for an argument that cannot be supplied.
    """

    def make_error(message: str) -> UserRuleError:
        return source.make_error(message, function.__code__.co_firstlineno)

    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise make_error(f"{function.__name__} must be a regular function, with no yield or async.")
    names, parameters, ignored_defaults = [], [], []
    for name, argument in _read_parameters(function).items():
        default = argument.default
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            continue
        if argument.kind == argument.POSITIONAL_ONLY:
            raise make_error(f"arguments are passed by name, so remove the / after {name}.")
        if isinstance(default, Real) and name not in RESERVED_NAMES:
            if not abs(float(default)) <= MAX_VALUE:
                raise make_error(
                    f"{name} must be a number from -{MAX_VALUE:,} to {MAX_VALUE:,}, not {default}."
                )
            is_integer = (
                isinstance(default, bool)
                or _is_annotated_int(name, function, source)
                or (isinstance(default, int) and _is_used_as_integer(name, function, source))
            )
            value = int(float(default)) if is_integer else float(default)
            names.append(name)
            parameters.append(RuleParameter(name, value, is_integer))
        elif name in _UNRESERVED_ARGUMENTS and default is not argument.empty:
            continue
        elif name in available_names:
            names.append(name)
            if name in _SETTING_ARGUMENTS and default is not argument.empty:
                ignored_defaults.append(name)
        elif name in UPDATE_ARGUMENT_NAMES or default is argument.empty:
            raise make_error(_describe_unknown_argument(name, function.__name__, available_names))
        elif isinstance(default, Real):
            raise make_error(f"{name} is a built-in setting. Give your argument another name.")
    return RuleSignature(tuple(names), tuple(parameters), tuple(ignored_defaults))


def _describe_unknown_argument(
    name: str, function_name: str, available_names: tuple[str, ...]
) -> str:
    """Return the error message for the argument `name`, with a suggestion if one is close."""
    spellings = {argument.lower(): argument for argument in available_names}
    spellings |= {
        alias: argument
        for argument in available_names
        for alias in _ALIASES.get(argument, "").split()
    }
    message = f"{function_name} asks for {name}, which it cannot be given."
    if name not in UPDATE_ARGUMENT_NAMES and (
        matches := get_close_matches(name.lower(), spellings, n=1, cutoff=0.75)
    ):
        return f"{message} Did you mean {spellings[matches[0]]}?"
    return (
        f"{message} It can ask for {', '.join(available_names)}. "
        "A setting of its own needs a number as its default, such as sigma=0.5."
    )


def list_ast_nodes(function: FunctionType, source: RuleSource) -> list[ast.AST]:
    """List all nodes of the definition of `function`. The list is empty if `source` lacks it."""
    try:
        tree = ast.parse(source.text)
    except SyntaxError:  # a notebook's cell, with its magics
        return []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == function.__name__:
            first_line = min(
                [node.lineno, *(decorator.lineno for decorator in node.decorator_list)]
            )
            if first_line == function.__code__.co_firstlineno:
                return list(ast.walk(node))
    return []


def _is_used_as_integer(name: str, function: FunctionType, source: RuleSource) -> bool:
    """Return whether `function` uses `name` in a range or an index.

    Otherwise an integer default, as in `c=2`, must not prevent the value 0.5.
    """
    integer_contexts: list[ast.AST] = []
    for node in list_ast_nodes(function, source):
        if isinstance(node, ast.Subscript):
            integer_contexts.append(node.slice)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("range", "rng.integers"):
            integer_contexts.append(node)
    used = (node for context in integer_contexts for node in ast.walk(context))
    return any(isinstance(node, ast.Name) and node.id == name for node in used)


def validate_inplace_update(function: FunctionType, source: RuleSource) -> None:
    """Raise UserRuleError if `function` rebinds a table, as in `Q = Q + …`, which has no effect."""
    for node in list_ast_nodes(function, source):
        if not isinstance(node, ast.Assign):
            continue
        name = ast.unparse(node.targets[0])
        is_new = isinstance(node.value, ast.BinOp) or ast.unparse(node.value) == f"{name}.copy()"
        if is_new and name in ("Q", "V", "z", "M") and _is_argument(name, function):
            raise source.make_error(
                f"this assigns to a new {name}, so the real {name} is not changed. "
                f"Change it in place: {name} += … or {name}[:] = …",
                node.lineno,
            )


def _is_argument(name: str, function: FunctionType) -> bool:
    return name in _read_parameters(function)


def _read_parameters(function: FunctionType) -> Mapping[str, inspect.Parameter]:
    return read_signature(inspect.unwrap(function)).parameters


def read_signature(function: FunctionType) -> inspect.Signature:
    """Return the signature of `function` without its annotations, which may not evaluate."""
    code, closure = function.__code__, function.__closure__
    bare = FunctionType(code, {}, None, function.__defaults__, closure, function.__kwdefaults__)
    return inspect.signature(bare)


def _is_annotated_int(name: str, function: FunctionType, source: RuleSource) -> bool:
    """Return whether the parameter `name` is annotated as `int`, or as a global alias of it."""
    try:
        annotation = get_annotations(function, format=Format.STRING).get(name, "")
    except Exception:  # constant expressions, such as "Table" | None, are still evaluated
        arguments = (node for node in list_ast_nodes(function, source) if isinstance(node, ast.arg))
        annotations = (argument.annotation for argument in arguments if argument.arg == name)
        annotation = next(
            (
                ast.unparse(annotation_node).strip("'")
                for annotation_node in annotations
                if annotation_node
            ),
            "",
        )
    return annotation in ("int", "builtins.int") or function.__globals__.get(annotation) is int
