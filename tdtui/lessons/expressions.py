"""A lesson's arithmetic, and its text with {expressions} in it.

An expression is parsed by Python but never run by it: only the node types below are evaluated.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.formatting import escape_markup, format_decimal, format_repr, format_significant
from tdtui.learning.learner import Learner
from tdtui.lessons import limits
from tdtui.lessons.facts import FACTS
from tdtui.worlds.grid import MOVE_OFFSETS


def _round_number(value: float, digits: int | None = None) -> float:
    """Return `round(value, digits)`, which for an integer computes 10 ** -digits."""
    if digits is not None and abs(digits) > (limit := limits.MAX_ROUND_DIGITS):
        raise InputError(f"round takes from −{limit} to {limit} digits, not {digits}.")
    return round(value, digits)


_MAX_EXPRESSION_LENGTH = 300  # characters
_MAX_EXACT_INTEGER = 2**53
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_CONSTANTS: dict[str, object] = {move.replace("-", "_"): move for move in MOVE_OFFSETS} | {
    "inf": math.inf
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round_number,
}
_LANE_INDICES = {f"lane{i + 1}": i for i in range(4)}
_PREFIXES = ("before", *_LANE_INDICES)
_ALLOWED_NODE_TYPES = (
    ast.BinOp,
    ast.UnaryOp,
    ast.BoolOp,
    ast.Compare,
    ast.Tuple,
    ast.And,
    ast.Or,
    ast.Load,
)
_PLACEHOLDER = re.compile(r"\{([^{}:]*)(?::(\d|%))?\}")


@dataclass(frozen=True)
class EvaluationContext:
    """The lanes that facts are read from, and the index of the default lane."""

    lanes: Sequence[Learner]
    lanes_before: Sequence[Learner]  # as the page began
    lane: int = 0
    budget: limits.CpuBudget = field(
        default_factory=lambda: limits.CpuBudget("the page's facts", limits.FACTS_TIMEOUT)
    )


class Expression:
    def __init__(self, text: str) -> None:
        self.text = text.strip()
        if (length := len(self.text)) > _MAX_EXPRESSION_LENGTH:
            raise InputError(
                f"an expression has at most {_MAX_EXPRESSION_LENGTH} characters, not {length:,}."
            )
        try:
            self._tree = ast.parse(self.text.replace("−", "-"), mode="eval").body
        except SyntaxError, ValueError, MemoryError:  # the last is the parser's stack overflow
            raise InputError(f"cannot read the expression {self.text!r}.") from None
        for node in ast.walk(self._tree):
            self._validate_node(node)

    def _validate_node(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name | ast.Attribute):
            name = node.id if isinstance(node, ast.Name) else node.attr
            known = [*FACTS, *_CONSTANTS, *_FUNCTIONS, *_PREFIXES]
            if name not in known:
                raise make_unknown_name_error("fact", name, known)
            return
        is_literal = isinstance(node, ast.Constant) and type(node.value) in (int, float, str)
        is_call = isinstance(node, ast.Call) and isinstance(node.func, ast.Name | ast.Attribute)
        if not (
            is_literal
            or is_call
            or isinstance(node, _ALLOWED_NODE_TYPES)
            or type(node) in _OPERATORS
        ):
            raise InputError(f"{self.text!r} holds more than facts, numbers, names and arithmetic.")

    def evaluate(self, context: EvaluationContext) -> Any:
        try:
            return _evaluate_bounded(self._tree, context)
        except InputError as error:
            raise InputError(f"in {self.text!r}: {error}") from None
        except ArithmeticError, TypeError, ValueError, IndexError, RecursionError:
            raise InputError(
                f"{self.text!r} has no value here. Check each fact's arguments."
            ) from None


def _evaluate_bounded(node: ast.expr, context: EvaluationContext) -> Any:
    """Evaluate `node`. A large integer becomes a float, so that no number grows without bound."""
    value = _evaluate_node(node, context)
    return float(value) if isinstance(value, int) and abs(value) > _MAX_EXACT_INTEGER else value


def _evaluate_node(node: ast.expr, context: EvaluationContext) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Tuple([row, column]):
            return _evaluate_bounded(row, context), _evaluate_bounded(column, context)
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](
                _evaluate_number(left, context), _evaluate_number(right, context)
            )
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](_evaluate_bounded(operand, context))
        case ast.BoolOp(op, values):
            return (all if isinstance(op, ast.And) else any)(
                _evaluate_bounded(item, context) for item in values
            )
        case ast.Compare(left, ops, comparators):
            operands = [_evaluate_bounded(item, context) for item in (left, *comparators)]
            return all(_OPERATORS[type(op)](*operands[i : i + 2]) for i, op in enumerate(ops))
        case ast.Call(name, arguments):
            return _evaluate_name(
                name, context, [_evaluate_bounded(argument, context) for argument in arguments]
            )
    return _evaluate_name(node, context, [])


def _evaluate_number(node: ast.expr, context: EvaluationContext) -> float:
    """Evaluate `node` as a number, so that a tuple or a string cannot be repeated without bound."""
    value = _evaluate_bounded(node, context)
    if not isinstance(value, int | float):
        raise InputError(f"arithmetic is for numbers, not for {format_repr(value)}.")
    return value


def _evaluate_name(node: ast.expr, context: EvaluationContext, arguments: list[Any]) -> Any:
    """Evaluate the fact, function or constant that `node` names, after its prefixes."""
    *prefixes, name = ast.unparse(node).split(".")
    for prefix in prefixes:
        if prefix == "before":
            context = replace(context, lanes=context.lanes_before)
        elif _LANE_INDICES.get(prefix, len(context.lanes)) < len(context.lanes):
            context = replace(context, lane=_LANE_INDICES[prefix])
        else:
            raise InputError(f"this run has no {prefix}.")
    if name in FACTS:
        with context.budget.measure_slice():
            return FACTS[name](context.lanes[context.lane], *arguments)
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](*arguments)
    if name not in _CONSTANTS:
        raise InputError(f"{name} goes before a fact, as in {name}.steps")
    return _CONSTANTS[name]


class Template:
    """Text where {expression} stands for its value, {…:2} to 2 decimals, and {…:%} in percent."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        if re.search("[{}]", _PLACEHOLDER.sub("", self.text)):
            raise InputError("a { and a } do not pair up. Write {fact}, {fact:2} or {fact:%}.")
        self._expressions = {
            match[1]: Expression(match[1]) for match in _PLACEHOLDER.finditer(self.text)
        }

    def __bool__(self) -> bool:
        return bool(self.text)

    def render(self, context: EvaluationContext) -> str:
        def format_placeholder(match: re.Match[str]) -> str:
            return format_value(self._expressions[match[1]].evaluate(context), match[2])

        return _PLACEHOLDER.sub(format_placeholder, self.text)


def format_value(value: object, format_spec: str | None = None) -> str:
    """Format `value`. `format_spec` is a count of decimals, or % for a percentage."""
    if isinstance(value, tuple):
        return "({},{})".format(*value)
    if not isinstance(value, int | float):
        return escape_markup(str(value))
    if format_spec == "%":
        return f"{format_significant(100 * value, 3)}%"
    return format_decimal(value, int(format_spec)) if format_spec else format_significant(value)
