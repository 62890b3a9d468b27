"""The static types that the translator infers."""

from typing import Literal, NamedTuple

# "number" is an int on some paths and a float on others, and is compiled as a float.
type Kind = Literal[
    "bool", "int", "number", "float", "tuple", "table", "generator", "none", "conflict"
]


class UnsupportedError(Exception):
    """The code is outside the allowlist. The message, if any, is the reason for the user."""


class Type(NamedTuple):
    kind: Kind  # of the elements, for an array
    ndim: int = 0
    is_read_only: bool = False
    items: tuple[Type, ...] = ()  # of a tuple
    element: Kind | None = None  # of a "table", whose rows differ in length
    is_snapshot: bool = False  # a copy of a table's row, where the interpreter has a live view

    @property
    def has_snapshot(self) -> bool:
        return self.is_snapshot or any(item.has_snapshot for item in self.items)

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("bool", "int", "number", "float")

    @property
    def is_scalar(self) -> bool:
        return self.is_numeric and not self.ndim


class TypedExpression(NamedTuple):
    source: str
    type: Type


BOOL, INT, NUMBER, FLOAT = Type("bool"), Type("int"), Type("number"), Type("float")
GENERATOR, NONE, CONFLICT = Type("generator"), Type("none"), Type("conflict")


def require_supported(condition: object) -> None:
    """Raise `UnsupportedError` unless `condition` is true."""
    if not condition:
        raise UnsupportedError


def join_types(first: Type, second: Type) -> Type:
    """Return the type of a value that is of type `first` or `second`, depending on the path."""
    if first == second:
        return first
    if first.ndim and first[:2] == second[:2]:
        return first._replace(
            is_read_only=True, is_snapshot=first.is_snapshot or second.is_snapshot
        )
    if {first, second} <= {INT, NUMBER, FLOAT}:
        return NUMBER
    return CONFLICT


def promote_types(*types: Type) -> Type:
    """Return the result type of elementwise arithmetic on operands of `types`."""
    require_supported(all(value_type.is_numeric for value_type in types))
    kinds, ndim = (
        {value_type.kind for value_type in types},
        max(value_type.ndim for value_type in types),
    )
    if "float" in kinds:
        return Type("float", ndim)
    # Python's True + True is 2 and NumPy's is True. An array's dtype cannot depend on the path.
    require_supported(kinds != {"bool"} and not (ndim and "number" in kinds))
    return Type("number" if "number" in kinds else "int", ndim)
