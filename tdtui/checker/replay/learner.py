"""A `Learner` that replays a trace, so that the debugger can step through a recorded agent."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tdtui.algorithms import Algorithm, Phase
from tdtui.checker.diagnose import parse_declared_settings
from tdtui.checker.replay.recording import Recording, TraceOptions, load_recording
from tdtui.checker.replay.settings import make_unknown_algorithm
from tdtui.errors import InputError
from tdtui.learning.learner import UNLIMITED_STEPS, Learner
from tdtui.learning.reference_solution import SolverRequest
from tdtui.learning.skipping import skip_steps
from tdtui.learning.step_record import TRUNCATED, EligiblePairs, Step, StepRecord, Update
from tdtui.settings import MAX_EPISODES, SETTINGS
from tdtui.worlds.mdp import MDP
from tdtui.worlds.tabular import TabularMDP
from tdtui.worlds.transitions import TERMINAL, FloatArray

_MAX_UNSKIPPED_STEPS = 64  # a longer advance skips all but its last steps
_MAX_TRAIL_LENGTH = 16  # steps replayed after a skip, for the trail behind the agent
_MAX_REPLAYED_TAIL = 1_000  # steps, to refill a window or eligibility traces after a skip
_SKIPPED_STEPS_PER_SLICE = 50_000
_TARGET_KEYS = ("algo", "gamma", "n")  # the settings that a TD error depends on
_UPDATE_KEYS = (*_TARGET_KEYS, "alpha", "lambda")


def open_trace(
    path: str | os.PathLike[str],
    world: MDP | None = None,
    actions: Sequence[str] | None = None,
    setting_values: Mapping[str, Sequence[str]] | None = None,
) -> TraceLearner:
    """Read and diagnose the trace at `path`, and return a learner that replays it on `world`.

    `actions` names each recorded action. `setting_values` holds the declared settings, by name.
    Without `world`, the trace header's is used, or else one is estimated from the steps.
    """
    options = TraceOptions(world, actions, parse_declared_settings(setting_values))
    return TraceLearner(load_recording(path, options))


@dataclass
class _SharedRecording:
    """The recording of a learner and of all its copies, which a live trace extends."""

    recording: Recording


class TraceLearner(Learner):
    """A read-only learner whose table holds the recorded values.

    The built-in rule runs alongside only to supply the targets that are displayed. A long advance
    skips it for all but the last steps, unless a trigger needs it.
    """

    def __init__(self, recording: Recording, is_live: bool = False) -> None:
        self._shared, self.is_live = _SharedRecording(recording), is_live
        self.verdict, self.comparison = recording.verdict, recording.comparison
        self.contradiction = self.comparison.contradiction
        self.unknown_keys = recording.unknown_keys
        self._algorithm = recording.settings.algorithm
        if "algo" in self.unknown_keys:
            self._algorithm = make_unknown_algorithm(self._algorithm)
        super().__init__(recording.world, recording.settings)
        np.copyto(self.values, recording.initial_values, where=np.isfinite(self.values))
        if len(recording.steps):
            self.set_state(int(recording.steps["S"][0]))
        # Skipping takes TD errors from the analysis. A live trace must keep up even without them.
        has_td_errors = not np.isnan(recording.steps["td_error"]).all()
        self._can_skip = is_live or has_td_errors or bool(self.no_td_error_reason)
        self._reference_world = self._build_reference_world()

    @property
    def _recording(self) -> Recording:
        return self._shared.recording

    @property
    def total_step_count(self) -> int:
        return len(self._recording.steps)

    @property
    def is_world_estimated(self) -> bool:
        return self._recording.estimate is not None

    def can_extend_to(self, recording: Recording) -> bool:
        """Return whether `recording` differs from the replayed one only by later steps."""
        return recording.world is self._recording.world and recording.verdict is self.verdict

    def extend_to(self, recording: Recording) -> None:
        self._shared.recording = recording

    def _build_reference_world(self) -> MDP | None:
        """Return the part of an estimated world that the solver may use, if there is one."""
        reference = self._recording.reference
        if reference is None or reference.shortage:
            return None
        assert isinstance(self.world, TabularMDP)
        return reference.build_mdp(self.world)

    @property
    def solver_request(self) -> SolverRequest:
        """The request for reference values: on an estimated world, only those with enough data."""
        if self._reference_world is None or (reference := self._recording.reference) is None:
            return super().solver_request
        request = SolverRequest.from_settings(self._reference_world, self.settings, self.epsilon)
        return replace(request, estimated_states=reference.is_reliable.tobytes())

    @property
    def algorithm(self) -> Algorithm:
        return self._algorithm

    @property
    def td_errors(self) -> FloatArray:
        """Return each state's last δ, or NaN if δ depends on an unknown setting."""
        errors = super().td_errors
        return np.full_like(errors, np.nan) if self.no_td_error_reason else errors

    @property
    def eligible_pairs(self) -> EligiblePairs:
        """Return the eligible pairs, or none if their weights depend on an unknown setting."""
        return (
            EligiblePairs()
            if self._describe_unknown(*_TARGET_KEYS, "lambda")
            else super().eligible_pairs
        )

    @property
    def no_td_error_reason(self) -> str:
        """Explain why δ cannot be shown. Empty if it can."""
        unknown = self._describe_unknown(*_TARGET_KEYS)
        return unknown and f"No TD errors: {unknown}"

    @property
    def no_reference_reason(self) -> str:
        """Explain why the solver's values and returns cannot be shown. Empty if they can."""
        if self.contradiction:
            return f"No true values: the trace contradicts the map. In it, {self.contradiction}."
        if self.verdict.has_reward_mismatch:
            return "No true values: the agent learns from a reshaped reward, not the map's."
        if reference := self._recording.reference:
            if any(finding.name == "non-markov" for finding in self.verdict.findings):
                return "No estimated values: the state is not Markov. ! says more."
            if reference.shortage:
                return f"No estimated values: {reference.shortage}."
        keys = ("gamma", "policy", *(["epsilon"] if self.algorithm.is_on_policy else []))
        unknown = self._describe_unknown(*keys)
        return unknown and f"No true values: {unknown}"

    @property
    def has_reference_return(self) -> bool:
        """Return whether a return that the solver computes on the map applies to this agent."""
        is_other_world = self.comparison.has_start_mismatch or self.is_world_estimated
        return not (is_other_world or self._describe_unknown("algo", "epsilon"))

    def require_consistent_world(self) -> None:
        """Raise InputError if the trace contradicts the map."""
        if self.contradiction:
            raise InputError(f"this needs a map that fits the trace, where {self.contradiction}.")

    def require_reproducible(self) -> None:
        """Raise InputError unless a new run can have this agent's world and settings."""
        self.require_consistent_world()
        if self.is_world_estimated:
            raise InputError("a new run needs the agent's world. Open the trace with --world.")
        if unknown := self._describe_unknown(*_UPDATE_KEYS, "epsilon", "policy"):
            raise InputError(f"this agent cannot be run again: {unknown}")

    def _describe_unknown(self, *keys: str) -> str:
        """Name those of `keys` that are unknown, and the options that set them. Empty if none."""
        if not (unknown_keys := [key for key in keys if key in self.unknown_keys]):
            return ""
        if "policy" in unknown_keys:
            return "the policy is unknown, and its actions are not uniformly random."
        names = ", ".join(SETTINGS[key].label for key in unknown_keys)
        return f"unknown {names}. Open the trace with {' '.join(f'--{f}' for f in unknown_keys)}."

    def limit_slice(self, step_count: int) -> int:
        """Ignore the timing behind `step_count`, since a skipped step costs almost nothing."""
        if not self._can_skip:
            return step_count
        return _MAX_UNSKIPPED_STEPS if self.has_triggers else _SKIPPED_STEPS_PER_SLICE

    def advance(self, steps: int = UNLIMITED_STEPS, to_episodes: int = MAX_EPISODES) -> None:
        """Replay recorded steps until a limit, a trigger or the end of the trace is reached."""
        stop = min(self.step_count + steps, self.total_step_count)
        if self._can_skip and steps > _MAX_UNSKIPPED_STEPS and not self.has_triggers:
            self._skip_to(self._find_tail_start(stop, to_episodes))
        while self.step_count < stop and self.episode_count < to_episodes:
            self._replay_step(records_step=steps == 1)
            if self.fired_trigger_indices:
                break

    def _replay_step(self, records_step: bool) -> None:
        steps, index = self._recording.steps, self.step_count
        S, A, S2, A2, events, landing, R, alpha, epsilon, *_ = steps.item(index)
        column_count = self.values.shape[1]
        changes = self._get_changes(index, index + 1).tolist()
        self.learn_from_step(
            Step(S, A, R, S2, events, landing, A2),
            {divmod(pair, column_count): value for pair, value, _ in changes},
            alpha=alpha,
            epsilon=epsilon,
            next_start_state=steps["S"].item((index + 1) % len(steps)),
            records_step=records_step,
        )
        self.record = self.record and self._reconcile_with_verdict(self.record)

    def _get_changes(self, first: int, stop: int) -> NDArray[Any]:
        """Return the changes that the steps from index `first` up to `stop` make."""
        change_stops = self._recording.steps["change_stop"]
        return self._recording.changes[
            change_stops[first - 1] if first else 0 : change_stops[stop - 1]
        ]

    def _find_tail_start(self, stop: int, to_episodes: int) -> int:
        """Return the first step that the rule must see, to be right at `stop` or `to_episodes`."""
        events = self._recording.steps["events"][self.step_count : stop]
        episode_starts = [
            self.step_count,
            *self.step_count + 1 + np.flatnonzero(events & (TERMINAL | TRUNCATED)),
        ]
        if to_episodes - self.episode_count < len(episode_starts):
            return int(episode_starts[max(0, to_episodes - self.episode_count)])
        has_memory = self.settings.uses_setting("n") or self.settings.uses_setting("lambda")
        has_memory |= self.settings.algo == "monte-carlo"
        tail_length = _MAX_REPLAYED_TAIL if has_memory else _MAX_TRAIL_LENGTH
        return int(max(episode_starts[-1], stop - tail_length))

    def _skip_to(self, stop: int) -> None:
        """Apply the recorded steps before index `stop`, without running the rule."""
        first, all_steps = self.step_count, self._recording.steps
        if stop > first:
            steps, changes = all_steps[first:stop], self._get_changes(first, stop)
            skip_steps(self, steps["S"], steps["A"], steps["R"], steps["events"])
            self.values.put(changes["pair"], changes["value"])  # in order, so the last one stays
            super().td_errors.put(steps["S"], steps["td_error"])
            self.set_state(all_steps["S"].item(stop % len(all_steps)))

    def _reconcile_with_verdict(self, record: StepRecord) -> StepRecord:
        """Return `record` without any mismatch or formula that the verdict does not support."""
        relative_tolerance, absolute_tolerance = self._recording.rounding

        def has_mismatch(update: Update) -> bool:
            """Test whether the recorded value of `update` differs from the computed one beyond
            rounding.
            """
            size = abs(update.old) + abs(update.target) + abs(update.new)
            return (
                update.recorded_value is not None
                and abs(update.recorded_value - update.new)
                > relative_tolerance * size + absolute_tolerance
            )

        updates = tuple(
            update if has_mismatch(update) else replace(update, recorded_value=None)
            for update in record.updates
        )
        is_after_defect = record.step_number >= (self.verdict.step or math.inf)
        if self._get_changes(record.step_number - 1, record.step_number)["is_nan"].any():
            reason = "It wrote NaN, which is shown as 0."
        elif not self._recording.steps["is_learning"][record.step_number - 1]:
            reason = "This episode changes no value, as in evaluation."
        elif unknown := self._describe_unknown(*_UPDATE_KEYS):
            reason = f"No formula: {unknown}"
        elif record.step_number > self._recording.checked_step_count and (
            self.verdict.settings.get("alpha") is None or any(map(has_mismatch, updates))
        ):
            reason = "This update has not been checked yet."
        elif self.verdict.settings.get("alpha") is None:
            reason = "The trace does not show how these values were calculated."
        elif any(map(has_mismatch, updates)) and not is_after_defect:
            reason = "This update was made in another way than is shown here. ! says more."
        else:
            return replace(record, updates=updates)
        omitted_phases = {"error", "update"}
        phases: tuple[Phase, ...] = tuple(
            phase for phase in record.phases if phase not in omitted_phases
        )
        if "algo" in self.unknown_keys:
            phases = (*phases, "update")
        if self.no_td_error_reason:
            record = replace(
                record, writes=tuple(replace(write, delta=math.nan) for write in record.writes)
            )
        return replace(record, updates=(), update_count=0, phases=phases, no_update_reason=reason)

    def require_editable(self) -> NoReturn:
        """Raise InputError always, because a recorded run is read-only."""
        raise InputError("a recording cannot be changed. Change your code and record it again.")
