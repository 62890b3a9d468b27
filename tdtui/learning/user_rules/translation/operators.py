"""The allowlist of operators."""

import ast

from tdtui.learning.user_rules.translation.datatypes import (
    BOOL,
    FLOAT,
    INT,
    NUMBER,
    Type,
    TypedExpression,
    promote_types,
    require_supported,
)

ARITHMETIC: dict[type[ast.AST], str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_FLOOR_DIVISION: dict[type[ast.AST], str] = {ast.FloorDiv: "//", ast.Mod: "%"}
_BITWISE: dict[type[ast.AST], str] = {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
_COMPARISONS: dict[type[ast.AST], str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}


def guard_result(source: str, result: Type) -> TypedExpression:
    """Wrap `source` in the range check that a value of type `result` needs, if any."""
    guard = {INT: "check_integer", NUMBER: "check_number"}.get(result, "")
    return TypedExpression(f"{guard}({source})", result)


def convert_to_float(operand: TypedExpression) -> str:
    """Return the source of the scalar `operand` as a float."""
    require_supported(operand.type.is_scalar)
    if operand.type == BOOL:  # numba has no float(bool)
        return f"(1.0 * {operand.source})"
    return operand.source if operand.type == FLOAT else f"float({operand.source})"


def convert_to_bool(operand: TypedExpression) -> str:
    """Return the source of the truth value of the scalar `operand`."""
    require_supported(operand.type.is_scalar)
    return operand.source if operand.type == BOOL else f"({operand.source} != 0)"


def translate_unary(operator: ast.unaryop, operand: TypedExpression) -> TypedExpression:
    """Translate `+`, `-` or `~` applied to `operand`."""
    if isinstance(operator, ast.Invert):
        require_supported(operand.type.kind == "bool" and operand.type.ndim)
        return TypedExpression(f"(~{operand.source})", Type("bool", operand.type.ndim))
    sign, result = "-" if isinstance(operator, ast.USub) else "+", promote_types(operand.type)
    source = f"({sign}{operand.source})"
    return guard_result(source, result) if result == NUMBER else TypedExpression(source, result)


def translate_binary(
    operator: ast.operator, left: TypedExpression, right: TypedExpression
) -> TypedExpression:
    """Translate `left operator right`. numba itself raises for a scalar division by zero."""
    key = type(operator)
    if key is ast.MatMult:
        return translate_dot(left, right)
    if key in _BITWISE:
        require_supported(left.type.kind == right.type.kind == "bool")
        ndim = max(left.type.ndim, right.type.ndim)
        return TypedExpression(
            f"({left.source} {_BITWISE[key]} {right.source})", Type("bool", ndim)
        )
    result = promote_types(left.type, right.type)
    if key is ast.Pow:
        return _translate_power(left, right, result)
    require_supported(key in ARITHMETIC or (key in _FLOOR_DIVISION and not result.ndim))
    if key is ast.Div:
        result = Type("float", result.ndim)
    if key is ast.Mult and result == INT:
        return TypedExpression(f"multiply_integers({left.source}, {right.source})", INT)
    first, second = (
        convert_to_float(operand)
        if result.kind != "int" and not operand.type.ndim
        else operand.source
        for operand in (left, right)
    )
    return guard_result(f"{first} {(ARITHMETIC | _FLOOR_DIVISION)[key]} {second}", result)


def _translate_power(
    base: TypedExpression, exponent: TypedExpression, result: Type
) -> TypedExpression:
    """Translate `base ** exponent`, whose type is `result`. An array can only be squared."""
    if result.ndim:  # NumPy has its own pow for arrays, which rounds differently
        require_supported(exponent.source == "2" and base.type.kind != "bool")
        return TypedExpression(f"np.square({base.source})", result)
    first, second = convert_to_float(base), convert_to_float(exponent)
    if result == FLOAT:
        return TypedExpression(f"check_finite(call_pow({first}, {second}))", FLOAT)
    # A negative integer power is a float for Python's int, and an error for NumPy's.
    source = f"check_number(call_pow({first}, check_nonnegative({second})))"
    return TypedExpression(f"int({source})" if result == INT else source, result)


def translate_dot(left: TypedExpression, right: TypedExpression) -> TypedExpression:
    """Translate the dot product of the 1-D arrays `left` and `right`."""
    require_supported(left.type.ndim == right.type.ndim == 1)
    require_supported(promote_types(left.type, right.type).kind == "float")
    return TypedExpression(f"multiply_rows({left.source}, {right.source})", FLOAT)


def translate_comparison(
    operators: list[ast.cmpop], operands: list[TypedExpression]
) -> TypedExpression:
    """Translate a chain of `operators` between `operands`."""
    first, last = operands[0], operands[-1]
    if len(operators) == 1 and isinstance(operators[0], ast.In | ast.NotIn):
        require_supported(first.type == INT and set(last.type.items) == {INT})
        keyword = "in" if isinstance(operators[0], ast.In) else "not in"
        return TypedExpression(f"({first.source} {keyword} {last.source})", BOOL)
    ndim = max(operand.type.ndim for operand in operands)
    require_supported(
        all(operand.type.is_numeric for operand in operands) and (len(operators) == 1 or not ndim)
    )
    source = first.source
    for operator, operand in zip(operators, operands[1:], strict=True):
        require_supported(type(operator) in _COMPARISONS)
        source += f" {_COMPARISONS[type(operator)]} {operand.source}"
    return TypedExpression(f"({source})", Type("bool", ndim))
