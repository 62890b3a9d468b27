"""Do the updates consistently change the wrong entry of the table?

If every change is to Q(S′,A), the cause is wrong-pair-updated, or state-mutated if the recorder
also saw `step` change the state in place.
"""

import numpy as np

from tdtui.checker.analysis.defects import Defect, make_spurious_difference
from tdtui.checker.analysis.timing import find_mid_episode_changes
from tdtui.checker.analysis.updates import count_occurrences
from tdtui.checker.parsing.agent_history import AgentHistory, find_first_indices
from tdtui.worlds.transitions import BoolArray, IntArray

_MIN_MISPLACED_COUNT = 3  # changes to a wrong entry, to report a defect
_MUTATION_HINT = " That also happens if step changes a state array in place: then return a copy."


def find_state_mutation(history: AgentHistory) -> Defect | None:
    """Detect a state that the recorder saw change in place, and updates that go to S′ for it."""
    if history.trace.mutation_step is None:
        return None
    changes = np.flatnonzero(np.abs(history.new_values - history.old_values) > 0)
    changes = changes[_mask_premature_changes(history, changes)]
    steps, pairs = history.change_steps[changes], history.change_pairs[changes]
    # A window holds the newest state, and an eligibility trace stays on an earlier (S′, A).
    is_newest = pairs // history.column_count == history.S2[steps]
    shifted_pairs = history.step_pairs + (history.S2 - history.S) * history.column_count
    is_traced = find_first_indices(shifted_pairs, len(history.initial_values))[pairs] <= steps
    if not len(changes) or not (is_newest | is_traced).all():
        return None
    return Defect(
        "state-mutated",
        f"The recorder first saw that at step {history.trace.mutation_step + 1:,}.",
        ("wrong-pair-updated",),
        first_difference=make_spurious_difference(history, changes[0]),
    )


def _mask_premature_changes(history: AgentHistory, changes: IntArray) -> BoolArray:
    """Return a mask of the `changes` that are an entry's first, and precede any visit to it."""
    pairs = history.change_pairs[changes]
    first_visits = find_first_indices(history.step_pairs, len(history.initial_values))
    is_early: BoolArray = first_visits[pairs] > history.change_steps[changes]
    is_first: BoolArray = count_occurrences(pairs) == 1
    return is_early & is_first


def find_misplaced_update(history: AgentHistory, n: float | None) -> Defect | None:
    """Detect updates that consistently write to the wrong entry. `n` is the declared window."""
    changes = find_mid_episode_changes(history)
    if not len(changes):  # only the goal is rewarded, and no value has propagated from it
        changes = np.flatnonzero(history.is_update)
    steps, pairs = history.change_steps[changes], history.change_pairs[changes]
    start, is_single = history.episode_start[steps], np.diff(steps).all()
    lag = int((steps - start).min())
    has_window = 1 < lag + 1 == n and len(steps) >= 10 and len(history.episode_offsets) > 5
    expected_pairs = history.step_pairs[steps - lag * has_window]

    column_count = history.column_count
    state, action = np.divmod(pairs, column_count)
    S, S2 = history.S[steps], history.S2[steps]
    A, A2 = history.step_pairs.take([steps, steps + 1], mode="clip") % column_count
    whole_row = _are_changed_together(history, changes, column_count)
    whole_column = _are_changed_together(history, changes, len(history.states))
    is_expected_state = state == expected_pairs // column_count
    locations = {
        "the newest pair in the window, not the oldest": (state == S) & (action == A),
        "every action of S: A is left out": (state == S) & whole_row,
        "every state, because they all share one row, as [row] * n and dict.fromkeys(states, row) "
        "make them. Give each its own": (action == A) & whole_column,
        "Q(S′,A′)" if history.value_kind == "Q" else "V(S′)": (state == S2) & (action == A2),
        "Q(S′,A)": (state == S2) & (action == A),
        "Q(S,A′)": (state == S) & (action == A2),
        "the episode's first state": (state == history.S[start]) & (action == A),
        "the right state but another action, as when the action that is stored is drawn apart "
        "from the one that is taken": is_expected_state & has_window & is_single,
    }
    # With traces an entry goes on changing, so only its first change, made before it was ever
    # taken, shows where the trace was set.
    is_evidence = _mask_premature_changes(history, changes) | is_single | whole_row | whole_column
    wrong_changes = changes[is_evidence & (pairs != expected_pairs)]
    location = next((text for text, mask in locations.items() if mask[is_evidence].all()), None)
    if not location or len(wrong_changes) < _MIN_MISPLACED_COUNT:
        return None
    detail = f"It goes to {location}."
    if location in ("Q(S′,A)", "V(S′)") and isinstance(history.states[S[0]], tuple):
        detail += _MUTATION_HINT  # which an older recorder does not detect
    difference = make_spurious_difference(history, wrong_changes[0])
    return Defect("wrong-pair-updated", detail, first_difference=difference)


def _are_changed_together(history: AgentHistory, changes: IntArray, size: int) -> bool:
    """Return whether `changes` always write one value to `size` entries in one step."""
    if size == 1 or len(changes) % size:
        return False
    groups = changes.reshape(-1, size)
    return not any(
        np.ptp(column[groups], axis=1).any()
        for column in (history.change_steps, history.new_values)
    )
