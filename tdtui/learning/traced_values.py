"""Floats and tables that record the terms of the expressions computed from them.

A step is explained by running its rule, unchanged, on these. They give the same bits as ordinary
floats, and the result of `R + gamma * Q[S2, A2]` carries its terms. So the formula on screen is the
one that ran, whatever the algorithm.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

WriteCallback = Callable[[int, int, float, float], None]


class Summand(NamedTuple):
    """`weight` × γ^`power` × `value`."""

    value: float
    table: str = ""  # that it was read from; none for a reward
    state: int | None = None
    column: int = 0
    power: int = 0
    weight: float = 1.0


def get_summands(number: float) -> tuple[Summand, ...]:
    """Return the summands of `number`. An untraced nonzero number is a reward."""
    if isinstance(number, TracedFloat):
        return number.summands
    return (Summand(number),) if number else ()


class TracedFloat(float):
    """A float that equals the sum of its `summands`."""

    __slots__ = ("summands",)
    summands: tuple[Summand, ...]

    @classmethod
    def from_summands(cls, value: float, summands: tuple[Summand, ...]) -> TracedFloat:
        number = cls(value)
        number.summands = summands
        return number

    def __add__(self, other: float) -> TracedFloat:
        return TracedFloat.from_summands(
            float(self) + float(other), self.summands + get_summands(other)
        )

    def __radd__(self, other: float) -> TracedFloat:
        return TracedFloat.from_summands(
            float(other) + float(self), get_summands(other) + self.summands
        )

    def __sub__(self, other: float) -> TracedFloat:
        return TracedFloat.from_summands(
            float(self) - float(other), self.summands + _scale_summands(get_summands(other), -1)
        )

    def __mul__(self, other: float) -> TracedFloat:
        if isinstance(other, TracedDiscount):
            return other * self
        return TracedFloat.from_summands(
            float(self) * float(other), _scale_summands(self.summands, float(other))
        )

    __rmul__ = __mul__

    def __truediv__(self, other: float) -> TracedFloat:
        return TracedFloat.from_summands(
            float(self) / float(other), _scale_summands(self.summands, 1 / float(other))
        )


def _scale_summands(summands: tuple[Summand, ...], factor: float) -> tuple[Summand, ...]:
    return tuple(Summand(*summand[:-1], summand.weight * factor) for summand in summands)


class TracedDiscount(float):
    """γ to some power. It stays a symbol in the formula, even when it is 1 or 0."""

    __slots__ = ("power",)
    power: int

    @classmethod
    def from_power(cls, value: float, power: int) -> TracedDiscount:
        number = cls(value)
        number.power = power
        return number

    def __mul__(self, other: float) -> TracedFloat:
        summands = other.summands if isinstance(other, TracedFloat) else (Summand(other),)
        discounted = tuple(
            summand._replace(power=summand.power + self.power) for summand in summands
        )
        return TracedFloat.from_summands(float(self) * float(other), discounted)

    __rmul__ = __mul__


class ObservedTable:
    """A table that reports each write: its state and column, and the old and new values."""

    def __init__(self, array: Any, on_write: WriteCallback) -> None:
        self.array, self.shape, self._on_write = array, array.shape, on_write

    def __getitem__(self, index: tuple[int, int]) -> float:
        value: float = self.array[index]
        return value

    def __setitem__(self, index: tuple[int, int], value: float) -> None:
        self._on_write(*index, self.array[index], float(value))
        self.array[index] = value


class TracedTable(ObservedTable):
    """An observed table whose elements are read as TracedFloat."""

    def __init__(
        self, name: str, array: Any, on_write: WriteCallback = lambda *write: None
    ) -> None:
        super().__init__(array, on_write)
        self.name = name

    def __getitem__(self, index: tuple[int, int]) -> TracedFloat:
        value = self.array[index]
        return TracedFloat.from_summands(value, (Summand(value, self.name, *index),))


class TracedColumn:
    """A column whose rows are read through `trace`."""

    def __init__(self, array: Any, trace: Callable[[int, float], float]) -> None:
        self._cells, self._trace = array, trace

    def __getitem__(self, row: int) -> float:
        return self._trace(row, self._cells[row])

    def __setitem__(self, row: int, value: float) -> None:
        self._cells[row] = value
