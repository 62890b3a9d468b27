"""How is the first wrong update shown? As its transition, its full calculation and both results.

For a SARSA update, the lines are S, A, R, S′ and A′, the debugger's equations for the target, δ and
the new value, and then, for example, "right −0.95" above "yours −0.5".
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdtui.checker.analysis.defects import UpdateCalculation, ValueDifference
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.analysis.targets import TargetRule
from tdtui.checker.declared_settings import Bootstrap
from tdtui.checker.parsing.agent_history import CONTINUING, AgentHistory
from tdtui.formatting import format_significant
from tdtui.learning.formula import (
    build_target_equation,
    build_td_error_equation,
    build_update_equation,
)
from tdtui.learning.step_record import Term, Update

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


@dataclass(frozen=True)
class FirstMismatch:
    step: int  # from 1, as the status line counts
    episode: int
    state: Any  # the label in the trace
    action: Any
    old: float
    actual: float
    expected: float | None
    calculation_lines: tuple[str, ...]


def build_first_mismatch(history: AgentHistory, hypothesis: Hypothesis) -> FirstMismatch | None:
    """Describe `hypothesis.difference` for display, or return None if there is none."""
    if not (difference := hypothesis.difference):
        return None
    step, pair = int(difference.step), int(difference.pair)
    old, actual = history.get_values(np.array([pair, pair]), np.array([step, step + 1])).tolist()
    expected = None if difference.expected is None else float(difference.expected)
    target = hypothesis.expected.target if hypothesis.expected else None
    lines = list(_iter_calculation_lines(history, difference, target))

    # Use enough digits to distinguish the two values.
    digits = 6
    while (
        expected is not None and digits < 17 and f"{actual:.{digits}g}" == f"{expected:.{digits}g}"
    ):
        digits += 1
    if not difference.calculation:
        lines.append(f"{_format_entry(history, pair)} was {_format_value(old, digits)}")
    if expected is not None:
        lines.append(f"right   {_format_value(expected, digits)}")
    suffix = " (not changed)" if actual == old else ""
    lines.append(f"yours   {_format_value(actual, digits)}{suffix}")

    state, column = divmod(pair, history.column_count)
    action = history.actions[column] if history.value_kind == "Q" else None
    episode = int(history.episode[step]) + 1
    return FirstMismatch(
        step + 1, episode, history.states[state], action, old, actual, expected, tuple(lines)
    )


def _iter_calculation_lines(
    history: AgentHistory, difference: ValueDifference, target: TargetRule | None
) -> Iterator[str]:
    """Yield the transition of `difference`, and how its expected value follows from it."""
    step, pair, calculation = int(difference.step), int(difference.pair), difference.calculation
    name = _format_entry(history, pair)
    last_reward_step = calculation.step + calculation.reward_count - 1 if calculation else step
    yield _format_transition(history, last_reward_step, target)
    if calculation and calculation.step != step:
        yield f"{name} was taken at step {calculation.step + 1:,}, and is updated now"
    if calculation and calculation.alpha and target:
        update = _build_update(history, pair, calculation, target)
        yield str(build_target_equation(update))
        yield str(build_td_error_equation(update))
        yield str(build_update_equation(update))
    elif difference.trace:
        trace = format_significant(difference.trace)
        yield f"{name} has the trace {trace}, so should move by α·δ times that"


def _format_value(value: float, digits: int) -> str:
    return f"{value + 0.0:.{digits}g}".replace("-", "−")


def _format_entry(history: AgentHistory, pair: int) -> str:
    """Format `pair` with the trace's labels, as in Q(36, 1)."""
    state, action = divmod(pair, history.column_count)
    if history.value_kind == "V":
        return f"V({history.states[state]})"
    return f"Q({history.states[state]}, {history.actions[action]})"


def _format_transition(history: AgentHistory, step: int, target: TargetRule | None) -> str:
    """Format S, A, R and S′ of `step`, and A′ if `target` uses it."""
    parts = [
        f"S {history.states[history.S[step]]}",
        f"A {history.actions[history.A[step]]}",
        f"R {format_significant(history.R[step])}",
        f"S′ {history.states[history.S2[step]]}",
    ]
    if history.ending[step] != CONTINUING:
        parts.append("(the episode's last step)")
    elif target and target.bootstrap is Bootstrap.NEXT and history.value_kind == "Q":
        parts.append(f"A′ {history.actions[history.A[step + 1]]}")
    return "   ".join(parts)


def _build_update(
    history: AgentHistory, pair: int, calculation: UpdateCalculation, target: TargetRule
) -> Update:
    """Convert `calculation` to the `Update` that the equation builders take."""

    def format_discount(power: int) -> str:
        return {0: "", 1: "γ"}.get(power, f"γ{power}".translate(_SUPERSCRIPTS))

    terms, n = [], calculation.reward_count
    for i, R in enumerate(history.R[calculation.step : calculation.step + n].tolist()):
        symbol = f"R{i + 1}".translate(_SUBSCRIPTS) if n > 1 else "R"
        terms.append(Term("reward", symbol, R, format_discount(i), target.gamma**i))
    if calculation.estimate is not None:
        symbol = "V(S′)" if history.value_kind == "V" else target.bootstrap.value
        weight = target.gamma**n
        terms.append(Term("estimate", symbol, calculation.estimate, format_discount(n), weight))
    total = sum(term.weight * term.value for term in terms)
    delta = total - calculation.old
    state, action = divmod(pair, history.column_count)
    return Update(
        history.value_kind,
        state,
        action if history.value_kind == "Q" else None,
        tuple(terms),
        total,
        calculation.old,
        delta,
        calculation.alpha,
        calculation.old + calculation.alpha * delta * calculation.trace,
        None if calculation.trace == 1 else calculation.trace,
        name=_format_entry(history, pair),
    )
