"""Validate the transitions that a file or an environment lists, and build their table."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import numpy as np

from tdtui.errors import InputError
from tdtui.formatting import format_count
from tdtui.settings import MAX_VALUE
from tdtui.worlds.formats.mdp_names import infer_components
from tdtui.worlds.tabular import TabularMDP, TransitionList, build_tabular_table
from tdtui.worlds.transitions import BoolArray, FloatArray

MAX_TRANSITIONS = 2**22

_FLOAT64_TOLERANCE, _FLOAT32_TOLERANCE = 1e-12, 1e-6  # of a sum of probabilities
_MAX_DENOMINATOR = 12  # of a fraction that a rounded decimal may stand for
_MIN_FRACTION_DECIMALS = 2  # 0.33 is a third, but 0.3 is not
_MIN_RESCALED_DECIMALS = 4


class RowError(InputError):
    """An error in the transition at index `row`. Each format converts that to its own location."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


def check_transition_count(count: int) -> None:
    if count > MAX_TRANSITIONS:
        raise InputError(
            f"there are over {MAX_TRANSITIONS:,} transitions, the most that a world may have."
        )


def make_transition_list(*columns: Sequence[object] | np.ndarray) -> TransitionList:
    """Convert `columns`, which are in the order of TransitionList's fields, to its arrays."""
    dtypes = np.int64, np.int64, np.float64, np.int64, np.float64, np.bool_
    return TransitionList(*map(np.asarray, columns, dtypes, strict=True))


def build_mdp(
    name: str,
    states: Sequence[str],
    actions: Sequence[str],
    transitions: TransitionList,
    start_probabilities: FloatArray,
) -> TabularMDP:
    """Build the MDP `name`. Raise RowError for an invalid probability or reward in `transitions`.

    Rows with probability 0 are dropped, and rows with the same outcome are merged.
    """
    probability, reward = transitions.probability, transitions.reward
    for row in np.flatnonzero(~((probability >= 0) & (probability <= 1 + _FLOAT32_TOLERANCE)))[:1]:
        raise RowError(f"a probability must be from 0 to 1, not {probability[row]:.10g}.", row)
    for row in np.flatnonzero(~(np.abs(reward) <= MAX_VALUE))[:1]:
        raise RowError(
            f"a reward must be from -{MAX_VALUE:,} to {MAX_VALUE:,}, not {reward[row]:.10g}.", row
        )
    probability, warnings = _normalize_probabilities(states, actions, transitions)
    transitions = transitions._replace(probability=probability, reward=reward + 0.0)  # no −0.0
    transitions = _merge_duplicates(select_rows(transitions, probability > 0))
    table = build_tabular_table(transitions, len(actions), start_probabilities)
    return TabularMDP(name, tuple(states), tuple(actions), table, parse_warnings=warnings)


def build_named_mdp(
    name: str,
    states: Sequence[str],
    actions: Sequence[str],
    transitions: TransitionList,
    start_probabilities: FloatArray,
) -> TabularMDP:
    """Build a file's MDP as `build_mdp` does, with its states in order of their first rows.

    States that are numbers come first, in numeric order, so that they match a Q-table's rows.
    """
    order = list(dict.fromkeys([*transitions.state.tolist(), *range(len(states))]))
    order.sort(key=lambda state: int(states[state]) if states[state].isdecimal() else math.inf)
    new_index = np.argsort(order)
    transitions = transitions._replace(
        state=new_index[transitions.state], next_state=new_index[transitions.next_state]
    )
    states = [states[state] for state in order]
    mdp = build_mdp(name, states, actions, transitions, start_probabilities[order])
    return replace(mdp, components=infer_components(states))


def select_rows(transitions: TransitionList, rows: np.ndarray) -> TransitionList:
    """Return the `rows` of `transitions`, given as a mask or as indices."""
    return TransitionList(*(column[rows] for column in transitions))


def find_absorbing_states(transitions: TransitionList, state_count: int) -> BoolArray:
    """Mark the states that have transitions, all of them back to that state with reward 0."""
    is_absorbing = np.zeros(state_count, bool)
    is_absorbing[transitions.state] = True
    has_effect = (transitions.next_state != transitions.state) | (transitions.reward != 0)
    is_absorbing[transitions.state[has_effect]] = False
    return is_absorbing


def _normalize_probabilities(
    states: Sequence[str], actions: Sequence[str], transitions: TransitionList
) -> tuple[FloatArray, tuple[str, ...]]:
    """Return probabilities that sum to 1 for each pair, and a warning if rounding was undone."""
    pair = transitions.state * len(actions) + transitions.action
    probability = transitions.probability.copy()
    totals = np.bincount(pair, probability)
    inexact_rows = np.flatnonzero(np.abs(totals[pair] - 1) > _FLOAT64_TOLERANCE)
    rows_by_pair: dict[int, list[int]] = {}
    for row, row_pair in zip(inexact_rows.tolist(), pair[inexact_rows].tolist(), strict=True):
        rows_by_pair.setdefault(row_pair, []).append(row)

    def describe_sum(pair: int) -> str:
        state, action = divmod(pair, len(actions))
        return (
            f"probabilities of the action {actions[action]} in the state {states[state]} "
            f"sum to {totals[pair]:.10g}"
        )

    for inexact_pair, rows in rows_by_pair.items():
        exact = undo_rounding(tuple(probability[rows].tolist()))
        if exact is None:
            raise RowError(f"the {describe_sum(inexact_pair)}, not 1.", rows[0])
        probability[rows] = exact
    rounded_pairs = [key for key in rows_by_pair if abs(totals[key] - 1) > _FLOAT32_TOLERANCE]
    if not rounded_pairs:
        return probability, ()
    other_count = len(rounded_pairs) - 1
    others = f", as were those of {format_count(other_count, 'other pair')}" if other_count else ""
    warning = f"The {describe_sum(rounded_pairs[0])}. They were adjusted to sum to 1{others}."
    return probability, (warning,)


@lru_cache(maxsize=256)
def undo_rounding(probabilities: tuple[float, ...]) -> tuple[float, ...] | None:
    """Return the distribution that `probabilities` were rounded from, or None if there is none."""
    total = math.fsum(probabilities)
    if abs(total - 1) <= _FLOAT64_TOLERANCE:
        return probabilities
    decimal_count = max(-int(Decimal(repr(value)).as_tuple().exponent) for value in probabilities)
    max_error = 0.5 * 10.0**-decimal_count
    if _MIN_FRACTION_DECIMALS <= decimal_count <= sys.float_info.dig:
        fractions = [Fraction(value).limit_denominator(_MAX_DENOMINATOR) for value in probabilities]
        errors = (abs(exact - value) for exact, value in zip(fractions, probabilities, strict=True))
        if sum(fractions) == 1 and max(errors) <= max_error + _FLOAT64_TOLERANCE:
            return tuple(map(float, fractions))
    tolerance = max_error * len(probabilities) if decimal_count >= _MIN_RESCALED_DECIMALS else 0
    if abs(total - 1) < max(tolerance - _FLOAT64_TOLERANCE, _FLOAT32_TOLERANCE):
        return tuple(value / total for value in probabilities)
    return None


def _merge_duplicates(transitions: TransitionList) -> TransitionList:
    """Add the probability of each repeated outcome to its first row, and drop the others."""
    keys = transitions[:2] + transitions[3:]
    order = np.lexsort(keys[::-1])
    is_first = np.ones(len(order), bool)
    is_first[1:] = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
    probability = np.zeros(len(order))
    probability[order[is_first]] = np.add.reduceat(
        transitions.probability[order], np.flatnonzero(is_first)
    )
    return select_rows(transitions._replace(probability=probability.clip(max=1)), probability > 0)
