"""The link to TD: every target that a one-step update could have sampled, and their mean."""

import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from tdtui.algorithms import Algorithm
from tdtui.learning.learner import Learner
from tdtui.learning.step_record import StepRecord
from tdtui.planning.backup import list_outcomes
from tdtui.worlds.transitions import FloatArray, TransitionTable

# How a target reads the values at S′: one drawn from π, their mean under π, their maximum, or V.
type Bootstrap = Literal["sample", "mean", "max", "state"]

_BOOTSTRAP_BY_FORMULA: dict[str, Bootstrap] = {
    "Q(S′,A′)": "sample",
    "Σπ·Q(S′,·)": "mean",
    "max Q(S′,·)": "max",
    "V(S′)": "state",
}


class Branch(NamedTuple):
    """One way in which a step can go, and the target that it gives."""

    probability: float
    target: float
    action: int
    reward: float
    next_state: int
    next_action: int | None = None  # only if the target depends on it


class ExpectedBackup(NamedTuple):
    sampled: Branch
    others: list[Branch]  # the most probable first

    @property
    def value(self) -> float:
        return sum(branch.probability * branch.target for branch in (self.sampled, *self.others))


def find_bootstrap(algorithm: Algorithm) -> Bootstrap | None:
    """Return how `algorithm` bootstraps, or None unless its target is a known one-step backup."""
    if algorithm.is_user_defined or "window" in algorithm.memory_kinds:
        return None
    return _BOOTSTRAP_BY_FORMULA.get(algorithm.next_value_formula)


def iterate_branches(
    table: TransitionTable,
    values: FloatArray,
    policy: Callable[[int], FloatArray],
    gamma: float,
    pair: tuple[int, int],
    bootstrap: Bootstrap,
) -> Iterator[Branch]:
    """Yield the branches of `pair`. `policy` maps a state to its action probabilities."""
    S, A = pair
    for p, S2, R, is_terminal in list_outcomes(table, S, A):
        if is_terminal or bootstrap == "state":
            yield Branch(p, R if is_terminal else R + gamma * values.item(S2, 0), A, R, S2)
            continue
        actions = table.is_available[S2].nonzero()[0].tolist()
        next_Q = values[S2, actions]
        if bootstrap == "max":
            yield Branch(p, R + gamma * float(next_Q.max()), A, R, S2)
        elif bootstrap == "mean":
            yield Branch(p, R + gamma * float(policy(S2)[actions] @ next_Q), A, R, S2)
        else:
            for A2, pi in zip(actions, policy(S2)[actions].tolist(), strict=True):
                if pi:
                    yield Branch(p * pi, R + gamma * values.item(S2, A2), A, R, S2, A2)


def list_lane_branches(lane: Learner, S: int, A: int, bootstrap: Bootstrap) -> list[Branch]:
    """List the branches of the target of `lane` for (`S`, `A`). For V, the action is random too."""
    policy, gamma = lane.compute_action_probabilities, lane.settings.gamma
    weights = dict(enumerate(policy(S).tolist())) if bootstrap == "state" else {A: 1.0}
    return [
        branch._replace(probability=weight * branch.probability)
        for action, weight in weights.items()
        if weight
        for branch in iterate_branches(
            lane.world.table, lane.values, policy, gamma, (S, action), bootstrap
        )
    ]


def find_expected_backup(before: Learner, record: StepRecord) -> ExpectedBackup | None:
    """Return the backup that the step in `record` sampled, on the values of `before`.

    Return None where there is no such backup, or where the step is not a sample of it.
    """
    bootstrap, step = find_bootstrap(before.algorithm), record.step
    # A subclass replays a trace, whose model and policy are inferred at best.
    if bootstrap is None or type(before) is not Learner or record.is_update_pending:
        return None
    if not record.updates or record.updates[0].is_planning:
        return None
    draw = {"sample": record.next_selection, "state": record.selection}.get(bootstrap)
    if draw and (draw.mode == "driven" or before.settings.leader):  # not drawn from its own π
        return None
    branches = list_lane_branches(before, step.S, step.A, bootstrap)
    for index, branch in enumerate(branches):
        if (
            (branch.action, branch.reward, branch.next_state) == (step.A, step.R, step.S2)
            and branch.next_action in (None, step.A2)
            and math.isclose(branch.target, record.updates[0].target, abs_tol=1e-12)
        ):
            others = branches[:index] + branches[index + 1 :]
            return ExpectedBackup(branch, sorted(others, key=lambda other: -other.probability))
    return None
