"""The numba types through which the compiled loop reads its arguments. This imports numba.

numba's own types add overhead. A named tuple is passed as a flat list of scalars, about 200 for
an Agent, which slows compilation. An array allows negative indices and any width, which slows each
step.
"""

import operator
import zlib
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr,
    lower_getattr_generic,
    make_attribute_wrapper,
    models,
    register_model,
)

_VALUE_TABLE_NAMES = ("values", "visits", "Q1", "Q2")


class TupleView(types.Type):  # type: ignore[misc]
    """A pointer to a named tuple of type `target`, whose arrays and named tuples are views too.

    `widths` has the `ArrayView.width` of fields at any depth, by name.
    """

    def __init__(self, target: Any, widths: dict[str, int]) -> None:
        self.target, self.widths = target, widths
        super().__init__(f"TupleView({target}, {widths})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """The type's part in symbol names. Its full name would add kilobytes to each call."""
        return f"View{zlib.crc32(self.name.encode())}", ()

    def get_field_type(self, name: str) -> Any:
        field = self.target[self.target.fields.index(name)]
        if isinstance(field, types.Array):
            assert field.layout == "C"
            return ArrayView(field.dtype, field.ndim, self.widths.get(name, 0))
        return TupleView(field, self.widths) if isinstance(field, types.BaseNamedTuple) else field


class ArrayView(types.Type):  # type: ignore[misc]
    """A C-contiguous vector or matrix with `len`, `shape`, `data`, and unchecked indices from 0.

    A nonzero `width` is its column count, so that the compiler can unroll a loop over a row.
    """

    def __init__(self, dtype: Any, ndim: int, width: int) -> None:
        self.dtype, self.ndim, self.width = dtype, ndim, width
        self.shape_type = types.UniTuple(types.intp, ndim)
        self.index_type = types.intp if ndim == 1 else self.shape_type
        super().__init__(f"ArrayView({dtype}, {ndim}, {width})")


@intrinsic(prefer_literal=True)
def create_view(typing_context: Any, target: Any, value_width: Any, policy_width: Any) -> Any:
    """Copy the named tuple `target` to the caller's stack, and return a TupleView of the copy.

    The widths are constants: the column counts of an Agent's tables, or 0 for any.
    """

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    widths = dict.fromkeys(_VALUE_TABLE_NAMES, value_width.literal_value)
    view = TupleView(target, widths | {"policy": policy_width.literal_value})
    return view(target, value_width, policy_width), generate_ir


# TupleView's representation and attributes.


@register_model(TupleView)
class _TupleViewModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view: TupleView) -> None:
        super().__init__(manager, view, manager.lookup(view.target).get_value_type().as_pointer())


@infer_getattr
class _TupleViewAttributes(AttributeTemplate):  # type: ignore[misc]
    key = TupleView

    def generic_resolve(self, view: TupleView, name: str) -> Any:
        return view.get_field_type(name) if name in view.target.fields else None


@lower_getattr_generic(TupleView)
def _load_field(context: Any, builder: Any, view: TupleView, pointer: Any, name: str) -> Any:
    index, field_type = view.target.fields.index(name), view.get_field_type(name)
    field = cgutils.gep_inbounds(builder, pointer, 0, index)
    if isinstance(field_type, TupleView):
        return field
    if isinstance(field_type, ArrayView):
        array = context.make_helper(builder, view.target[index], ref=field)
        return cgutils.make_anonymous_struct(builder, [array.data, array.shape])
    return impl_ret_borrowed(context, builder, field_type, builder.load(field))


# ArrayView's representation, attributes and operators.

_DATA_MEMBER, _SHAPE_MEMBER = range(2)
make_attribute_wrapper(ArrayView, "data", "data")


@register_model(ArrayView)
class _ArrayViewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view: ArrayView) -> None:
        members = [("data", types.CPointer(view.dtype)), ("shape", view.shape_type)]
        super().__init__(manager, view, members)


@infer_getattr
class _ArrayViewAttributes(AttributeTemplate):  # type: ignore[misc]
    key = ArrayView

    def resolve_shape(self, view: ArrayView) -> Any:
        return view.shape_type


@infer_global(len)
@infer_global(operator.getitem)
@infer_global(operator.setitem)
class _ArrayViewOperators(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        """Return the signature of the operator `self.key`, if it is applied to an ArrayView."""
        if not isinstance(view := arguments[0], ArrayView):
            return None
        return {
            len: types.intp(view),
            operator.getitem: view.dtype(view, view.index_type),
            operator.setitem: types.none(view, view.index_type, view.dtype),
        }[self.key]


@lower_getattr(ArrayView, "shape")
def _get_shape(context: Any, builder: Any, view: ArrayView, value: Any) -> Any:
    shape = builder.extract_value(value, _SHAPE_MEMBER)
    return builder.insert_value(shape, cgutils.intp_t(view.width), 1) if view.width else shape


@lower_builtin(len, ArrayView)
def _get_length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], [_SHAPE_MEMBER, 0])


@lower_builtin(operator.getitem, ArrayView, types.Any)
def _load_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_get_item_pointer(context, builder, signature.args[0], *arguments))


@lower_builtin(operator.setitem, ArrayView, types.Any, types.Any)
def _store_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value, index, item = arguments
    builder.store(item, _get_item_pointer(context, builder, signature.args[0], value, index))
    return context.get_dummy_value()


def _get_item_pointer(context: Any, builder: Any, view: ArrayView, value: Any, index: Any) -> Any:
    pointer = builder.extract_value(value, _DATA_MEMBER)
    if view.ndim == 2:
        row, index = cgutils.unpack_tuple(builder, index)
        width = builder.extract_value(_get_shape(context, builder, view, value), 1)
        pointer = builder.gep(pointer, [builder.mul(row, width)], inbounds=True)
    return builder.gep(pointer, [index], inbounds=True)
