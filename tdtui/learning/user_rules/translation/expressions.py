"""Type inference and translation of expressions."""

import ast
import builtins
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from tdtui.learning.user_rules.ast_transform import walk_code_objects
from tdtui.learning.user_rules.fingerprint import (
    get_closure_variables,
    is_user_function,
    read_globals,
)
from tdtui.learning.user_rules.translation import library, operators, ragged
from tdtui.learning.user_rules.translation.datatypes import (
    BOOL,
    CONFLICT,
    FLOAT,
    GENERATOR,
    INT,
    NONE,
    Kind,
    Type,
    TypedExpression,
    UnsupportedError,
    join_types,
    require_supported,
)
from tdtui.learning.user_rules.translation.guards import INTEGER_LIMIT

LOCAL_PREFIX = "local_"  # keeps the user's variables from shadowing the names in generated code

type HelperTranslator = Callable[
    [FunctionType, list[TypedExpression], dict[str, TypedExpression]], TypedExpression
]

_LIST_FUNCTIONS = (np.array, np.max, np.min, np.argmax, np.argmin)
_DTYPE_KINDS: dict[np.dtype[Any], Kind] = {
    np.dtype(np.bool): "bool",
    np.dtype(np.int64): "int",
    np.dtype(np.float64): "float",
}


def make_tuple(items: list[TypedExpression]) -> TypedExpression:
    """Return the expression for a tuple of `items`."""
    require_supported(items)
    source = "".join(f"{item.source}, " for item in items)
    return TypedExpression(f"({source})", Type("tuple", items=tuple(item.type for item in items)))


def translate_constant(value: Any, arrays: dict[str, Any]) -> TypedExpression:
    """Translate a literal, global or default `value`. An array is added to `arrays`."""
    if value is None:
        return TypedExpression("None", NONE)
    if type(value) in (bool, np.bool):
        return TypedExpression(repr(bool(value)), BOOL)
    if type(value) in (int, np.int64) and abs(int(value)) < INTEGER_LIMIT:
        return TypedExpression(str(value) if value >= 0 else f"({value})", INT)
    if type(value) in (float, np.float64):
        return TypedExpression(f"({float(value)!r})", FLOAT)  # `inf` and `nan` are in the namespace
    if type(value) is tuple:
        return make_tuple([translate_constant(item, arrays) for item in value])
    require_supported(type(value) is np.ndarray and value.ndim and value.dtype in _DTYPE_KINDS)
    name = next((key for key, array in arrays.items() if array is value), f"array_{len(arrays)}")
    arrays[name] = value
    return TypedExpression(name, Type(_DTYPE_KINDS[value.dtype], value.ndim, is_read_only=True))


class ExpressionTranslator:
    def __init__(
        self, function: FunctionType, arrays: dict[str, Any], translate_helper: HelperTranslator
    ) -> None:
        """Prepare to translate expressions in the body of `function`."""
        code = function.__code__
        self.variables: dict[str, Type] = {}  # the locals that are bound on every path so far
        self._local_names = {*code.co_varnames, *code.co_cellvars}
        names = {name for nested in walk_code_objects(code) for name in nested.co_names}
        self._globals: Mapping[str, Any] = (
            vars(builtins)
            | read_globals(function.__globals__, names)
            | get_closure_variables(function)
        )
        self._arrays, self._translate_helper = arrays, translate_helper
        self._helper_call_count = 0

    def resolve_global(self, node: ast.expr) -> Any:
        """Return the global or module attribute that `node` names, or else `node`."""
        match node:
            case ast.Name(name) if name not in self._local_names:
                return self._globals.get(name, node)
            case ast.Attribute(owner, name):
                module = self.resolve_global(owner)
                if isinstance(module, ModuleType):
                    return getattr(module, name, node)
        return node

    def translate_condition(self, node: ast.expr) -> str:
        """Return the source of the truth value of `node`."""
        if isinstance(node, ast.BoolOp):
            keyword = " and " if isinstance(node.op, ast.And) else " or "
            return f"({keyword.join(map(self.translate_condition, node.values))})"
        return operators.convert_to_bool(self.translate_expression(node))

    def translate_expression(self, node: ast.expr) -> TypedExpression:
        """Return the source and type of `node`, or raise `UnsupportedError`."""
        translate = self.translate_expression
        if (value := self.resolve_global(node)) is not node:
            return translate_constant(value, self._arrays)
        match node:
            case ast.Constant(value):
                return translate_constant(value, self._arrays)
            case ast.Name(name):
                if name not in self.variables:
                    raise UnsupportedError(f"{name} may have no value in")
                require_supported(self.variables[name] != CONFLICT)
                return TypedExpression(LOCAL_PREFIX + name, self.variables[name])
            case ast.Tuple(items):
                return make_tuple([translate(item) for item in items])
            case ast.UnaryOp(ast.Not(), operand):
                return TypedExpression(f"(not {self.translate_condition(operand)})", BOOL)
            case ast.UnaryOp(operator, operand):
                return operators.translate_unary(operator, translate(operand))
            case ast.BinOp(
                ast.Constant(int(base)),
                ast.Pow(),
                ast.UnaryOp(ast.USub(), ast.Constant(int(power))),
            ) if 0 < base < INTEGER_LIMIT and 0 < power < INTEGER_LIMIT:  # such as 10**-3
                return translate_constant(base**-power, self._arrays)
            case ast.BinOp(left, binary_operator, right):
                operands = self._translate_operands([left, right])
                if any(operand.type.element for operand in operands):
                    return ragged.translate_binary(binary_operator, *operands)
                return operators.translate_binary(binary_operator, *operands)
            case ast.Compare(left, comparisons, others):
                operands = self._translate_operands([left, *others])
                return operators.translate_comparison(comparisons, operands)
            case ast.BoolOp(_, values):
                require_supported(all(translate(value).type == BOOL for value in values))
                return TypedExpression(self.translate_condition(node), BOOL)
            case ast.IfExp(test, body, orelse):
                first, second = translate(body), translate(orelse)
                result = join_types(first.type, second.type)
                require_supported(result != CONFLICT)
                condition = self.translate_condition(test)
                return TypedExpression(
                    f"({first.source} if {condition} else {second.source})", result
                )
            case ast.Attribute(owner, "shape" | "size" | "ndim" as name):
                array = translate(owner)
                require_supported(array.type.ndim)
                result = Type("tuple", items=(INT,) * array.type.ndim) if name == "shape" else INT
                return TypedExpression(f"{array.source}.{name}", result)
            case ast.Subscript(owner, index):
                return self._translate_subscript(translate(owner), index)
            case ast.Call():
                return self._translate_call(node)
        raise UnsupportedError

    def translate_range(self, node: ast.expr) -> str | None:
        """Return the source of `node` if it is a call of `range`."""
        if not (isinstance(node, ast.Call) and self.resolve_global(node.func) is range):
            return None
        bounds = [self.translate_expression(argument) for argument in node.args]
        require_supported(1 <= len(bounds) <= 3 and not node.keywords)
        require_supported(all(bound.type == INT for bound in bounds))
        sources = ["0"] * (len(bounds) == 1) + [bound.source for bound in bounds] + ["1"]
        return f"make_range({', '.join(sources[:3])})"

    def _translate_comprehension(
        self, element: ast.expr, loop: ast.comprehension, is_summed: bool
    ) -> TypedExpression:
        """Translate `[element for loop]`, over a range, into an array."""
        iterator, name = self.translate_range(loop.iter), ast.unparse(loop.target)
        require_supported(iterator and name.isidentifier() and name not in self.variables)
        outer_names = self._local_names
        self._local_names, self.variables[name] = outer_names | {name}, INT
        conditions = "".join(f" if {self.translate_condition(test)}" for test in loop.ifs)
        item = self.translate_expression(element)
        require_supported(item.type in (BOOL, INT, FLOAT))
        # The built-in sum compensates for rounding with Python's floats, but not with NumPy's.
        require_supported(not is_summed or item.type != FLOAT or self._is_numpy_float(element))
        self._local_names = outer_names
        del self.variables[name]
        items = f"[{item.source} for {LOCAL_PREFIX}{name} in {iterator}{conditions}]"
        return TypedExpression(f"convert_list({items})", Type(item.type.kind, 1))

    def _is_numpy_float(self, node: ast.expr) -> bool:
        """Return whether the scalar `node` is certain to be an `np.float64` when interpreted."""
        match node:
            case ast.BinOp(left, _, right):
                return self._is_numpy_float(left) or self._is_numpy_float(right)
            case ast.Subscript(owner):
                return self.translate_expression(owner).type.kind == "float"
        return False

    def _translate_operands(self, nodes: list[ast.expr]) -> list[TypedExpression]:
        """Translate `nodes` so that arrays are computed before a later helper call can write."""
        operands: list[TypedExpression] = []
        for node in nodes:
            call_count = self._helper_call_count
            operand = self.translate_expression(node)
            if self._helper_call_count > call_count:
                operands = [
                    operand._replace(source=f"force_evaluation({operand.source})")
                    if operand.type.ndim
                    else operand
                    for operand in operands
                ]
            operands.append(operand)
        return operands

    def _translate_subscript(self, owner: TypedExpression, index: ast.expr) -> TypedExpression:
        """Translate `owner[index]`, where `owner` is a tuple, an array or a ragged table."""
        if kind := owner.type.element:
            state, action = ragged.split_index(index)
            arguments = f"{owner.source}, {ragged.ACTIONS}, {self.translate_integer(state)}"
            if action is None:
                row_type = Type(kind, 1, is_read_only=True, is_snapshot=True)
                return TypedExpression(f"gather_row({arguments})", row_type)
            entry = f"get_entry({arguments}, {self.translate_integer(action)})"
            return operators.guard_result(entry, Type(kind))
        if items := owner.type.items:
            position = self.translate_expression(index)
            require_supported(position.type == INT)
            if position.source.isdigit() and int(position.source) < len(items):
                return TypedExpression(
                    f"{owner.source}[{position.source}]", items[int(position.source)]
                )
            require_supported(len(set(items)) == 1)
            return TypedExpression(f"{owner.source}[{position.source}]", items[0])
        indices, result = self.translate_index(owner, index, lambda source: source)
        return operators.guard_result(f"{owner.source}[{indices}]", result)

    def translate_integer(self, node: ast.expr) -> str:
        """Return the source of `node`, which must be an int."""
        integer = self.translate_expression(node)
        require_supported(integer.type == INT)
        return integer.source

    def translate_index(
        self, array: TypedExpression, index: ast.expr, store: Callable[[str], str]
    ) -> tuple[str, Type]:
        """Return the source of `index` and the type of `array[index]`. numba checks the bounds.

        `store` maps the source of each subexpression to the source to use in its position.
        """

        def translate_bound(node: ast.expr | None) -> str:
            return "" if node is None else store(self.translate_integer(node))

        nodes = index.elts if isinstance(index, ast.Tuple) else [index]
        require_supported(0 < len(nodes) <= array.type.ndim)
        sources, ndim = [], array.type.ndim
        for node in nodes:
            if isinstance(node, ast.Slice):
                require_supported(node.step is None)
                sources.append(f"{translate_bound(node.lower)}:{translate_bound(node.upper)}")
                continue
            item = self.translate_expression(node)
            if item.type[:2] == ("bool", 1):
                # Evaluated twice.
                require_supported(array.type.ndim == 1 and array.source.isidentifier())
                return store(f"find_mask_indices({array.source}, {item.source})"), array.type
            require_supported(
                item.type == INT or (len(nodes) == 1 and set(item.type.items) == {INT})
            )
            sources.append(store(item.source))
            ndim -= len(item.type.items) or 1
        require_supported(ndim >= 0)
        result = array.type._replace(ndim=ndim) if ndim else Type(array.type.kind)
        return ", ".join(sources), result

    def _translate_call(self, node: ast.Call) -> TypedExpression:
        """Translate `node`, a call of a user's helper or of an allowlisted function or method."""
        callee = self.resolve_global(node.func)
        if is_user_function(callee):
            self._helper_call_count += 1
            arguments = [self.translate_expression(argument) for argument in node.args]
            keywords = {
                keyword.arg or "**": self.translate_expression(keyword.value)
                for keyword in node.keywords
            }
            return self._translate_helper(callee, arguments, keywords)
        require_supported(not node.keywords and (callee is node.func or callable(callee)))
        match node.args:
            case [ast.List(items) | ast.Tuple(items)] if callee is np.array:
                return library.translate_array_literal(self._translate_operands(items))
            case [ast.ListComp(element, [loop]) | ast.GeneratorExp(element, [loop]) as items_node]:
                is_list = isinstance(items_node, ast.ListComp)
                require_supported(
                    callee in (sum, max, min) or (is_list and callee in _LIST_FUNCTIONS)
                )
                array = self._translate_comprehension(element, loop, is_summed=callee is sum)
                return array if callee is np.array else library.FUNCTIONS[callee](array)
        if callee is node.func and isinstance(node.func, ast.Attribute):
            arguments = self._translate_operands([node.func.value, *node.args])
            owner = arguments[0].type
            require_supported(owner == GENERATOR or owner.ndim)
            methods = library.ARRAY_METHODS if owner.ndim else library.GENERATOR_METHODS
            return library.translate_call(methods.get(node.func.attr), arguments)
        translator = next(
            (entry for key, entry in library.FUNCTIONS.items() if key is callee), None
        )
        return library.translate_call(translator, self._translate_operands(node.args))
