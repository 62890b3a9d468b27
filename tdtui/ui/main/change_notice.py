"""The message that says that a world has changed on its schedule."""

from bisect import bisect_right

from tdtui.learning.learner import Learner
from tdtui.ui.main.messages import Alternatives
from tdtui.ui.session import Session
from tdtui.worlds.description import describe_map_difference
from tdtui.worlds.grid import World


class ChangeNotice:
    """Reports a change at its own step, and for a time after playback or a jump has passed it."""

    def __init__(self, session: Session, display_seconds: float) -> None:
        self._session, self._display_seconds = session, display_seconds
        self._change_counts: list[int] = []  # by lane, at the last poll
        self._wordings: Alternatives = []
        self._tick, self._deadline = 0, 0.0

    def poll(self) -> Alternatives:
        """Return the wordings to show now, if any. Call it on every frame."""
        session, run = self._session, self._session.run
        steps, now = run.world.change_steps, session.clock()
        counts = [bisect_right(steps, lane.step_count) for lane in run.lanes]
        previous_counts, self._change_counts = self._change_counts, counts
        for index, (lane, count) in enumerate(zip(run.lanes, counts, strict=True)):
            previous_count = previous_counts[index] if index < len(previous_counts) else count
            is_at_change = lane.step_count in steps and not run.is_lane_waiting(index)
            if count > previous_count or is_at_change:
                label = f" for {session.labels[index]}" if len(counts) > 1 else ""
                self._wordings = _describe_change(lane, steps[count - 1], label)
                self._tick, self._deadline = run.tick, now + self._display_seconds
        is_recent = session.playback.is_playing and run.tick > self._tick and now < self._deadline
        if not (any(counts) and (is_recent or run.tick == self._tick)):
            self._wordings = []
        return self._wordings


def _describe_change(lane: Learner, step: int, label: str) -> Alternatives:
    """Describe the change after `step` steps of `lane`. `label` names the lane in a race."""
    before, after = map(lane.base_world.get_stage, (step - 1, step))
    assert isinstance(before, World) and isinstance(after, World)  # only a grid has a schedule
    sentence = f"The world changed{label} after step {step:,}"
    record, suffix = lane.record, ""
    if lane.step_count == step and record and not record.step.is_done:
        suffix = "" if lane.state == record.step.S2 else " The agent had to return to a start."
    return [
        f"{sentence}: {describe_map_difference(before, after)}.{suffix}",
        f"{sentence}.{suffix}",
    ]
