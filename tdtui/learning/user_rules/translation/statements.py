"""Translation of statements, with flow-sensitive types and definite assignment analysis."""

import ast
from collections.abc import Callable
from functools import reduce
from typing import Literal

from tdtui.learning.user_rules.translation import library, operators, ragged
from tdtui.learning.user_rules.translation.datatypes import (
    CONFLICT,
    INT,
    NONE,
    Type,
    TypedExpression,
    UnsupportedError,
    join_types,
    require_supported,
)
from tdtui.learning.user_rules.translation.expressions import LOCAL_PREFIX, ExpressionTranslator

type Role = Literal["update", "policy", "helper"]
type Variables = dict[str, Type]

_STORABLE_KINDS = {
    "float": ("bool", "int", "number", "float"),
    "int": ("bool", "int"),
    "bool": ("bool",),
}


class UnsupportedStatementError(Exception):
    """The message is the complete reason for the user, and quotes the statement."""


def _merge_variables(paths: list[Variables]) -> Variables:
    """Return the variables that are bound on all `paths`, with their joined types."""
    return {
        name: reduce(join_types, (path[name] for path in paths))
        for name in paths[0]
        if all(name in path for path in paths)
    }


class StatementTranslator:
    def __init__(self, expressions: ExpressionTranslator, role: Role) -> None:
        """Prepare to translate one function body into `lines`."""
        self.lines: list[str] = []
        self.return_types: set[Type] = set()
        self._expressions, self._role = expressions, role
        self._translate = expressions.translate_expression
        self._depth = 0
        self._table_write_count = 0  # of ragged tables
        self._loop_exits: list[list[Variables]] = []  # at each `break` and `continue`, by loop

    def translate_body(self, statements: list[ast.stmt]) -> None:
        """Translate the function body `statements`."""
        if self._translate_block(statements):
            # numba would make the result optional, so the implicit None is left to the interpreter.
            needs_value = self._role == "policy" or self.return_types - {NONE}
            self.lines.append("    raise ValueError" if needs_value else "    return")

    def _emit_line(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    def _store_temporary(self, source: str) -> str:
        """Evaluate `source` once, and return a name for its value."""
        if source.isidentifier() or source.isdigit():
            return source
        name = f"temporary_{len(self.lines)}"
        self._emit_line(f"{name} = {source}")
        return name

    def _translate_block(self, statements: list[ast.stmt]) -> bool:
        """Translate `statements`, and return whether control can reach their end."""
        self._depth += 1
        self._emit_line("pass")
        falls_through = all(self._translate_or_explain(statement) for statement in statements)
        self._depth -= 1
        return falls_through

    def _translate_or_explain(self, node: ast.stmt) -> bool:
        """Call `_translate_statement`. If `node` is unsupported, quote it in the error."""
        try:
            write_count = self._table_write_count
            falls_through = self._translate_statement(node)
            if self._table_write_count > write_count:  # a snapshot may now differ from its row
                variables = self._expressions.variables
                variables |= {name: CONFLICT for name in variables if variables[name].has_snapshot}
            return falls_through
        except UnsupportedError as error:
            code = ast.unparse(node).partition("\n")[0]
            reason = str(error) or "tdtui cannot compile"
            raise UnsupportedStatementError(f"{reason} `{code}`") from None

    def _translate_statement(self, node: ast.stmt) -> bool:
        """Translate `node`, and return whether control can reach the next statement."""
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(ast.Name(), _, None):
                pass
            case ast.Expr(value):
                self._emit_line(self._translate(value).source)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._assign_target(target, self._translate(value))
            case ast.Assign(targets, value):
                result = self._translate(value)
                self._emit_line(f"shared_value = {result.source}")
                for target in targets:
                    self._assign_target(target, result._replace(source="shared_value"))
            case ast.AugAssign():
                self._translate_augmented_assignment(node)
            case ast.Assert(test):
                condition = self._expressions.translate_condition(test)
                self._emit_line(f"if not {condition}: raise ValueError")
            case ast.Raise():
                self._emit_line("raise ValueError")
                return False
            case ast.Return(value):
                self._translate_return(value or ast.Constant(None))
                return False
            case ast.Break() | ast.Continue():
                self._loop_exits[-1].append(dict(self._expressions.variables))
                self._emit_line(ast.unparse(node))
                return False
            case ast.If():
                return self._translate_if(node)
            case ast.While(test, body, []):
                self._translate_loop(lambda: self._start_while(test), body)
            case ast.For(target, iterable, body, []):
                iterator = self._translate_iterator(iterable)
                self._translate_loop(lambda: self._start_for(target, iterator), body)
            case _:
                raise UnsupportedError
        return True

    def _translate_return(self, node: ast.expr) -> None:
        """Emit `return node`. An update returns nothing, and a policy a float array."""
        if self._role == "policy" and isinstance(node, ast.List | ast.Tuple):
            result = library.translate_array_literal([self._translate(item) for item in node.elts])
        else:
            result = self._translate(node)
        if self._role == "update":  # whose result is ignored
            self._emit_line(f"{result.source}; return")
            return
        if self._role == "policy":
            require_supported(result.type.ndim == 1)
            if result.type.kind != "float":
                result = TypedExpression(f"{result.source} * 1.0", Type("float", 1))
        self.return_types.add(result.type)
        require_supported(reduce(join_types, self.return_types) != CONFLICT)
        self._emit_line(f"return {result.source}")

    def _translate_if(self, node: ast.If) -> bool:
        """Translate `node`, and return whether control can reach the end of either branch."""
        condition = self._expressions.translate_condition(node.test)
        initial, paths = self._expressions.variables, []
        for header, block in ((f"if {condition}:", node.body), ("else:", node.orelse)):
            self._emit_line(header)
            self._expressions.variables = dict(initial)
            if self._translate_block(block):
                paths.append(self._expressions.variables)
        if paths:
            self._expressions.variables = _merge_variables(paths)
        return bool(paths)

    def _translate_loop(self, emit_header: Callable[[], None], body: list[ast.stmt]) -> None:
        """Translate `body` until the types reach a fixed point. It may run zero times."""
        line_count, initial = len(self.lines), None
        while initial != self._expressions.variables:  # types only widen, so this terminates
            initial = dict(self._expressions.variables)
            del self.lines[line_count:]
            self._loop_exits.append([initial])
            emit_header()
            if self._translate_block(body):
                self._loop_exits[-1].append(self._expressions.variables)
            self._expressions.variables = _merge_variables(self._loop_exits.pop())

    def _start_while(self, test: ast.expr) -> None:
        """Emit the header of a `while test` loop that raises after MAX_ITERATIONS iterations."""
        counter = f"iteration_count_{len(self.lines)}"
        self._emit_line(f"{counter} = 0")
        self._emit_line(f"while {self._expressions.translate_condition(test)}:")
        self._emit_line(f"    {counter} += 1")
        self._emit_line(f"    if {counter} > MAX_ITERATIONS: raise OverflowError")

    def _start_for(self, target: ast.expr, iterator: TypedExpression) -> None:
        """Emit the header of a loop over `iterator` that assigns each item to `target`."""
        item = f"item_{len(self.lines)}"
        self._emit_line(f"for {item} in {iterator.source}:")
        self._depth += 1
        self._assign_target(target, TypedExpression(item, iterator.type))
        self._depth -= 1

    def _translate_iterator(self, node: ast.expr) -> TypedExpression:
        """Return the source of the iterable `node`, with the type of its items."""
        if source := self._expressions.translate_range(node):
            return TypedExpression(source, INT)
        match node:
            case ast.Call(name, [iterable], []) if (
                self._expressions.resolve_global(name) is enumerate
            ):
                source, item = self._translate_iterator(iterable)
                return TypedExpression(f"enumerate({source})", Type("tuple", items=(INT, item)))
        source, container = self._translate(node)
        # The loop's body could write to the row.
        require_supported(not container.has_snapshot or self._role != "update")
        if container.ndim == 1:
            if container.kind == "int":
                self._emit_line(f"for element in {(source := self._store_temporary(source))}:")
                self._emit_line("    check_integer(element)")
            return TypedExpression(source, Type(container.kind))
        require_supported(len(set(container.items)) == 1)
        return TypedExpression(source, container.items[0])

    def _assign_target(self, target: ast.expr, value: TypedExpression) -> None:
        """Emit the assignment of `value` to `target`: a name, a tuple or an array subscript."""
        match target:
            case ast.Name(name):
                self._emit_line(f"{LOCAL_PREFIX}{name} = {value.source}")
                self._expressions.variables[name] = value.type
            case ast.Tuple(targets):
                require_supported(len(targets) == len(value.type.items))
                name = f"unpacked_{len(self.lines)}"
                self._emit_line(f"{name} = {value.source}")
                for index, item in enumerate(value.type.items):
                    self._assign_target(targets[index], TypedExpression(f"{name}[{index}]", item))
            case ast.Subscript() if table := self._find_whole_table(target):
                self._store_table(table, value)
            case ast.Subscript():
                value = value._replace(source=self._store_temporary(value.source))
                self._store_elements(self._translate_location(target), value)
            case _:
                raise UnsupportedError

    def _translate_location(self, node: ast.Subscript) -> TypedExpression:
        """Evaluate the parts of the target `node` once, and return an assignable expression."""
        match node:
            case ast.Subscript(ast.Subscript(table, state), action) if self._translate(
                table
            ).type.element:
                node = ast.Subscript(table, ast.Tuple([state, action]))  # Q[S][A] is Q[S, A]
        array = self._translate(node.value)
        require_supported(not array.type.is_read_only)
        if array.type.element:
            return self._translate_table_location(array, node.slice)
        array = array._replace(source=self._store_temporary(array.source))
        index, result = self._expressions.translate_index(array, node.slice, self._store_temporary)
        return TypedExpression(f"{array.source}[{index}]", result)

    def _translate_table_location(self, table: TypedExpression, index: ast.expr) -> TypedExpression:
        """Return the assignable expression for an entry or a row of the ragged `table`."""
        self._count_table_write(table)
        state, action = ragged.split_index(index)
        name = self._store_temporary(table.source)
        S = self._store_temporary(self._expressions.translate_integer(state))
        columns, kind = f"get_columns({ragged.ACTIONS}, {S})", ragged.get_storage(table).type.kind
        if action is None:
            return TypedExpression(f"{name}[{S}][{columns}]", Type(kind, 1))
        column = self._store_temporary(f"{columns}[{self._expressions.translate_integer(action)}]")
        return TypedExpression(f"{name}[{S}, {column}]", Type(kind))

    def _find_whole_table(self, target: ast.expr) -> TypedExpression | None:
        """Return the ragged table that `target` names, as in `z` or `z[:]`, if it names one."""
        if isinstance(target, ast.Subscript) and ragged.is_full_slice(target.slice):
            target = target.value
        table = self._translate(target) if isinstance(target, ast.Name) else None
        return table if table and table.type.element else None

    def _store_table(self, table: TypedExpression, value: TypedExpression) -> None:
        """Emit the assignment of `value`, a table or a scalar, to every entry of `table`."""
        self._count_table_write(table)
        source, value_type = ragged.get_storage(value)
        require_supported(value_type.kind in _STORABLE_KINDS[ragged.get_storage(table).type.kind])
        if not value_type.ndim:
            source = f"np.full({table.source}.shape, {source})"
        self._emit_line(f"store_table({table.source}, {ragged.ACTIONS}, {source})")

    def _count_table_write(self, table: TypedExpression) -> None:
        # A helper's write could outdate a snapshot in its caller.
        require_supported(self._role == "update" and not table.type.is_read_only)
        self._table_write_count += 1

    def _store_elements(self, location: TypedExpression, value: TypedExpression) -> None:
        source = self._guard_stored_value(location, value, may_overlap=True)
        self._emit_line(f"{location.source} = {source}")

    def _guard_stored_value(
        self, target: TypedExpression, value: TypedExpression, may_overlap: bool
    ) -> str:
        """Return the source of `value`, checked for writing into the elements of `target`."""
        require_supported(value.type.kind in _STORABLE_KINDS[target.type.kind])
        require_supported(value.type.ndim <= target.type.ndim and not target.type.is_read_only)
        if not value.type.ndim:
            return value.source
        return f"check_shape({target.source}, {value.source})" + ".copy()" * may_overlap

    def _translate_augmented_assignment(self, node: ast.AugAssign) -> None:
        if table := self._find_whole_table(node.target):
            value = ragged.translate_binary(node.op, table, self._translate(node.value))
            self._store_table(table, value)
            return
        is_subscript = isinstance(node.target, ast.Subscript)
        if isinstance(node.target, ast.Subscript):
            target = self._translate_location(node.target)
        else:
            require_supported(isinstance(node.target, ast.Name))
            target = self._translate(node.target)
        value = self._translate(node.value)
        if not target.type.ndim:
            current = operators.guard_result(*target) if is_subscript else target
            result = operators.translate_binary(node.op, current, value)
            if is_subscript:
                self._store_elements(target, result)
            else:
                self._assign_target(node.target, result)
            return
        # An array is modified in place, so the result must have its dtype and shape.
        result = operators.translate_binary(node.op, target, value)
        require_supported(
            type(node.op) in operators.ARITHMETIC and result.type[:2] == target.type[:2]
        )
        view = target._replace(source=self._store_temporary(target.source))
        source = self._guard_stored_value(view, value, not isinstance(node.value, ast.BinOp))
        self._emit_line(f"{view.source} {operators.ARITHMETIC[type(node.op)]}= {source}")
        if is_subscript:  # a mask selects a copy, which must be written back
            self._emit_line(f"{target.source} = {view.source}")
