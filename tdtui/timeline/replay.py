"""Replay of an edit log: to rebuild a saved run's history, or to rerun it with another rule."""

from collections.abc import Sequence
from dataclasses import replace

from tdtui.algorithms import VERSIONS, Algorithm
from tdtui.errors import InputError
from tdtui.formatting import format_count
from tdtui.learning.user_rules.supervisor import NO_OP_EPISODE_THRESHOLD
from tdtui.learning.user_rules.user_rule import describe_nondeterminism, get_user_rule
from tdtui.settings import Settings, find_setting
from tdtui.timeline.edits import Change, ClearMemory, LoggedEdit
from tdtui.timeline.jobs import Job, scale_progress
from tdtui.timeline.run import Run
from tdtui.timeline.saved_history import SavedHistory, SavedSnapshot
from tdtui.timeline.user_rule_metadata import describe_missing_rule, is_rule_missing
lazy from tdtui.timeline.snapshot import MAX_EXACT_EPISODES, are_snapshots_equal


def differs(run: Run) -> bool:
    """Return whether a replay with the current rules did not match `run`'s saved values."""
    return (
        run.saved_history is not None and run.saved_history.mismatched_algorithms == run.algorithms
    )


def rebuild(run: Run) -> Job[None]:
    """Rebuild the history of the opened `run` in place. The run remains usable meanwhile.

    The job can be cancelled and restarted, for example after a missing rule is loaded.
    """
    if run.saved_history is None or differs(run):
        return
    if missing := [algorithm for algorithm in run.algorithms if is_rule_missing(algorithm)]:
        run.notice = describe_missing_rule(missing[0])
        return
    if reason := describe_nondeterminism(run.algorithms):
        run.notice = f"This run starts from its saved values, because {reason}"
        return
    run.notice = None
    opened_tick, frontier = run.earliest_tick, max(1, run.frontier_tick)
    has_future = run.frontier_tick > opened_tick and not run.has_advanced
    past_fraction = opened_tick / frontier if has_future else 1.0

    def compute_progress(tick: int) -> float:
        """Return the job's progress once the history extends back to `tick`."""
        return past_fraction * (1 - tick / max(1, opened_tick))

    while (saved_history := run.saved_history) and not differs(run):
        previous_snapshot = (
            saved_history.resumed[-2] if len(saved_history.resumed) > 1 else saved_history.start
        )
        start_tick = previous_snapshot.race.tick if previous_snapshot else 0
        yield from scale_progress(
            _rebuild_segment(previous_snapshot, saved_history, run),
            compute_progress(run.earliest_tick),
            compute_progress(start_tick),
        )
    if has_future and not run.history.is_edited:
        yield from scale_progress(_replay_future(run, opened_tick), past_fraction, 1)


def _rebuild_segment(
    previous_snapshot: SavedSnapshot | None, saved_history: SavedHistory, run: Run
) -> Job[None]:
    """Replay from `previous_snapshot` (None is tick 0) to `run`'s start, and prepend that."""
    saved = saved_history.resumed[-1]
    if previous_snapshot is None:
        earlier = Run.of(run.initial_world, run.initial_variants)
    else:
        earlier = Run(previous_snapshot.race.copy().lanes, previous_snapshot.race.tick)
    first_edit = previous_snapshot.edit_count if previous_snapshot else 0
    yield from _replay_edits(earlier, saved_history.edits[first_edit:], saved.race.tick)
    if run.saved_history is not saved_history:  # a concurrent job has already rebuilt it
        return
    if not are_snapshots_equal(earlier.history.present, saved.race):
        run.saved_history, run.notice = (
            replace(saved_history, mismatched_algorithms=run.algorithms),
            _format_mismatch_notice(saved),
        )
        return
    if run.has_advanced and not saved.has_memory:
        # The later steps were taken without the memory, so a replay of them must drop it too.
        earlier.apply(ClearMemory())
    run.prepend(earlier)
    run.saved_history = None
    if len(saved_history.resumed) > 1:
        run.saved_history = SavedHistory(
            saved_history.start, saved_history.resumed[:-1], saved_history.edits[:first_edit]
        )


def _replay_future(run: Run, opened_tick: int) -> Job[None]:
    """Replay `run` from `opened_tick` to its furthest tick, so that seeking there is fast.

    Set `run.notice` if the replay does not end where the file says.
    """
    history = run.history
    saved = history.frontier_tick, history.frontier_episode_count
    end = yield from history.restart_on_edit(
        lambda: history.replay_to_tick(min(saved[0], history.frontier_tick))
    )
    if history.is_edited or (end.tick, end.episode_count) == saved:
        return
    if end.tick < saved[0]:  # the values diverged
        history.frontier_tick, history.frontier_episode_count = end.tick, end.episode_count
    run.notice = run.notice or (
        f"The replay matches this file up to step {opened_tick:,}, "
        "but the steps after that differ from those that were saved."
    )


def _format_mismatch_notice(saved: SavedSnapshot) -> str:
    """Return the message for a replay that did not reproduce the snapshot `saved`."""
    notice = "Replaying this run no longer gives its saved values, so it starts from those."
    if max(lane.episode_count for lane in saved.race.lanes) > MAX_EXACT_EPISODES:
        notice += f" Before the last {MAX_EXACT_EPISODES // 2:,} episodes, its curves are averages."
    return notice


def replay_with_rule_version(run: Run, rule: Algorithm) -> Job[Run]:
    """Replay `run` up to the same episode, with `rule` in place of its other versions."""

    def replace_rule(logged: LoggedEdit) -> LoggedEdit:
        """Return `logged`, changed to select `rule` if it selects another version of it."""
        edit = logged.edit
        if not isinstance(edit, Change) or edit.key != "algo":
            return logged
        used = VERSIONS[str(find_setting("algo").parse(edit.value))]
        return (
            replace(logged, edit=replace(edit, value=rule.name))
            if is_other_version(used, rule)
            else logged
        )

    variants = [variant.replace_rule_version(rule) for variant in run.initial_variants]
    edits = [replace_rule(logged) for logged in run.all_edits]
    previous = {
        index: lane.copy()
        for index, lane in enumerate(run.lanes)
        if lane.episode_count and lane.algorithm.is_version_of(rule)
    }
    for lane in previous.values():  # undo may restore the old run, which would overwrite the totals
        lane.totals = lane.totals.copy()
    # A rule that updates nothing could take very long, so probe for that warning first.
    probe_episode_count = min(run.episode_count, NO_OP_EPISODE_THRESHOLD)
    replayed = yield from scale_progress(
        replay(run, variants, probe_episode_count or None, edits), 0, 0
    )
    user_rule = get_user_rule(rule)
    if run.episode_count > replayed.episode_count and not (
        user_rule and "idle" in user_rule.warnings
    ):
        yield from replayed.seek_episode(run.episode_count)
    if previous:
        replayed.previous_lanes, replayed.comparison_tick = previous, replayed.tick
    return replayed


def is_other_version(used: Algorithm, rule: Algorithm) -> bool:
    """Return whether `used` is a different version of `rule`."""
    return used.is_version_of(rule) and used.name != rule.name and used.rule is not rule.rule


def replay(
    run: Run,
    variants: Sequence[Settings] | None = None,
    target_episode_count: int | None = None,
    edits: Sequence[LoggedEdit] | None = None,
) -> Job[Run]:
    """Return a new run from tick 0, with each of `edits` applied at its original tick.

    `variants` and `edits` default to those of `run`. The result is at `run`'s tick, or at
    `target_episode_count` if that is set. Later edits remain in its log.
    """
    replayed = Run.of(run.initial_world, variants or run.initial_variants)
    replayed.breakpoints = list(run.breakpoints)
    edits = [
        logged for logged in edits or run.all_edits if not isinstance(logged.edit, ClearMemory)
    ]
    tick = run.tick
    last_edit_tick = edits[-1].tick if edits else 0
    edit_fraction = last_edit_tick / max(1, last_edit_tick, tick)
    rejected_count = yield from scale_progress(
        _replay_edits(replayed, edits, last_edit_tick), 0, edit_fraction
    )
    seek_job = (
        replayed.seek(tick)
        if target_episode_count is None
        else replayed.seek_episode(target_episode_count)
    )
    is_ahead = (
        tick > replayed.tick
        if target_episode_count is None
        else target_episode_count > replayed.episode_count
    )
    has_rule_error = any(lane.rule_error for lane in replayed.lanes)
    if is_ahead or not (replayed.history.nondeterminism_reason or has_rule_error):
        yield from scale_progress(seek_job, edit_fraction, 1)
    if rejected_count:
        replayed.notice = (
            f"The replay leaves out {format_count(rejected_count, 'edit')} that it could not make."
        )
    if not run.has_manual_edits:
        replayed.mark_saved()
    return replayed


def _replay_edits(run: Run, edits: Sequence[LoggedEdit], end_tick: int) -> Job[int]:
    """Apply each of `edits` at its tick, then seek to `end_tick`. Return the number rejected."""
    start, tick_count, rejected_count = run.tick, max(1, end_tick - run.tick), 0

    def seek_tick(tick: int) -> Job[None]:
        return scale_progress(
            run.seek(tick), (run.tick - start) / tick_count, (tick - start) / tick_count
        )

    for index, logged in enumerate(edits):
        yield from seek_tick(logged.issued_tick)
        if run.tick != logged.issued_tick:  # it can go no further
            return rejected_count + len(edits) - index
        try:
            run.apply(logged.edit)
        except InputError:
            rejected_count += 1
        yield (run.tick - start) / tick_count
    yield from seek_tick(end_tick)
    return rejected_count
