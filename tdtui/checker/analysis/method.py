"""What is a complete learning method, and which algorithm and settings does it amount to?

One-step updates, a max target with γ 0.9 and a constant α of 0.1 are the `algo` q-learning.
`to_expected` converts such a fitted method to the correct one for the declared settings.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tdtui.checker.analysis.decay import (
    DecayFit,
    build_declared_schedule,
    fit_decay,
    select_expected_schedule,
)
from tdtui.checker.analysis.eligibility_traces import apply_trace_rule
from tdtui.checker.analysis.schedule import Schedule, compute_implied_alpha
from tdtui.checker.analysis.targets import TargetRule
from tdtui.checker.analysis.updates import (
    TraceRule,
    UpdateTable,
    UpdateTiming,
    build_expected_updates,
)
from tdtui.checker.declared_settings import (
    SUPPORTED_ALGORITHMS,
    AlgorithmStructure,
    Bootstrap,
    DeclaredSettings,
    get_expected_window,
)
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.worlds.transitions import BoolArray


@dataclass(frozen=True)
class LearningMethod:
    """An update rule: the expected `updates`, their TD `target` and the schedule of `alpha`."""

    updates: UpdateTable
    target: TargetRule
    alpha: Schedule

    def find_mismatches(self, updates: UpdateTable) -> BoolArray:
        """Return a mask of the `updates` that this method does not reproduce."""
        errors = self.target.compute_td_errors(updates)
        tolerance = self.target.compute_tolerance(updates)
        low, high = compute_implied_alpha(updates.change, errors, tolerance)
        lower, upper = self.alpha.get_bounds(updates)
        return np.asarray(((low > upper[:, None]) | (high < lower[:, None])).all(axis=1))

    @property
    def structure(self) -> AlgorithmStructure:
        """The table kind (Q or V), use of a window or traces, and bootstrap of this method."""
        updates, bootstrap = self.updates, self.target.bootstrap
        bootstrap = Bootstrap.NEXT if bootstrap is Bootstrap.ANY else bootstrap
        if updates.trace_rule:
            return AlgorithmStructure(updates.history.value_kind, "traces", bootstrap)
        if updates.timing.n > 1:
            return AlgorithmStructure(updates.history.value_kind, "window", bootstrap)
        return AlgorithmStructure(updates.history.value_kind, "", bootstrap)

    @property
    def algo(self) -> str | None:
        """The name of the supported algorithm with this structure, or None."""
        if self.structure.value_kind == "V" and self.updates.timing.n == math.inf:
            return "monte-carlo"
        names = (name for name, other in SUPPORTED_ALGORITHMS.items() if other == self.structure)
        return next(names, None)

    @cached_property
    def gamma(self) -> float | None:
        """The target's γ, or None if the updates do not depend on it."""
        other = replace(self.target, gamma=(self.target.gamma + 0.5) % 1)
        is_determined = replace(self, target=other).find_mismatches(self.updates.independent).any()
        return self.target.gamma if is_determined else None

    def fit_setting_decay(self, key: str, declared_settings: DeclaredSettings) -> DecayFit:
        """Describe the schedule of `key`, alpha or epsilon, as an initial value and a decay."""
        schedule = self.alpha if key == "alpha" else self.target.epsilon
        return fit_decay(schedule, self.updates, key, declared_settings)

    def to_settings(self, algo: str, declared_settings: DeclaredSettings) -> dict[str, Any]:
        """Return the settings of `algo` by key. A value is None if neither fitted nor declared."""
        n, memory = self.updates.timing.n, SUPPORTED_ALGORITHMS[algo].memory
        gamma = declared_settings.get("gamma") if self.gamma is None else self.gamma
        alpha = self.fit_setting_decay("alpha", declared_settings).to_settings("alpha")
        settings = {"algo": algo, **alpha, "gamma": gamma}
        if self.target.bootstrap is Bootstrap.EXPECTED:
            settings |= self.fit_setting_decay("epsilon", declared_settings).to_settings("epsilon")
        if memory == "window" and algo != "monte-carlo":
            settings["n"] = n if n == math.inf else int(n)
        if memory == "traces":
            no_traces = TraceRule(0.0, declared_settings.get("trace", "replacing"))
            rule = self.updates.trace_rule or no_traces
            settings["lambda"] = round(rule.decay_rate / gamma, 10) if gamma else None
            settings["trace"] = rule.kind
        return settings

    def to_expected(self, algo: str, declared_settings: DeclaredSettings) -> LearningMethod:
        """Return a correct `algo` with `declared_settings`, and this method's other settings."""
        bootstrap = SUPPORTED_ALGORITHMS[algo].bootstrap
        gamma = declared_settings.get("gamma", self.target.gamma)
        if self.target.bootstrap is Bootstrap.EXPECTED:
            epsilon = select_expected_schedule(
                self.target.epsilon, self.updates, "epsilon", declared_settings
            )
        else:
            epsilon = build_declared_schedule(self.updates.history, "epsilon", declared_settings)
        is_masked = self.target.is_masked and bootstrap is Bootstrap.MAX
        return LearningMethod(
            _correct_updates(self.updates, {**declared_settings, "algo": algo, "gamma": gamma}),
            TargetRule(bootstrap, gamma, epsilon, is_masked=is_masked),
            select_expected_schedule(self.alpha, self.updates, "alpha", declared_settings),
        )


def _correct_updates(actual: UpdateTable, settings: DeclaredSettings) -> UpdateTable:
    """Return the updates that `settings` require, in the same valid variant as `actual`."""
    trace_rule = _correct_trace_rule(actual.trace_rule, settings)
    if trace_rule and trace_rule == actual.trace_rule:
        return actual
    n = get_expected_window(settings) or actual.timing.n
    timing = actual.timing if n == actual.timing.n else UpdateTiming(n)
    if timing.visit_filter == "last":
        timing = replace(timing, visit_filter="first")
    updates = replace(build_expected_updates(actual.history, timing), rewards=actual.rewards)
    return apply_trace_rule(updates, trace_rule) if trace_rule else updates


def _correct_trace_rule(actual: TraceRule | None, settings: DeclaredSettings) -> TraceRule | None:
    """Return `actual` with `settings` and without defects, or None if no traces are expected."""
    algo, gamma = settings["algo"], settings["gamma"]
    if SUPPORTED_ALGORITHMS[algo].memory != "traces" or not (actual or "lambda" in settings):
        return None
    rule = actual or TraceRule(0.0)
    if "lambda" in settings:
        rule = replace(rule, decay_rate=gamma * settings["lambda"])
    elif rule.decay_rate > gamma:  # the fitted rate is λ, without the factor γ
        rule = replace(rule, decay_rate=gamma * rule.decay_rate)
    return replace(
        rule,
        kind=settings.get("trace", rule.kind),
        watkins_cut=(rule.watkins_cut or "before the update") if algo == "q-lambda" else "",
        clears_late=False,
        carry_over="",
        per_pair_alpha=0.0,
    )


def build_declared_method(
    history: AgentHistory, declared_settings: DeclaredSettings
) -> LearningMethod | None:
    """Build the method from `declared_settings` alone, or return None if they are incomplete."""
    n = get_expected_window(declared_settings)
    if not n or not {"algo", "alpha", "gamma"} <= set(declared_settings):
        return None
    _, memory, bootstrap = SUPPORTED_ALGORITHMS[declared_settings["algo"]]
    if memory == "traces" and "lambda" not in declared_settings:
        return None
    if bootstrap is Bootstrap.EXPECTED and "epsilon" not in declared_settings:
        return None
    updates = build_expected_updates(history, UpdateTiming(n))
    if memory == "traces":  # of the kind that explains the most steps, unless one is declared
        variants = ({"trace": kind, **declared_settings} for kind in ("replacing", "accumulating"))
        updates = max((_correct_updates(updates, settings) for settings in variants), key=len)
    epsilon = build_declared_schedule(history, "epsilon", declared_settings)
    alpha = build_declared_schedule(history, "alpha", declared_settings)
    return LearningMethod(
        updates, TargetRule(bootstrap, declared_settings["gamma"], epsilon), alpha
    )
