"""Which defects can `check` name, and how is each one fixed?

`Defect("discount-missing", "Traces fade by λ, not γλ.")` is one occurrence of a cause in `CAUSES`.
The package docstring says which module detects each kind of cause.
"""

from dataclasses import dataclass
from typing import NamedTuple

from tdtui.checker.parsing.agent_history import AgentHistory


class Cause(NamedTuple):
    description: str
    fix: str
    symptoms: tuple[str, ...] = ()  # the findings that it explains


_NO_LEARNING_SYMPTOMS = ("no-reward", "first-action-ties")

CAUSES = {
    "cutoff-as-terminal": Cause(
        "An episode truncated by the step limit is treated as if it had terminated.",
        "Leave out the next state's value only when terminated is true, not when truncated is.",
    ),
    "terminal-bootstrapped": Cause(
        "The target adds the value of a terminal state, which must be 0.",
        "When the episode has ended, make the target just the reward, unless you gave terminal "
        "states their values on purpose, to stand for rewards.",
    ),
    "bootstrapped-from-reset": Cause(
        "An episode's last update adds the value of the next episode's start.",
        "Update before you call reset. If the environment resets itself, take S′ from its final "
        "observation. After a termination, make the target just the reward.",
    ),
    "starts-in-terminal": Cause(
        "Episodes that start in a terminal state give it a value, which the target then adds.",
        "Make reset return the state in which the episode really starts, and never a terminal one. "
        "A change to the target alone would hide this fault.",
    ),
    "n-step-tail-dropped": Cause(
        "When an episode ends, the steps still waiting in the window are never updated.",
        "After the last step, go on updating until the window is empty.",
    ),
    "last-update-skipped": Cause(
        "The last step of an episode is never learned from.",
        "Update the table first, and only then leave the loop.",
    ),
    "last-visit": Cause(
        "Only an episode's last visit to an entry is learned from, where it should be the first.",
        "Going backwards, skip a step if its entry also occurs earlier in the episode.",
    ),
    "traces-not-cleared": Cause(
        "Traces are kept when they should be set to 0.",
        "Clear every trace at the start of each episode, also after one that was truncated. "
        "In Watkins's Q(λ), clear them too when the next action is not a greedy one.",
    ),
    "max-in-target": Cause(
        "The target uses the best next action's value, as Q-learning does.",
        "Use Q(S′,A′) for the action that you take next; in Expected SARSA, Σπ·Q(S′,·).",
    ),
    "next-action-redrawn": Cause(
        "The action in the target is not the action taken next: A′ is drawn twice.",
        "Draw A′ once, before the update, and take that action in the next step.",
    ),
    "discount-missing": Cause(
        "γ is left out.",
        "Multiply what comes later by γ: once for each step that it lies ahead.",
    ),
    "n-step-off-by-one": Cause(
        "An index in the n-step return is off by one.",
        "Sum exactly n rewards, the first undiscounted, then add γⁿ times the value n steps on.",
    ),
    "wrong-expectation": Cause(
        "The target weights the next actions by probabilities that are not the policy's.",
        "Give every action ε/actions, and share the other 1 − ε among the best.",
    ),
    "per-pair-trace-error": Cause(
        "Each traced pair is moved by an error of its own, target − Q(s,a).",
        "Work out δ once, from the pair just taken, and add α·δ·z to every pair.",
    ),
    "wrong-pair-updated": Cause(
        "The update changes another entry of the table than the one it is for.",
        "Update the entry for the state you left and the action you took, then move S and A on.",
        _NO_LEARNING_SYMPTOMS,
    ),
    "state-mutated": Cause(
        "S and S′ are one object, which step changes in place, so the update for S goes to S′.",
        "Return a copy from both reset and step, such as tuple(position) or position.copy().",
        _NO_LEARNING_SYMPTOMS,
    ),
    "integer-table": Cause(
        "The table holds integers, so every update loses its fraction.",
        "Make the table of floats: np.zeros(shape), or np.full(shape, 0.0) with the point.",
        _NO_LEARNING_SYMPTOMS,
    ),
    "never-updates": Cause(
        "The table given to record never changes.",
        "Store the new value in that table, not in a copy, and before you leave the loop. If your "
        "code makes a new table (Q = …), it may be right and only unseen: record with lambda: Q.",
        _NO_LEARNING_SYMPTOMS,
    ),
    "wrong-reward": Cause(
        "The target does not use the reward R that the rule is given.",
        "Add R to the target once, with no factor, offset or other term.",
    ),
    "other-formula": Cause(
        "Your code computes another formula than the textbook's.",
        "Find the marked term in your update, and check its sign, its brackets and its indices.",
    ),
    "other-settings": Cause(
        "The updates fit other settings than you gave.",
        "Change the code or the flags, whichever is not what you meant.",
    ),
    "unknown": Cause(
        "An update is wrong, in a way that has no name here.",
        "Print S, A, R, S′ and the target at this step, and compare them with those above.",
    ),
}


@dataclass(frozen=True)
class UpdateCalculation:
    """The operands of one expected update."""

    step: int  # the step whose pair is updated
    reward_count: int  # in the target
    old: float
    estimate: float | None  # None where the target is only the rewards
    alpha: float
    trace: float


@dataclass(frozen=True)
class ValueDifference:
    """An entry in which the recorded table differs from the expected one."""

    step: int  # the step after which the tables differ
    pair: int
    expected: float | None = None  # None if that depends on a setting that is not known
    calculation: UpdateCalculation | None = None
    trace: float | None = None  # the eligibility trace, if the pair is not the one just visited


@dataclass(frozen=True)
class Defect:
    cause: str
    detail: str = ""
    alternative_causes: tuple[str, ...] = ()  # more general causes that also fit
    comparison_lines: tuple[str, ...] = ()  # the expected formula above the actual one
    formula: str = ""
    first_difference: ValueDifference | None = None  # independent of the settings

    @property
    def description(self) -> str:
        return f"{CAUSES[self.cause].description} {self.detail}".rstrip()

    @property
    def fix(self) -> str:
        return CAUSES[self.cause].fix


def make_spurious_difference(history: AgentHistory, change_index: int) -> ValueDifference:
    """Return the difference for the change at `change_index`, which should not have occurred."""
    return ValueDifference(
        history.change_steps[change_index],
        history.change_pairs[change_index],
        history.old_values[change_index],
    )
