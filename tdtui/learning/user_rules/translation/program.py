"""Translation of a rule's functions, and of their helpers for each tuple of argument types."""

import ast
import hashlib
import inspect
import math
from collections.abc import Callable, Sequence
from functools import reduce
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from tdtui.learning.user_rules.ast_transform import find_definition
from tdtui.learning.user_rules.errors import RuleSource
from tdtui.learning.user_rules.signature import RuleSignature, read_signature
from tdtui.learning.user_rules.translation import guards, ragged
from tdtui.learning.user_rules.translation.datatypes import (
    BOOL,
    FLOAT,
    GENERATOR,
    INT,
    NONE,
    Type,
    TypedExpression,
    UnsupportedError,
    join_types,
    require_supported,
)
from tdtui.learning.user_rules.translation.expressions import (
    LOCAL_PREFIX,
    ExpressionTranslator,
    translate_constant,
)
from tdtui.learning.user_rules.translation.statements import (
    Role,
    StatementTranslator,
    UnsupportedStatementError,
)

_ROLES: tuple[Role, ...] = ("update", "policy")


class Translation(NamedTuple):
    source: str = ""
    arrays: tuple[tuple[str, Any], ...] = ()  # the global arrays that `source` reads, by name
    uncompilable_reason: str = ""  # why the rule must be interpreted; `source` is then empty

    def compute_digest(self, call_texts: list[str]) -> str:
        """Return a cache key for this translation, when it is called as in `call_texts`."""
        digest = hashlib.sha256(repr((self.source, self.uncompilable_reason, call_texts)).encode())
        for _, array in self.arrays:
            digest.update(repr((array.dtype, array.shape)).encode() + array.tobytes())
        return digest.hexdigest()[:16]

    def build_functions(self, decorate: Callable[[FunctionType], Any]) -> list[Any]:
        """Return the update and any policy. `decorate` is applied to every function."""
        namespace = vars(guards) | {"inf": math.inf, "nan": math.nan, "decorate": decorate}
        namespace |= {name: np.ascontiguousarray(array) for name, array in self.arrays}
        exec(compile(self.source, "<tdtui>", "exec"), namespace)
        return [namespace[role] for role in _ROLES if role in namespace]


def translate_rule(
    functions: Sequence[FunctionType],
    signatures: Sequence[RuleSignature],
    rule_source: RuleSource,
    is_ragged: bool = False,
) -> Translation:
    """Translate `functions`, the update and any policy, which take `signatures`.

    If `is_ragged`, the tables' rows differ in length, and each function first takes their actions.
    """
    program = _ProgramTranslator(rule_source, [ragged.ACTIONS] if is_ragged else [])
    learns_v = "V" in signatures[0].argument_names
    try:
        for role, function, signature in zip(_ROLES, functions, signatures, strict=False):
            types = _get_argument_types(signature, role, table_ndim=1 if learns_v else 2)
            if is_ragged:
                types |= {
                    name: ragged.make_table_type(array)
                    for name, array in types.items()
                    if array.ndim == 2
                }
            program.translate_function(role, function, types, role)
    except UnsupportedStatementError as error:
        return Translation(uncompilable_reason=str(error))
    except RecursionError:
        return Translation(uncompilable_reason="its expressions are nested too deeply")
    return Translation("\n".join(program.lines), tuple(program.arrays.items()))


def _get_argument_types(signature: RuleSignature, role: Role, table_ndim: int) -> dict[str, Type]:
    """Return the type of each argument in `signature`. `table_ndim` is 1 for V and 2 for Q."""
    table = Type("float", table_ndim)
    types = dict.fromkeys(("S", "A", "S2", "A2", "t", "episode"), INT) | dict.fromkeys(
        ("V", "z", "M"), table
    )
    types |= {"Q": table._replace(is_read_only=role == "policy"), "pi": Type("float", 1)}
    types |= {"N": Type("int", table_ndim, is_read_only=True), "done": BOOL, "rng": GENERATOR}
    types |= {
        parameter.name: INT if parameter.is_integer else FLOAT
        for parameter in signature.rule_parameters
    }
    return {name: types.get(name, FLOAT) for name in signature.argument_names}


class _ProgramTranslator:
    def __init__(self, rule_source: RuleSource, hidden_parameters: list[str]) -> None:
        self._hidden_parameters = hidden_parameters  # every function takes these first
        self.lines: list[str] = []
        self.arrays: dict[str, Any] = {}
        self._rule_source = rule_source
        self._call_stack: list[FunctionType] = []
        # The name and return type of each translated helper.
        self._specializations: dict[object, TypedExpression] = {}

    def translate_function(
        self, name: str, function: FunctionType, parameters: dict[str, Type], role: Role
    ) -> Type:
        """Define `function` as `name` for `parameters`, and return its return type."""
        code = function.__code__
        text = self._rule_source.find_source(function).text
        definition = find_definition(code, text)
        if definition is None:
            raise UnsupportedStatementError(f"the source of {function.__name__} is not available")
        if code.co_flags & (
            inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
        ):
            raise UnsupportedStatementError(f"{function.__name__} uses yield or async")
        expressions = ExpressionTranslator(function, self.arrays, self._translate_helper_call)
        expressions.variables |= parameters
        names = self._hidden_parameters + [LOCAL_PREFIX + parameter for parameter in parameters]
        header = ["@decorate", f"def {name}({', '.join(names)}):"]
        for key, parameter in read_signature(function).parameters.items():
            if key not in parameters:
                try:
                    default = translate_constant(parameter.default, self.arrays)
                except UnsupportedError:
                    expressions.variables[key] = Type("conflict")
                else:
                    expressions.variables[key] = default.type
                    header.append(f"    {LOCAL_PREFIX}{key} = {default.source}")
        statements = StatementTranslator(expressions, role)
        self._call_stack.append(function)
        body = definition.body
        statements.translate_body(body if isinstance(body, list) else [ast.Return(body)])
        self._call_stack.pop()
        self.lines += header + statements.lines
        return reduce(join_types, statements.return_types or {NONE})

    def _translate_helper_call(
        self,
        function: FunctionType,
        arguments: list[TypedExpression],
        keywords: dict[str, TypedExpression],
    ) -> TypedExpression:
        """Translate a call of `function`, and define it once per tuple of argument types."""
        require_supported(function not in self._call_stack)
        require_supported(
            not function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        )
        signature = read_signature(function)
        try:
            signature.bind(*arguments, **keywords)
        except TypeError:
            raise UnsupportedError from None
        # The specialization takes its parameters in the order in which the call evaluates them.
        bound = dict(zip(signature.parameters, arguments, strict=False)) | keywords
        parameters = {name: argument.type for name, argument in bound.items()}
        key = function, tuple(parameters.items())
        if key not in self._specializations:
            name = f"helper_{len(self._specializations)}_{len(self._call_stack)}"
            result = self.translate_function(name, function, parameters, "helper")
            self._specializations[key] = TypedExpression(name, result)
        name, result = self._specializations[key]
        sources = self._hidden_parameters + [argument.source for argument in bound.values()]
        return TypedExpression(f"{name}({', '.join(sources)})", result)
