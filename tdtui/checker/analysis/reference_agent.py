"""Which update is the first that a method does not reproduce?

A reference implementation repeats each step's updates on the recorded table. When 3-step SARSA
ends an episode, it makes three updates in one step, and a truncation has no recorded A′. So each
valid order and A′ is tried. With an `EpisodeEndBehavior`, the same replay tests a known defect.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby, product
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from tdtui.checker.analysis.defects import UpdateCalculation, ValueDifference
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.analysis.method import LearningMethod
from tdtui.checker.analysis.updates import UpdateTable
from tdtui.checker.declared_settings import Bootstrap
from tdtui.checker.parsing.agent_history import CONTINUING, TERMINATED, TRUNCATED
from tdtui.worlds.transitions import BoolArray


class ExpectedUpdate(NamedTuple):
    """One row of an `UpdateTable` as Python scalars, with the parts of its target."""

    update_step: int
    step: int
    reward_count: int
    pair: int
    old: float
    change: float
    trace: float
    tolerance: float
    is_continuing: bool
    next_action: int
    next_state: int
    next_values: list[float]
    is_applied: bool
    partial_return: float
    discount: float
    alpha: float
    alpha_uncertainty: float
    epsilon: float
    epsilon_uncertainty: float


class EpisodeEndBehavior(NamedTuple):
    """What an agent does at the last step of an episode."""

    cause: str = ""
    # The allowed values of `UpdateOrder.uses_bootstrap`.
    bootstrap_options: tuple[bool, ...] = (False, True)
    select_updates: Callable[[UpdateTable], BoolArray] = lambda updates: updates.reward_count > 0
    reads_next_start: bool = False  # in place of the last S′


class UpdateOrder(NamedTuple):
    """The valid implementation choices for several updates in one step."""

    uses_bootstrap: bool
    cached_reads: str  # what is read once, before all updates; "everything" in offline TD
    is_newest_first: bool
    counts_visits_first: bool  # all visits are counted before any update, so a pair keeps one α


def compare_with_method(expected: LearningMethod, algo: str) -> Hypothesis:
    """Return a hypothesis with the first difference from `expected`. The caller adds its cause."""
    return Hypothesis(expected=expected, algo=algo, difference=find_first_difference(expected))


def find_first_difference(method: LearningMethod) -> ValueDifference | None:
    """Return the earliest difference between the recorded table and `method`, if any."""
    endings = np.unique(method.updates.ending)
    differences = [find_difference_at_ending(method, ending) for ending in endings]
    differences.append(method.updates.unexplained_change)
    return min(filter(None, differences), key=lambda difference: difference.step, default=None)


def find_difference_at_ending(
    method: LearningMethod, ending: int, behavior: EpisodeEndBehavior | None = None
) -> ValueDifference | None:
    """Return the first difference from `method` in the steps with `ending`, if any.

    Without `behavior`, any correct behaviour is accepted.
    """
    updates = method.updates
    is_last = np.diff(updates.update_step, append=-1) != 0
    batch = np.cumsum(is_last) - is_last  # the updates that are made in one step
    rows = updates[updates.ending[is_last][batch] == ending]
    if not behavior:
        behavior = _get_correct_behavior(ending, updates.timing.n)
        # Skip the steps whose updates the vectorized check already confirms.
        needs_replay = ~rows.is_isolated | rows.is_truncated | method.find_mismatches(rows)
        rows = rows[np.isin(rows.update_step, rows.update_step[needs_replay])]

    orders = _list_update_orders(method, behavior)
    default_order = orders[0]
    for step_updates in _group_by_step(method, rows, behavior):
        matches = (order for order in orders if not _compare_step(method, step_updates, order))
        if not (matching_order := next(matches, None)):
            return _compare_step(method, step_updates, default_order)
        orders.sort(key=lambda order: order != matching_order)  # try it first in the next step
    return None


def _get_correct_behavior(ending: int, n: float) -> EpisodeEndBehavior:
    if ending in (CONTINUING, TERMINATED):
        return EpisodeEndBehavior(bootstrap_options=(False,))
    if ending == TRUNCATED and n != inf:
        return EpisodeEndBehavior(bootstrap_options=(True,))
    return EpisodeEndBehavior()


def _list_update_orders(method: LearningMethod, behavior: EpisodeEndBehavior) -> list[UpdateOrder]:
    """List the valid implementations of `method` with `behavior`, the textbook's first."""
    timing = method.updates.timing
    is_offline = timing.delay == "at the end" or timing.n == inf
    caching = ("nothing", "the estimate", "everything")[: 2 + is_offline]
    direction = (False, True) if timing.n > 1 else (timing.is_newest_first,)
    counting = (False, True) if method.alpha.depends_on_visits else (False,)
    options = product(behavior.bootstrap_options, caching, direction, counting)
    return [UpdateOrder(*choices) for choices in options]


def _compare_step(
    method: LearningMethod, step_updates: list[ExpectedUpdate], order: UpdateOrder
) -> ValueDifference | None:
    """Return None if some A′ reproduces `step_updates`, or else the difference for the best A′."""
    bootstrap, values = method.target.bootstrap, step_updates[-1].next_values
    is_unconstrained = method.target.is_masked or bootstrap is Bootstrap.ANY
    if not (is_unconstrained or (bootstrap is Bootstrap.NEXT and order.uses_bootstrap)):
        return _replay_step(method, step_updates, order, 0)  # A′ is recorded, or has no effect
    best, *others = sorted(range(len(values)), key=values.__getitem__, reverse=True)
    difference = _replay_step(method, step_updates, order, best)
    if difference and all(_replay_step(method, step_updates, order, A2) for A2 in others):
        return difference
    return None


def _replay_step(
    method: LearningMethod, step_updates: list[ExpectedUpdate], order: UpdateOrder, A2: int
) -> ValueDifference | None:
    """Apply `step_updates` in `order` with next action `A2`, and return any difference."""
    Q = {update.pair: update.old for update in step_updates}
    applied = [update for update in step_updates if update.is_applied]
    alphas = defaultdict(list)  # a pair's α may fall with each update, in whichever order
    for update in reversed(applied):
        alphas[update.pair].append((update.alpha, update.alpha_uncertainty))

    latest, uncertainty = {}, 0.0
    for update in reversed(applied) if order.is_newest_first else applied:
        G, estimate, error = update.partial_return, None, update.tolerance
        if update.is_continuing or order.uses_bootstrap:
            visible_writes = Q if order.cached_reads == "nothing" else {}
            estimate, error = _compute_estimate(method, update, visible_writes, A2)
            G += update.discount * estimate
        pending = alphas[update.pair]
        alpha, alpha_uncertainty = pending[0] if order.counts_visits_first else pending.pop()
        latest[update.pair] = update, Q[update.pair], estimate, alpha
        delta = G - (update.old if order.cached_reads == "everything" else Q[update.pair])
        Q[update.pair] += alpha * delta
        uncertainty += 0 if isnan(delta) else error + alpha_uncertainty * abs(delta)

    for update in step_updates:
        if abs(Q[update.pair] - update.old - update.change) > uncertainty + update.tolerance:
            last, old, estimate, alpha = latest.get(update.pair, (update, update.old, None, 0.0))
            calculation = UpdateCalculation(
                last.step, last.reward_count, old, estimate, alpha, update.trace
            )
            expected = update.old + update.trace * (Q[update.pair] - update.old)
            return ValueDifference(update.update_step, update.pair, expected, calculation)
    return None


def _compute_estimate(
    method: LearningMethod, update: ExpectedUpdate, writes: dict[int, float], A2: int
) -> tuple[float, float]:
    """Return the bootstrap of `update` after `writes` (by pair), and the target's tolerance."""
    target, history = method.target, method.updates.history
    first_pair = update.next_state * len(update.next_values)
    values = [writes.get(pair, value) for pair, value in enumerate(update.next_values, first_pair)]
    was_tried = history.was_tried[update.next_state]
    options = target.compute_estimates(np.array(values), update.epsilon, was_tried)
    is_recorded = update.is_continuing and target.bootstrap is Bootstrap.NEXT
    estimate = options.item(update.next_action if is_recorded else A2)
    tolerance = update.tolerance + history.rounding.relative * abs(estimate)
    if update.epsilon_uncertainty:
        tolerance += update.epsilon_uncertainty * (max(values) - min(values))
    return estimate, tolerance


def _group_by_step(
    method: LearningMethod, updates: UpdateTable, behavior: EpisodeEndBehavior
) -> Iterator[list[ExpectedUpdate]]:
    """Yield the `updates` of each step, as `method` and `behavior` would calculate them."""
    target, next_states = method.target, updates.next_state
    if behavior.reads_next_start:  # which is unknown after the last episode
        updates = updates[updates.episode < updates.history.episode[-1]]
        next_states = updates.history.S[updates.last_reward_step + 1]
    alpha, alpha_uncertainty = method.alpha.estimate_values(updates)
    epsilon, epsilon_uncertainty = target.epsilon.estimate_values(updates)
    columns: dict[str, np.ndarray] = {
        "next_state": next_states,
        "next_values": updates.history.get_rows(next_states, updates.update_step),
        "is_applied": behavior.select_updates(updates),
        "partial_return": target.return_form.sum_rewards(updates, target.gamma),
        "discount": target.compute_discount(updates),
        "alpha": alpha,
        "alpha_uncertainty": alpha_uncertainty,
        "epsilon": epsilon,
        "epsilon_uncertainty": epsilon_uncertainty,
    }
    columns |= {
        name: getattr(updates, name) for name in ExpectedUpdate._fields if name not in columns
    }
    # Converting whole columns is faster than reading each row from the arrays.
    values = (columns[name].tolist() for name in ExpectedUpdate._fields)
    rows = map(ExpectedUpdate._make, zip(*values, strict=True))
    return (list(group) for _, group in groupby(rows, key=lambda update: update.update_step))
