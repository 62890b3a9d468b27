"""What a learner did in one step, in terms that fit every algorithm.

All that shows, searches or checks learning reads this, and never the engine's arrays.
Wherever an `action` is None, the value is a state's: V(S), not Q(S,A).
"""

from dataclasses import dataclass
from typing import Literal

from tdtui.algorithms import Phase
from tdtui.worlds.transitions import FELL, REACHED_GOAL, TERMINAL

# Event bits of a step, in addition to those of the transition table: the step limit was reached,
# the action was exploratory, the user chose the action, and the user chose its outcome too.
TRUNCATED, EXPLORED, DRIVEN, FORCED_OUTCOME = 256, 512, 1024, 2048
FROM_USER_POLICY = 4096  # a rule's own policy selected the action
EVENT_COMBINATION_COUNT = 8192
MAX_RECORDED_ITEMS = 64  # a step's updates, and a return's rewards, that are kept one by one


@dataclass(frozen=True)
class Step:
    """One transition: action A in state S gave reward R and led to S2."""

    S: int
    A: int
    R: float
    S2: int
    events: int
    landing_state: int  # differs from S2 when a cliff sends the agent back
    A2: int | None = None  # the next action, if it is known yet

    @property
    def is_terminated(self) -> bool:
        """Whether S2 is terminal, so that its value is 0."""
        return bool(self.events & TERMINAL)

    @property
    def is_truncated(self) -> bool:
        """Whether the step limit ended the episode. S2 keeps its value."""
        return bool(self.events & TRUNCATED)

    @property
    def is_done(self) -> bool:
        return self.is_terminated or self.is_truncated

    @property
    def is_outcome_forced(self) -> bool:
        """Whether the user chose the outcome, instead of the environment sampling it."""
        return bool(self.events & FORCED_OUTCOME)

    @property
    def has_fallen(self) -> bool:
        return bool(self.events & FELL)

    @property
    def has_reached_goal(self) -> bool:
        return bool(self.events & REACHED_GOAL)


@dataclass(frozen=True)
class ActionSelection:
    """How an action was picked."""

    action: int
    mode: Literal["greedy", "explored", "driven"]
    greedy_actions: tuple[int, ...]  # the actions that the policy prefers
    probabilities: tuple[float, ...]  # of each action, 0 if it is missing
    epsilon: float
    is_carried_over: bool = False  # it is the last step's A′


@dataclass(frozen=True)
class ValueRead:
    """A value that a target was built from."""

    state: int
    action: int | None
    value: float
    weight: float = 1.0  # of its term, such as π(a|S′)


@dataclass(frozen=True)
class Term:
    """One term of a target: `weight` × `value`, written `weight_symbol`·`symbol`."""

    kind: Literal["reward", "bonus", "estimate"]
    symbol: str  # such as R, R₂, √τ or max Q(S′,·)
    value: float
    weight_symbol: str = ""  # such as γ, γ³ or κ
    weight: float = 1.0
    reads: tuple[ValueRead, ...] = ()  # an estimate's values, or the pair that earned a reward


@dataclass(frozen=True)
class ValueChange:
    state: int
    action: int | None
    old: float
    new: float
    weight: float = 1.0  # the share of α·δ that it took: its trace
    delta: float | None = None  # the error behind it, where that is known

    @property
    def column(self) -> int:
        """The column index in `Learner.values`."""
        return self.action or 0


@dataclass(frozen=True)
class Update:
    """One target, and the values that moved toward it."""

    table: str  # Q, V, or Double Q's Q₁ and Q₂
    state: int
    action: int | None
    terms: tuple[Term, ...]  # they add up to the target
    target: float
    old: float
    delta: float
    alpha: float
    new: float
    weight: float | None = None  # its own trace, where δ is shared out by traces
    other_changes: tuple[ValueChange, ...] = ()  # the rest of those that share δ, newest first
    name: str = ""  # how to write the value, if it is not this step's own: Q((2,3),↑)
    is_planning: bool = False  # from a step sampled from the model
    recorded_value: float | None = None  # what a recorded agent wrote, if that is not `new`

    @property
    def bonus(self) -> float:
        """Dyna-Q+'s κ·√τ, or 0 if the target has none."""
        return sum(term.weight * term.value for term in self.terms if term.kind == "bonus")

    @property
    def symbol(self) -> str:
        if self.name:
            return self.name
        return f"{self.table}(S)" if self.action is None else f"{self.table}(S,A)"


@dataclass(frozen=True)
class SourceLine:
    """A line of a user's rule that ran, and its variables afterwards."""

    line_number: int
    variables: tuple[tuple[str, str], ...]
    changes: tuple[ValueChange, ...] = ()
    printed_text: str = ""


@dataclass(frozen=True)
class StepRecord:
    step_number: int  # the learner's own count of steps, this one included
    step: Step
    selection: ActionSelection
    next_selection: ActionSelection | None  # of A′, where that is chosen before the update
    phases: tuple[Phase, ...]  # those of the algorithm's pseudocode that happened, in order
    # Rows as they were before the update. A row has one value for V, or one an action for Q,
    # which is −∞ for a missing action.
    values_at_S: tuple[float, ...]
    values_at_S2: tuple[tuple[str, tuple[float, ...]], ...]  # by table; none if S2 is terminal
    updates: tuple[Update, ...]  # the first few, in the order made
    update_count: int
    changes: tuple[ValueChange, ...]  # each value of `Learner.values` that was written, once
    writes: tuple[ValueChange, ...] = ()  # every write behind those, in order
    is_update_pending: bool = False  # for the driver's A′; any updates are the step before's
    no_update_reason: str = ""  # why there is no update, or none yet
    source_lines: tuple[SourceLine, ...] = ()  # a user's rule, line by line


@dataclass(frozen=True)
class EligiblePairs:
    """The recent pairs that the next error will reach: (state, action, weight), oldest first."""

    kind: Literal["window", "traces", ""] = ""
    pairs: tuple[tuple[int, int | None, float], ...] = ()
