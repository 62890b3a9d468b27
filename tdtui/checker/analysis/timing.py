"""When is each update applied? This is inferred from which entries change, ignoring their values.

If each change is to the pair of 2 steps earlier, the candidates are a 3-step window, and a 2-step
window that is applied a step late. If no timing fits, see misplaced_updates.py.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tdtui.checker.analysis.eligibility_traces import fit_trace_rule
from tdtui.checker.analysis.updates import UpdateTable, UpdateTiming, build_expected_updates
from tdtui.checker.declared_settings import (
    SUPPORTED_ALGORITHMS,
    DeclaredSettings,
    get_expected_window,
)
from tdtui.checker.parsing.agent_history import CONTINUING, AgentHistory
from tdtui.worlds.transitions import IntArray

_SAMPLE_SIZE = 1000  # changes from which the timing is inferred
_MAX_SEARCHED_LAG = 64  # steps between a visit and its update
_MAX_TIMING_COUNT = 6
_MIN_IDLE_EPISODE_COUNT = 3  # episodes with no change, to compare their lengths with n


def find_mid_episode_changes(history: AgentHistory) -> IntArray:
    """Return the indices of the updates that follow a step that did not end its episode."""
    return np.flatnonzero((history.ending[history.change_steps] == CONTINUING) & history.is_update)


def iter_candidate_updates(
    history: AgentHistory, declared_settings: DeclaredSettings
) -> Iterator[UpdateTable]:
    """Yield the updates of each window, delay or trace rule that covers every changed entry."""
    n = get_expected_window(declared_settings)
    changes = find_mid_episode_changes(history)[:_SAMPLE_SIZE]
    timings = _list_online_timings(history, changes, n) if len(changes) else _list_end_timings(n)
    for timing in timings:
        updates = build_expected_updates(_include_short_episodes(history, timing.n), timing)
        if not updates.unexplained_change:
            yield updates
    if not np.diff(history.change_steps).all():  # several entries change in a step
        for timing in (UpdateTiming(), UpdateTiming(1, "a step late")):
            if traced := fit_trace_rule(build_expected_updates(history, timing), declared_settings):
                yield traced


def _list_end_timings(n: float | None) -> list[UpdateTiming]:
    """List the timings for a table that changes only at episode ends. `n` is as declared."""
    timings = [
        UpdateTiming(n or 1),
        UpdateTiming(np.inf),
        UpdateTiming(np.inf, visit_filter="first"),
        UpdateTiming(),
    ]
    if n != np.inf:
        timings.append(UpdateTiming(n or 1, "at the end"))
        timings.append(UpdateTiming(n or 1, "at the end", is_newest_first=True))
    timings.append(UpdateTiming(np.inf, visit_filter="last"))
    return list(dict.fromkeys(timings))


def _list_online_timings(
    history: AgentHistory, changes: IntArray, n: float | None
) -> list[UpdateTiming]:
    """List the timings that agree with the mid-episode `changes`, with the declared `n` first."""
    steps, pairs = history.change_steps[changes], history.change_pairs[changes]
    min_lag = int((steps - history.episode_start[steps]).min())
    timings = []
    for lag in sorted({*range(min(min_lag, _MAX_SEARCHED_LAG) + 2), min_lag}):
        if lag <= steps[0] and (history.step_pairs[steps - lag] == pairs).all():
            timings.append(UpdateTiming(lag + 1))
            if lag:
                timings.append(UpdateTiming(lag, "a step late"))
                timings.append(UpdateTiming(lag, "always a step late"))
    return sorted(timings, key=lambda timing: timing.n != n)[:_MAX_TIMING_COUNT]


def _include_short_episodes(history: AgentHistory, n: float) -> AgentHistory:
    """Return `history` with every episode marked as learning, if those that change no value are
    exactly the ones shorter than `n` steps. Otherwise return it unchanged.

    Such an episode normally counts as evaluation, but greedy episodes would probably have equal
    lengths.
    """
    lengths = np.diff(history.episode_offsets)
    idle_lengths = lengths[~history.is_learning[history.episode_offsets[:-1]]]
    changed_episodes = history.episode[history.change_steps]
    are_short = (
        len(idle_lengths) >= _MIN_IDLE_EPISODE_COUNT
        and idle_lengths.min() < idle_lengths.max() < n <= lengths[changed_episodes].min()
    )
    return replace(history, may_evaluate=False) if are_short else history


def describe_unusual_changes(history: AgentHistory, declared_settings: DeclaredSettings) -> str:
    """Explain why no supported timing matches the entries that change in `history`."""
    counts = np.bincount(history.change_steps[history.is_update], minlength=1)
    step = int((counts > 1).argmax())
    if counts.max() == 1:
        return (
            "One entry changes in a step, but not always the one just taken or one a fixed number "
            "of steps before it. That happens with replayed experience, a state or an action that "
            "is changed after step is called, or a step whose result is not used."
        )
    if SUPPORTED_ALGORITHMS[declared_settings.get("algo", "sarsa")].memory == "traces":
        return (
            "The pairs do not move by their traces' shares of one α·δ, for any way of keeping "
            "traces that check knows. Look at which trace is set, when traces fade and when they "
            "are cleared. It may be right if each pair has an α of its own."
        )
    return (
        "Several pairs change in a step, as in Dyna-Q or with replayed experience: "
        f"{counts[step]:,} at step {step + 1:,}, and up to {counts.max():,}. They do not change as "
        "with eligibility traces or an n-step window, which check could follow."
    )
