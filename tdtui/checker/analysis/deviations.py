"""How does a method that fits the updates differ from the declared one?

If the updates are exactly Q-learning's but --algo is sarsa, the defect is max-in-target. If they
fit γ 1 but --gamma is 0.9, it is discount-missing, with other-settings as an alternative.
"""

from collections.abc import Iterator
from math import isclose

from tdtui.checker.analysis.defects import Defect
from tdtui.checker.analysis.method import LearningMethod
from tdtui.checker.analysis.targets import TEXTBOOK_RETURN
from tdtui.checker.analysis.updates import TraceRule
from tdtui.checker.declared_settings import SUPPORTED_ALGORITHMS, Bootstrap, DeclaredSettings
from tdtui.checker.parsing.action_selections import extract_selections

_OTHER_SETTINGS = Defect("other-settings")
_OR_OTHER_SETTINGS = ("other-settings",)


def iter_deviations(
    actual: LearningMethod, algo: str, declared_settings: DeclaredSettings
) -> Iterator[Defect]:
    """Yield a defect for each way in which `actual` differs from `algo` and `declared_settings`."""
    yield from _iter_target_defects(actual, SUPPORTED_ALGORITHMS[algo].bootstrap, declared_settings)
    yield from _iter_window_defects(actual, SUPPORTED_ALGORITHMS[algo].memory, declared_settings)
    if trace_rule := actual.updates.trace_rule:
        yield from _iter_trace_defects(trace_rule, actual, declared_settings)
    if not (alpha := actual.fit_setting_decay("alpha", declared_settings)).matches_declared:
        is_decayed_early = trace_rule and isclose(
            alpha.initial_value or 0, trace_rule.decay_rate * declared_settings.get("alpha", 0)
        )
        detail = "Its α is yours times γλ, as when traces fade before the update, not after."
        yield Defect("other-settings", detail if is_decayed_early else "")


def _iter_target_defects(
    actual: LearningMethod, expected_bootstrap: Bootstrap, declared_settings: DeclaredSettings
) -> Iterator[Defect]:
    """Yield the defects in the return, the bootstrap and the γ of `actual`."""
    target, bootstrap = actual.target, actual.target.bootstrap
    if target.return_form is not TEXTBOOK_RETURN:
        yield Defect(target.return_form.cause, target.return_form.detail)

    is_expectation = bootstrap in (Bootstrap.EXPECTED, Bootstrap.MAX)  # the max has ε 0
    if expected_bootstrap is Bootstrap.EXPECTED and is_expectation:
        if defect := _find_expectation_defect(actual, declared_settings):
            yield defect
            return  # wrong weights are indistinguishable from another γ
    elif bootstrap is Bootstrap.ANY:
        yield Defect("next-action-redrawn")
    elif bootstrap is Bootstrap.MAX and expected_bootstrap is Bootstrap.NEXT:
        general_causes = _OR_OTHER_SETTINGS if actual.algo else ()
        yield Defect("max-in-target", alternative_causes=("next-action-redrawn", *general_causes))
    elif bootstrap is not expected_bootstrap:
        detail = f"Its target uses {bootstrap.value}, not {expected_bootstrap.value}."
        yield _OTHER_SETTINGS if actual.algo else Defect("other-formula", detail)

    if target.gamma != declared_settings.get("gamma", target.gamma):
        missing_discount = Defect("discount-missing", alternative_causes=_OR_OTHER_SETTINGS)
        yield missing_discount if target.gamma == 1 else _OTHER_SETTINGS


def _find_expectation_defect(
    actual: LearningMethod, declared_settings: DeclaredSettings
) -> Defect | None:
    """Return a defect unless Expected SARSA's weights are those of the behaviour policy."""
    target, history = actual.target, actual.updates.history
    declared_epsilon = declared_settings.get("epsilon")
    epsilon, _, matches_declared = actual.fit_setting_decay("epsilon", declared_settings)
    if epsilon is None:
        return None
    selections = extract_selections(history)
    epsilon_by_step = target.epsilon.interpolate_by_step(actual.updates)
    matches_policy = selections.matches_epsilon(epsilon_by_step[selections.step])
    # Weights that do not add up to 1 show as another γ.
    is_normalized = target.gamma in (1, declared_settings.get("gamma", target.gamma))
    if target.bootstrap is Bootstrap.MAX and is_normalized:
        is_greedy = matches_policy and not declared_epsilon
        return None if is_greedy else Defect("max-in-target", alternative_causes=_OR_OTHER_SETTINGS)

    details = {0.0: "Only the best action is counted.", 1.0: "It is the plain mean of Q(S′,·)."}
    detail = details.get(epsilon, f"They are those of ε {epsilon:.3g}.")
    wrong_expectation = Defect("wrong-expectation", detail, _OR_OTHER_SETTINGS)
    if matches_declared:
        if declared_epsilon is not None or matches_policy:
            return None
        # With no ε declared, the behaviour policy may differ from the target policy by design.
        return None if is_normalized and epsilon != 1 else wrong_expectation
    if not (matches_policy and is_normalized):
        return wrong_expectation
    # Exploring among the other actions only is ε-greedy with a slightly larger ε.
    non_greedy_rate = epsilon * (1 - 1 / history.column_count)
    excludes_greedy = isclose(non_greedy_rate, declared_epsilon or 0, rel_tol=1e-4)
    return None if excludes_greedy else _OTHER_SETTINGS


def _iter_window_defects(
    actual: LearningMethod, memory: str, declared_settings: DeclaredSettings
) -> Iterator[Defect]:
    """Yield the defects in the n-step window of `actual`.

    `memory` is what the expected algorithm keeps of earlier steps: 'window', 'traces' or ''.
    """
    n = actual.updates.timing.n
    expected_n = declared_settings.get("n", n) if memory == "window" else n
    lacks_traces = (
        memory == "traces" and not actual.updates.trace_rule and declared_settings.get("lambda")
    )
    if actual.updates.timing.visit_filter == "last":
        yield Defect("last-visit")
    if actual.structure.memory not in ("", memory) or lacks_traces or abs(n - expected_n) > 1:
        yield _OTHER_SETTINGS
    elif n != expected_n:
        detail = f"It spans {n:g} steps, not {expected_n}."
        yield Defect("n-step-off-by-one", detail, _OR_OTHER_SETTINGS)


def _iter_trace_defects(
    trace_rule: TraceRule, actual: LearningMethod, declared_settings: DeclaredSettings
) -> Iterator[Defect]:
    """Yield the defects in how `trace_rule` decays, clears and applies eligibility traces."""
    if trace_rule.per_pair_alpha:
        yield Defect("per-pair-trace-error")
    if trace_rule.carry_over:
        source = "one episode" if trace_rule.carry_over == "always" else "a truncated episode"
        yield Defect("traces-not-cleared", f"They carry over from {source} to the next.")
    if declared_settings.get("algo") == actual.algo == "q-lambda" and not trace_rule.watkins_cut:
        yield Defect("traces-not-cleared", "They outlast an exploring action, as in naive Q(λ).")
    if trace_rule.clears_late:
        yield Defect("traces-not-cleared", "They are cut a step late: test A′, not A.")
    if trace_rule.kind != declared_settings.get("trace", trace_rule.kind):
        yield _OTHER_SETTINGS
    rate, gamma = trace_rule.decay_rate, actual.target.gamma
    if defect := _find_trace_decay_defect(rate, gamma, declared_settings):
        yield defect


def _find_trace_decay_defect(
    rate: float, gamma: float, declared_settings: DeclaredSettings
) -> Defect | None:
    """Return a defect unless traces decay at `rate` γλ, for the fitted `gamma` or a declared γ."""
    undiscounted = Defect("discount-missing", "Traces fade by λ, not γλ.")
    gammas = gamma, declared_settings.get("gamma", gamma)
    if (lambda_ := declared_settings.get("lambda")) is None:
        return undiscounted if rate > max(gammas) else None
    if any(isclose(rate, candidate * lambda_) for candidate in gammas):
        return None
    return undiscounted if isclose(rate, lambda_) else _OTHER_SETTINGS
