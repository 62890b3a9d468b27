"""How does the agent keep its eligibility traces?

In each step, every pair must change by its trace times one α·δ. If the previous step's pair changes
by 0.63 times as much as the visited one, γλ is 0.63. That is checked first and independently of δ,
which leaves an ordinary one-step update to check.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from tdtui.checker.analysis.defects import ValueDifference
from tdtui.checker.analysis.estimation import estimate_mode, list_roundings, solve_in_groups
from tdtui.checker.analysis.updates import TraceRule, UpdateTable, count_occurrences
from tdtui.checker.declared_settings import DeclaredSettings
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.worlds.transitions import BoolArray

_MAX_PRUNED_TRACE = 0.101  # an agent may discard traces up to this size
_THRESHOLDS = (0.0, 0.05, 0.03, 0.02, 0.005, 0.002, *(10.0**-digits for digits in range(1, 11)))
_VISIT_POWERS = (0.0, 1.0, 0.5, 0.6, 0.7, 0.8)
_SIGNIFICANT_CHANGE_RATIO = 10  # of a change to its rounding tolerance
_EXCERPT_STEPS_BEFORE = 200
_EXCERPT_STEPS_AFTER = 100
_RATE_SAMPLE_SIZE = 300  # the most precise updates, from which γλ is measured
_MIN_GAP_FIT_COUNT = 5  # updates needed to fit both γλ and a per-pair α


class _SimulatedTraces:
    """The traces z, each stored with the step of its last visit and decayed lazily for speed."""

    def __init__(self, rule: TraceRule, history: AgentHistory) -> None:
        self.rule, self.history = rule, history
        self.decay_rate, self.rounding = rule.decay_rate, history.rounding  # read in every step
        self.current_step = 0
        self.last_visits: dict[int, tuple[float, int]] = {}
        self.alpha_factors: dict[int, float] = {}  # by pair
        self.active_pairs: set[int] = set()  # those whose trace may still be too large to drop

    def get_trace(self, pair: int) -> float:
        """Return the trace of `pair`, decayed to the current step, or 0 if it has none."""
        trace, visit_step = self.last_visits.get(pair) or (0.0, self.current_step)
        return trace * self.decay_rate ** (self.current_step - visit_step)

    def get_age(self, pair: int) -> int:
        """Return the number of steps since the last visit to `pair`, or 0 if it has no trace."""
        return self.current_step - self.last_visits[pair][1] if pair in self.last_visits else 0

    def record_visit(self, pair: int, visits: int) -> float:
        """Advance one step, set the trace of `pair` to 1 or add 1 to it, and return that trace."""
        self.current_step += 1
        if self.rule.clears_others:
            column_count = self.history.column_count
            for action in range(column_count):
                self.last_visits.pop(pair - pair % column_count + action, None)
        remaining = self.get_trace(pair) if self.rule.kind == "accumulating" else 0.0
        trace = 1 + remaining if remaining >= self.rule.threshold else 1.0
        self.last_visits[pair] = trace, self.current_step
        self.alpha_factors[pair] = visits**-self.rule.visit_power
        self.active_pairs.add(pair)
        return trace

    def compare_changes(
        self, step: int, pair: int, pair_old: float, change: float, tolerance: float
    ) -> ValueDifference | None:
        """Return a change after `step` that is out of proportion to the `change` of `pair`."""
        pairs, old_values, new_values = self.history.get_changes_after(step)
        entries = list(zip(pairs, old_values, new_values, strict=True))
        if abs(change) > _SIGNIFICANT_CHANGE_RATIO * tolerance:
            # An unchanged pair must have had its trace pruned.
            for other in self.active_pairs.difference(pairs):
                if self.get_trace(other) <= _MAX_PRUNED_TRACE:
                    self.active_pairs.remove(other)
                else:
                    old = self.history.get_values(np.array(other), step).item()
                    entries.append((other, old, old))

        relative, absolute = self.rounding
        visited_weight = self.last_visits[pair][0] * self.alpha_factors[pair]
        for other, old, new in reversed(entries):
            trace = self.get_trace(other)
            ratio = trace * self.alpha_factors.get(other, 0.0) / visited_weight
            expected = old + ratio * change
            if self.rule.per_pair_alpha:
                expected += trace * self.rule.per_pair_alpha * (pair_old - old)
            error = abs(new - expected) - relative * abs(old) - 2 * ratio * tolerance - absolute
            if error > 0 and error > (self.get_age(other) + 2) * relative * abs(new - old):
                return ValueDifference(step, other, expected, trace=trace)
        return None


def apply_trace_rule(updates: UpdateTable, trace_rule: TraceRule) -> UpdateTable:
    """Reduce `updates` to the update of each step's visited pair, under `trace_rule`.

    Stop at the first step in which another pair changes incorrectly, and store that as the
    result's `unexplained_change`.
    """
    traces, unexplained = _TraceReplay(updates).run(trace_rule)
    visited_traces, is_included = np.ones(len(updates)), updates.is_only_in_step
    visited_traces[: len(traces)], is_included[len(traces) :] = traces, False
    visited = replace(updates, change=updates.change / visited_traces, trace=visited_traces)
    return replace(visited[is_included], trace_rule=trace_rule, unexplained_change=unexplained)


class _TraceReplay:
    """Tests trace rules on `updates` from `start_step`, and caches what the rules share."""

    def __init__(self, updates: UpdateTable, start_step: int = 0) -> None:
        self._updates = updates
        is_checked = updates.is_only_in_step & (updates.update_step >= start_step)
        columns = updates.update_step, updates.pair, updates.old, updates.change, updates.tolerance
        self._columns = [column.tolist() for column in (*columns, updates.visits, is_checked)]
        self._resets: dict[tuple[object, ...], list[bool]] = {}

    def run(self, rule: TraceRule) -> tuple[list[float], ValueDifference | None]:
        """Return each visited pair's trace up to the first unexplained change, and that change."""
        key = rule.carry_over, rule.watkins_cut, rule.clears_late, rule.uses_first_argmax
        if key not in self._resets:
            self._resets[key] = _mask_trace_resets(self._updates, rule).tolist()
        z, visited_traces = _SimulatedTraces(rule, self._updates.history), []
        rows = zip(*self._columns, self._resets[key], strict=True)
        for step, pair, old, change, tolerance, visits, is_checked, is_cleared in rows:
            if is_cleared:
                z.last_visits.clear()
            visited_traces.append(z.record_visit(pair, visits))
            if is_checked and (difference := z.compare_changes(step, pair, old, change, tolerance)):
                return visited_traces, difference
        return visited_traces, None


def _mask_trace_resets(updates: UpdateTable, rule: TraceRule) -> BoolArray:
    """Return a mask of the `updates` before which `rule` sets all traces to 0."""
    clears_after = {
        "": ~updates.is_continuing,
        "after truncation": updates.is_terminated,
        "always": np.zeros(len(updates), bool),
    }[rule.carry_over]
    cleared = np.append(True, clears_after[:-1])
    if rule.watkins_cut:
        S, A = np.divmod(updates.pair, updates.history.column_count)
        step = updates.update_step - (rule.watkins_cut == "before the update") + rule.clears_late
        values = updates.history.get_rows(S, step)
        explores = values[np.arange(len(A)), A] < values.max(axis=1)
        explores |= rule.uses_first_argmax & (values.argmax(axis=1) != A)
        cleared |= np.append(False, explores[:-1]) if rule.clears_late else explores
    return cleared


def fit_trace_rule(updates: UpdateTable, declared_settings: DeclaredSettings) -> UpdateTable | None:
    """Return `updates` under the first trace rule that explains every change, or None.

    For speed, each candidate is first tested where the changes begin and where earlier candidates
    failed.
    """
    own_change_count = np.count_nonzero(updates.change[updates.is_only_in_step])
    if own_change_count < len(np.unique(updates.history.change_steps)) / 2:
        return None  # the step's own pair would nearly always be among those that change
    excerpts = [_extract_excerpt(updates, updates.update_step[updates.has_changed.argmax()])]
    for candidate in _iter_candidate_rules(updates, declared_settings):
        if not any(excerpt.run(candidate)[1] for excerpt in excerpts):
            result = apply_trace_rule(updates, candidate)
            if not result.unexplained_change:
                return result
            excerpts.insert(0, _extract_excerpt(updates, result.unexplained_change.step))
    return None


def _extract_excerpt(updates: UpdateTable, step: int) -> _TraceReplay:
    """Return a replay that tests from `step`, and starts early enough to rebuild its traces."""
    start = updates.history.episode_start[max(step - _EXCERPT_STEPS_BEFORE, 0)]
    is_near = (start <= updates.step) & (updates.step < step + _EXCERPT_STEPS_AFTER)
    return _TraceReplay(updates[is_near], step)


def _iter_candidate_rules(
    updates: UpdateTable, declared_settings: DeclaredSettings
) -> Iterator[TraceRule]:
    """Yield trace rules: correct ones before defective ones, and declared variants first."""
    variants = [TraceRule(0.0, clears_others=clears_others) for clears_others in (False, True)]
    variants += [TraceRule(0.0, "accumulating", threshold=threshold) for threshold in _THRESHOLDS]
    variants.sort(key=lambda variant: variant.kind != declared_settings.get("trace"))
    cuts = [("", False), *product(("before the update", "after the update"), (False, True))]
    cuts.sort(key=lambda cut: bool(cut[0]) != (declared_settings.get("algo") == "q-lambda"))
    defects = [("", False), ("always", False), ("after truncation", False), ("", True)]

    declared_rate = declared_settings.get("gamma", np.nan) * declared_settings.get("lambda", np.nan)
    estimates = dict.fromkeys([TraceRule(declared_rate), *_estimate_decay_rates(updates)])
    rules = [rule for rule in estimates if 0 <= rule.decay_rate <= 1]
    combinations = product(defects, rules, cuts, variants)
    for (carry_over, clears_late), rule, (watkins_cut, uses_first_argmax), variant in combinations:
        yield replace(
            rule,
            kind=variant.kind,
            clears_others=variant.clears_others,
            threshold=variant.threshold,
            watkins_cut=watkins_cut,
            uses_first_argmax=uses_first_argmax,
            carry_over=carry_over,
            clears_late=clears_late,
        )


def _estimate_decay_rates(updates: UpdateTable) -> Iterator[TraceRule]:
    """Yield a rule for each γλ that predicts 25% or more of the sampled changes, within 1%.

    It is measured on consecutive pairs that are both new to the episode, so that their traces are
    γλ and 1.
    """
    history = updates.history
    is_new = count_occurrences(updates.episode * len(history.initial_values) + updates.pair) == 1
    rows = np.flatnonzero(
        (is_new & updates.is_continuing)[:-1] & (is_new & updates.has_changed)[1:]
    )
    earlier, current = updates[rows], updates[rows + 1]
    old = history.get_values(earlier.pair, current.update_step)
    earlier_change = history.get_values(earlier.pair, current.update_step + 1) - old
    noise = current.tolerance + history.rounding.relative * np.abs(old)
    sample_size = min(_RATE_SAMPLE_SIZE, int(np.count_nonzero(earlier_change)))
    sample = np.argsort(noise / np.abs(earlier_change), kind="stable")[:sample_size]
    earlier_change, change = earlier_change[sample], current.change[sample]
    gap, visits = (current.old - old)[sample], (current.visits / earlier.visits)[sample]
    tolerance = 4 * noise[sample] + np.abs(earlier_change) / 100

    candidates = []
    for power in _VISIT_POWERS:
        rates = list_roundings(estimate_mode(earlier_change / change / visits**power))
        candidates += [TraceRule(rate, visit_power=power) for (rate,) in rates]
    # With a per-pair error, the change also depends on the difference of the two old values.
    if sample_size >= _MIN_GAP_FIT_COUNT:
        (rate,), (gap_weight,) = solve_in_groups(np.zeros(1, int), [change, gap], earlier_change)
        roundings = list_roundings(rate, gap_weight / rate)
        candidates += [TraceRule(rate, per_pair_alpha=alpha) for rate, alpha in roundings]
    for rule in candidates:
        expected = rule.decay_rate * (change * visits**rule.visit_power + rule.per_pair_alpha * gap)
        if (np.abs(expected - earlier_change) <= tolerance).sum() >= sample_size / 4:
            yield rule
