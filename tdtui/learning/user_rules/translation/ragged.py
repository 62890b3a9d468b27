"""Translation of the tables in user_rules/ragged.py, whose rows differ in length.

Compiled, such a table is the plain array, and every function receives `Workspace.actions`. Its type
is not numeric, so any operation that this module does not translate is left to the interpreter.
"""

import ast

from tdtui.learning.user_rules.translation import operators
from tdtui.learning.user_rules.translation.datatypes import (
    Type,
    TypedExpression,
    require_supported,
)

ACTIONS = "actions"  # the name of `Workspace.actions` in generated code


def make_table_type(array: Type) -> Type:
    """Return the type of the ragged table whose storage has the type `array`."""
    return Type("table", is_read_only=array.is_read_only, element=array.kind)


def get_storage(operand: TypedExpression) -> TypedExpression:
    """Return `operand` as a 2-D array if it is a table. Otherwise it must be a scalar."""
    if operand.type.element:
        array = Type(operand.type.element, 2, operand.type.is_read_only)
        return operand._replace(type=array)
    require_supported(operand.type.is_scalar)
    return operand


def translate_binary(
    operator: ast.operator, left: TypedExpression, right: TypedExpression
) -> TypedExpression:
    """Translate elementwise arithmetic between a table and a table or a scalar."""
    require_supported(type(operator) in operators.ARITHMETIC)
    result = operators.translate_binary(operator, get_storage(left), get_storage(right))
    return result._replace(type=make_table_type(result.type))


def split_index(index: ast.expr) -> tuple[ast.expr, ast.expr | None]:
    """Split a table's `index` into the state and the action. A whole row has no action."""
    match index:
        case ast.Tuple([state, ast.Slice(None, None, None)]):
            return state, None
        case ast.Tuple([state, action]):
            return state, action
    return index, None


def is_full_slice(index: ast.expr) -> bool:
    return ast.unparse(index) in (":", "(:, :)")
