"""The allowlist of built-in, `math` and NumPy functions, and of array and generator methods."""

import inspect
import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from tdtui.learning.user_rules.translation.datatypes import (
    BOOL,
    FLOAT,
    INT,
    Type,
    TypedExpression,
    UnsupportedError,
    join_types,
    promote_types,
    require_supported,
)
from tdtui.learning.user_rules.translation.operators import (
    convert_to_bool,
    convert_to_float,
    guard_result,
    translate_dot,
)

type Translator = Callable[..., TypedExpression]

_ZERO, _ONE = TypedExpression("0", INT), TypedExpression("1", INT)


def translate_call(
    translator: Translator | None, arguments: list[TypedExpression]
) -> TypedExpression:
    """Apply `translator`, an entry of one of this module's tables, to positional `arguments`."""
    if translator is None:
        raise UnsupportedError
    try:
        inspect.signature(translator).bind(*arguments)
    except TypeError:
        raise UnsupportedError from None
    return translator(*arguments)


def _translate_math(name: str, value: TypedExpression) -> TypedExpression:
    """Translate `math.<name>(value)`, with a guard against a non-finite result."""
    return TypedExpression(f"check_finite(math.{name}({convert_to_float(value)}))", FLOAT)


def _translate_pow(base: TypedExpression, exponent: TypedExpression) -> TypedExpression:
    arguments = f"{convert_to_float(base)}, {convert_to_float(exponent)}"
    return TypedExpression(f"check_finite(call_pow({arguments}))", FLOAT)


def _translate_predicate(name: str, accepts_array: bool, value: TypedExpression) -> TypedExpression:
    """Translate the test `name`, such as isnan. `value` must be a scalar unless `accepts_array`."""
    source = value.source if accepts_array and value.type.ndim else convert_to_float(value)
    return TypedExpression(f"np.{name}({source})", Type("bool", value.type.ndim))


def _translate_rounding(name: str, value: TypedExpression) -> TypedExpression:
    """Translate the conversion of `value` to an int by the NumPy function `name`, such as floor."""
    require_supported(value.type != BOOL or name == "trunc")  # np.bool has no __round__
    return TypedExpression(f"int(check_integer(np.{name}({convert_to_float(value)})))", INT)


def _translate_abs(value: TypedExpression) -> TypedExpression:
    name = "np.abs" if value.type.ndim else "abs"
    return TypedExpression(f"{name}({value.source})", promote_types(value.type))


def _translate_len(value: TypedExpression) -> TypedExpression:
    require_supported(value.type.ndim or value.type.items)
    return TypedExpression(f"len({value.source})", INT)


def _translate_extremum(
    name: str, first: TypedExpression, *others: TypedExpression
) -> TypedExpression:
    """Translate the built-in max or min of one 1-D array, `first`, or of several scalars.

    `name` is 'maximum' or 'minimum'.
    """
    if not others:
        require_supported(first.type.ndim == 1)
        return guard_result(f"find_{name}({first.source})", Type(first.type.kind))
    result = reduce(join_types, (other.type for other in others), first.type)
    require_supported(result.is_scalar)
    source = first.source
    for other in others:
        source = f"select_{name}({source}, {other.source})"
    return TypedExpression(source, result)


def _translate_sum(array: TypedExpression) -> TypedExpression:
    require_supported(array.type.ndim)
    if array.type.kind == "float":
        return TypedExpression(f"sum_floats({array.source})", FLOAT)
    return guard_result(f"np.sum({array.source})", INT)


def _translate_builtin_sum(row: TypedExpression) -> TypedExpression:
    """Translate the built-in `sum(row)`, which starts from 0 and so never returns -0.0."""
    require_supported(row.type.ndim == 1)
    total = _translate_sum(row)
    return TypedExpression(f"(0 + {total.source})", total.type)


def _translate_mean(array: TypedExpression) -> TypedExpression:
    require_supported(array.type.ndim and array.type.kind == "float")
    return TypedExpression(f"average_floats({array.source})", FLOAT)


def _translate_reduction(name: str, result: Type | None, array: TypedExpression) -> TypedExpression:
    """Translate a reduction of `array`. A `result` of None means the element type."""
    require_supported(array.type.ndim)
    source = f"np.{name}({array.source})"
    return (
        TypedExpression(source, result) if result else guard_result(source, Type(array.type.kind))
    )


def _translate_float_ufunc(name: str, value: TypedExpression) -> TypedExpression:
    """Translate `np.<name>(value)` for sqrt, exp or log, whose result is always a float."""
    ndim = promote_types(value.type).ndim  # which refuses bool, for which NumPy returns float16
    source = value.source if ndim else convert_to_float(value)
    return TypedExpression(f"np.{name}({source})", Type("float", ndim))


def _translate_unary_ufunc(name: str, value: TypedExpression) -> TypedExpression:
    """Translate `np.<name>(value)` for a ufunc that preserves the type, such as sign or floor."""
    result = promote_types(value.type)
    require_supported(result.kind == "float" or name == "sign")
    return TypedExpression(f"np.{name}({value.source})", result)


def _translate_binary_ufunc(
    name: str, left: TypedExpression, right: TypedExpression
) -> TypedExpression:
    result = promote_types(left.type, right.type)
    return TypedExpression(f"np.{name}({left.source}, {right.source})", result)


def _translate_clip(
    value: TypedExpression, low: TypedExpression, high: TypedExpression
) -> TypedExpression:
    return _translate_binary_ufunc("minimum", _translate_binary_ufunc("maximum", value, low), high)


def _translate_where(
    mask: TypedExpression, left: TypedExpression, right: TypedExpression
) -> TypedExpression:
    require_supported(mask.type.kind == "bool" and mask.type.ndim)
    result = promote_types(mask.type, promote_types(left.type, right.type))
    return TypedExpression(f"np.where({mask.source}, {left.source}, {right.source})", result)


def _translate_flatnonzero(array: TypedExpression) -> TypedExpression:
    require_supported(array.type.ndim)
    return TypedExpression(f"np.flatnonzero({array.source})", Type("int", 1))


def _translate_allocation(
    name: str, shape: TypedExpression, *fill: TypedExpression
) -> TypedExpression:
    """Translate `np.<name>(shape)` for zeros or ones, or `np.full(shape, fill)`."""
    lengths = shape.type.items or (shape.type,)
    require_supported(set(lengths) == {INT} and len(fill) == (name == "full"))
    element = fill[0].type if fill else FLOAT
    require_supported(element in (BOOL, INT, FLOAT))
    arguments = ", ".join(argument.source for argument in (shape, *fill))
    return TypedExpression(f"np.{name}({arguments})", Type(element.kind, len(lengths)))


def _translate_similar_array(name: str, array: TypedExpression) -> TypedExpression:
    """Translate `np.<name>(array)` for copy, zeros_like or ones_like. The result is writable."""
    require_supported(array.type.ndim)
    return TypedExpression(f"np.{name}({array.source})", Type(array.type.kind, array.type.ndim))


def _translate_arange(stop: TypedExpression) -> TypedExpression:
    require_supported(stop.type == INT)
    return TypedExpression(f"np.arange({stop.source})", Type("int", 1))


def translate_array_literal(items: list[TypedExpression]) -> TypedExpression:
    """Translate a 1-D array of the scalars `items`."""
    require_supported(items and all(item.type.is_scalar for item in items))
    result = promote_types(Type("bool", 1), *(item.type for item in items))
    is_float = result.kind == "float"
    sources = (convert_to_float(item) if is_float else f"int({item.source})" for item in items)
    return TypedExpression(f"np.array([{', '.join(sources)}])", result)


def _translate_random(
    name: str, generator: TypedExpression, *size: TypedExpression
) -> TypedExpression:
    """Translate `generator.<name>()`: a float, or a 1-D array if `size` is given."""
    require_supported([argument.type for argument in size] in ([], [INT]))
    argument = f"check_nonnegative({size[0].source})" if size else ""
    return TypedExpression(f"{generator.source}.{name}({argument})", Type("float", len(size)))


def _translate_integers(generator: TypedExpression, *bounds: TypedExpression) -> TypedExpression:
    """Translate `generator.integers`, whose `bounds` are (high) or (low, high)."""
    require_supported(len(bounds) in (1, 2) and all(bound.type == INT for bound in bounds))
    low, high = (_ZERO, *bounds)[-2:]
    return TypedExpression(f"draw_integer({generator.source}, {low.source}, {high.source})", INT)


def _translate_uniform(
    generator: TypedExpression, low: TypedExpression = _ZERO, high: TypedExpression = _ONE
) -> TypedExpression:
    bounds = f"{convert_to_float(low)}, {convert_to_float(high)}"
    return TypedExpression(f"draw_uniform({generator.source}, {bounds})", FLOAT)


def _translate_normal(
    generator: TypedExpression, mean: TypedExpression = _ZERO, scale: TypedExpression = _ONE
) -> TypedExpression:
    arguments = f"{convert_to_float(mean)}, check_nonnegative({convert_to_float(scale)})"
    return TypedExpression(f"{generator.source}.normal({arguments})", FLOAT)


ARRAY_METHODS: dict[str, Translator] = {
    "sum": _translate_sum,
    "mean": _translate_mean,
    "dot": translate_dot,
    "clip": _translate_clip,
    "copy": partial(_translate_similar_array, "copy"),
    **{name: partial(_translate_reduction, name, None) for name in ("max", "min")},
    **{name: partial(_translate_reduction, name, INT) for name in ("argmax", "argmin")},
    **{name: partial(_translate_reduction, name, BOOL) for name in ("any", "all")},
}
GENERATOR_METHODS: dict[str, Translator] = {
    "integers": _translate_integers,
    "uniform": _translate_uniform,
    "normal": _translate_normal,
    **{name: partial(_translate_random, name) for name in ("random", "standard_normal")},
}
FUNCTIONS: dict[object, Translator] = {
    abs: _translate_abs,
    len: _translate_len,
    sum: _translate_builtin_sum,
    max: partial(_translate_extremum, "maximum"),
    min: partial(_translate_extremum, "minimum"),
    bool: lambda value: TypedExpression(convert_to_bool(value), BOOL),
    float: lambda value: TypedExpression(convert_to_float(value), FLOAT),
    int: partial(_translate_rounding, "trunc"),
    round: partial(_translate_rounding, "rint"),
    math.floor: partial(_translate_rounding, "floor"),
    math.ceil: partial(_translate_rounding, "ceil"),
    math.pow: _translate_pow,
    np.abs: _translate_abs,
    np.amax: ARRAY_METHODS["max"],
    np.amin: ARRAY_METHODS["min"],
    np.matmul: translate_dot,
    np.where: _translate_where,
    np.flatnonzero: _translate_flatnonzero,
    np.count_nonzero: partial(_translate_reduction, "count_nonzero", INT),
    np.arange: _translate_arange,
    **{getattr(np, name): translator for name, translator in ARRAY_METHODS.items()},
}
for _names, _translator in (
    ("sqrt exp log", _translate_float_ufunc),
    ("sign square floor ceil", _translate_unary_ufunc),
    ("maximum minimum", _translate_binary_ufunc),
    ("zeros ones full", _translate_allocation),
    ("zeros_like ones_like", _translate_similar_array),
):
    FUNCTIONS |= {getattr(np, name): partial(_translator, name) for name in _names.split()}
for _name in ("sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "tanh", "fabs"):
    FUNCTIONS[getattr(math, _name)] = partial(_translate_math, _name)
for _name in ("isnan", "isinf", "isfinite"):
    FUNCTIONS[getattr(math, _name)] = partial(_translate_predicate, _name, False)
    FUNCTIONS[getattr(np, _name)] = partial(_translate_predicate, _name, True)
