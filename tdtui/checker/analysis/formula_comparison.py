"""How does a recovered formula differ from the textbook's, in words?

If R has the weight −0.1 where α is 0.1, the defect says "the reward R has the wrong sign", and
shows both formulas with carets under that term.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import isclose, isnan, nan

import numpy as np

from tdtui.checker.analysis.defects import Defect, ValueDifference
from tdtui.checker.analysis.formula_recovery import (
    CONSTANT_TERM,
    MAX_NEXT_TERM,
    MEAN_NEXT_TERM,
    NEXT_VALUE_TERM,
    OLD_VALUE_TERM,
    REWARD_TERM,
    TERM_DESCRIPTIONS,
    TermValues,
    TermWeights,
)
from tdtui.checker.analysis.schedule import Schedule
from tdtui.checker.analysis.updates import UpdateTable
from tdtui.checker.declared_settings import Bootstrap
from tdtui.formatting import format_significant

is_close = partial(isclose, rel_tol=1e-6, abs_tol=1e-12)
# The terms that a wrongly weighted expectation is made of.
_EXPECTATION_TERMS = {MAX_NEXT_TERM, MEAN_NEXT_TERM, "Σ best Q(S′,·)", "Q(S′, argmax Q(S,·))"}


def compute_textbook_weights(
    bootstrap: Bootstrap, alpha: float, gamma: float, epsilon: float
) -> TermWeights:
    """Return the weight of each term in the correct change, α·(target − old value)."""
    weights = {OLD_VALUE_TERM: -alpha, REWARD_TERM: alpha}
    next_weight = alpha * gamma
    if not next_weight:
        return weights
    if bootstrap is Bootstrap.EXPECTED:
        return weights | {
            MAX_NEXT_TERM: next_weight * (1 - epsilon),
            MEAN_NEXT_TERM: next_weight * epsilon,
        }
    return weights | {MAX_NEXT_TERM if bootstrap is Bootstrap.MAX else NEXT_VALUE_TERM: next_weight}


@dataclass(frozen=True)
class FormulaComparison:
    """The recovered formula of `updates`, and the expected settings (NaN where unknown)."""

    updates: UpdateTable
    actual_weights: TermWeights
    bootstrap: Bootstrap
    alpha: float
    gamma: float
    epsilon: float
    scale: Schedule  # by which α, and so every weight, is multiplied as it decays

    @cached_property
    def expected_weights(self) -> TermWeights:
        """The textbook's weight of each term, with no bootstrap if every update is terminated."""
        discount = 0 if self.updates.is_terminated.all() else self.gamma**self.updates.timing.n
        return compute_textbook_weights(self.bootstrap, self.alpha, discount, self.epsilon)

    @property
    def has_unknown_weights(self) -> bool:
        return any(map(isnan, self.expected_weights.values()))

    @cached_property
    def terms(self) -> TermValues:
        return TermValues(
            self.updates, self.gamma, include_endings=not self.updates.is_continuing.any()
        )

    @cached_property
    def differing_terms(self) -> list[str]:
        """The terms whose actual and expected weights differ by more than rounding error."""
        close = partial(is_close, rel_tol=1e-6 + 50 * self.updates.history.rounding.relative)
        return [
            term
            for term in TERM_DESCRIPTIONS
            if not close(self.expected_weights.get(term, 0), self.actual_weights.get(term, 0))
        ]

    def to_defect(self, context: str) -> Defect:
        """Return a defect that describes the differing terms. `context` starts its sentence."""
        is_weighting = (
            MEAN_NEXT_TERM in self.expected_weights
            and _EXPECTATION_TERMS.issuperset(self.differing_terms)
            and all(
                self.actual_weights.get(term, 0) >= 0 for term in (MAX_NEXT_TERM, MEAN_NEXT_TERM)
            )
        )
        if self.has_unknown_weights:
            values = [self.terms.evaluate_term(term) for term in self.differing_terms]
            row = np.any(values, axis=0).argmax()
        else:
            row = self.terms.find_mismatches(self.expected_weights).argmax()
        return Defect(
            "wrong-expectation" if is_weighting else "other-formula",
            f"{context}, {'; '.join(self._iter_descriptions())}.",
            comparison_lines=self._format_comparison(),
            formula=format_formula(self.actual_weights, self.updates.history.value_kind),
            first_difference=ValueDifference(self.updates.update_step[row], self.updates.pair[row]),
        )

    def _iter_descriptions(self) -> Iterator[str]:
        """Yield a clause for each term that is missing, extra or wrongly weighted."""
        actual, expected = self.actual_weights, self.expected_weights
        if not actual:
            yield "nothing is stored, as if the update stood outside the loop"
            return
        if all(
            is_close(actual.get(term, 0) * self.alpha, expected.get(term, 0))
            for term in TERM_DESCRIPTIONS
        ):
            yield "α is left out, so the value jumps all the way to the target"
            return
        missing = [term for term in self.differing_terms if term not in actual]
        extra = [term for term in self.differing_terms if term not in expected]
        if set(missing) - {OLD_VALUE_TERM, REWARD_TERM} and set(extra) - {CONSTANT_TERM}:
            used = self._describe_term(extra.pop(0))
            omitted = self._describe_term(missing.pop())
            yield f"{used} stands in place of {omitted}"
        for term in self.differing_terms:
            name = self._describe_term(term)
            if term in missing:
                is_old = term == OLD_VALUE_TERM
                yield f"{name} {'is not subtracted from the target' if is_old else 'is left out'}"
            elif term in extra:
                yield f"{name} is {'added' if actual[term] > 0 else 'subtracted'}"
            elif term in actual and term in expected:
                yield f"{name} {self._describe_weight(term, actual[term], expected[term])}"

    def _describe_weight(self, term: str, weight: float, expected: float) -> str:
        """Describe the error that gives `term` the `weight` instead of `expected`."""
        alpha = self.alpha
        gamma = self.gamma or nan
        is_old = 1 if term == OLD_VALUE_TERM else nan
        common_errors = {
            "is thrown away, where 1 − α of it should be kept": -1 * is_old,
            "is not added back: the change is assigned with =, not +=": (expected - 1) * is_old,
            "has the wrong sign": -expected,
            "is not multiplied by α": expected / alpha,
            "is multiplied by α twice": expected * alpha,
            "is inside the bracket that γ multiplies": expected * gamma,
            "is not multiplied by γ": expected / gamma,
            "is subtracted, and not multiplied by γ": -expected / gamma,
        }
        for description, wrong_weight in common_errors.items():
            if is_close(weight, wrong_weight):
                return description
        if term == OLD_VALUE_TERM:
            weight, expected = weight + 1, expected + 1
        elif weight < 0:
            return "has the wrong sign"
        suffix = "" if isnan(expected) else f", not {format_significant(expected, 6)}"
        return f"has the weight {format_significant(weight, 6)}{suffix}"

    def _describe_term(self, term: str) -> str:
        """Return the description and symbol of `term`, such as 'the reward R'."""
        symbol = _format_symbol(term, self.updates.history.value_kind)
        return f"{TERM_DESCRIPTIONS[term]} {symbol}".rstrip()

    def _format_comparison(self) -> tuple[str, ...]:
        """Return aligned lines: the expected formula, the actual one, and difference markers."""
        value_kind = self.updates.history.value_kind
        start = f"{_format_symbol(OLD_VALUE_TERM, value_kind)} ←"
        lines = [f"textbook  {start}", f"yours     {start}", " " * (10 + len(start))]
        upper = _format_terms(self.expected_weights, value_kind)
        lower = _format_terms(self.actual_weights, value_kind) or {OLD_VALUE_TERM: "0"}
        for term in TERM_DESCRIPTIONS:
            if width := max(len(upper.get(term, "")), len(lower.get(term, ""))):
                mark = "^" if term in self.differing_terms else " "
                cells = upper.get(term, ""), lower.get(term, ""), mark * width
                lines = [f"{line} {cell:{width}}" for line, cell in zip(lines, cells, strict=True)]
        return tuple(line.rstrip() for line in lines)


def format_formula(weights: TermWeights, value_kind: str) -> str:
    """Format `weights` as an assignment: Q(S,A) ← 0.9·Q(S,A) + 0.1·R + 0.09·max Q(S′,·)."""
    terms = " ".join(_format_terms(weights, value_kind).values())
    return f"{_format_symbol(OLD_VALUE_TERM, value_kind)} ← {terms or '0'}"


def _format_terms(change_weights: TermWeights, value_kind: str) -> dict[str, str]:
    """Format each signed term of the new value, which is the old value plus `change_weights`."""
    old_weight = round(1 + change_weights.get(OLD_VALUE_TERM, 0), 13)
    weights = change_weights | {OLD_VALUE_TERM: old_weight}
    placeholders = {OLD_VALUE_TERM: "(1 − α)", REWARD_TERM: "α", MEAN_NEXT_TERM: "αγε"}
    next_placeholder = "αγ(1 − ε)" if MEAN_NEXT_TERM in weights else "αγ"
    terms: dict[str, str] = {}
    for term in TERM_DESCRIPTIONS:
        if not (weight := weights.get(term)):
            continue
        placeholder = placeholders.get(term, next_placeholder)
        text = placeholder if isnan(weight) else format_significant(abs(weight), 6)
        if symbol := _format_symbol(term, value_kind):
            text = symbol if text == "1" else f"{text}·{symbol}"
        minus, plus = ("− ", "+ ") if terms else ("−", "")
        terms[term] = (minus if weight < 0 else plus) + text
    return terms


def _format_symbol(term: str, value_kind: str) -> str:
    """Format `term` for display, with V(S) and V(S′) in place of Q if `value_kind` is 'V'."""
    symbol = term.replace("×", "·")
    if value_kind == "V":
        return symbol.replace(OLD_VALUE_TERM, "V(S)").replace(NEXT_VALUE_TERM, "V(S′)")
    return symbol
