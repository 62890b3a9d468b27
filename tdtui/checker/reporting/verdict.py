"""What does `tdtui check` print? A `Verdict`, as text (`format_lines`) or JSON data (`to_data`).

Its summary is, for example, "wrong: the first wrong update is at step 14, in episode 1."
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tdtui.checker.analysis.defects import Defect
from tdtui.checker.analysis.formula_comparison import compute_textbook_weights, format_formula
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.declared_settings import Bootstrap, DeclaredSettings
from tdtui.checker.findings.finding import ENVIRONMENT_FAULTS, Finding
from tdtui.checker.findings.greedy_score import GreedyScore
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.checker.reporting.checked_settings import (
    InferredSettings,
    describe_settings,
    format_setting_texts,
    get_checked_settings,
)
from tdtui.checker.reporting.first_mismatch import FirstMismatch, build_first_mismatch
from tdtui.formatting import format_count, sanitize_text
from tdtui.settings import SettingValue

_LABEL_WIDTH = len("textbook  ")  # of each line of a formula comparison


@dataclass(frozen=True)
class Verdict:
    kind: str  # ok, wrong or undecided
    step_count: int
    episode_count: int
    settings: InferredSettings  # the settings checked against; may be empty
    inferred_keys: tuple[str, ...] = ()  # the keys of `settings` that were not declared
    first_mismatch: FirstMismatch | None = None
    defects: tuple[Defect, ...] = ()
    # Other settings, under which every update is correct.
    alternative_settings: InferredSettings | None = None
    formula: str | None = None
    undecided_reason: str = ""
    findings: tuple[Finding, ...] = ()
    remarks: tuple[str, ...] = ()
    score: GreedyScore | None = None

    @property
    def step(self) -> int | None:
        """The number of the step with the first wrong update, counted from 1."""
        return self.first_mismatch.step if self.first_mismatch and self.defects else None

    @property
    def cause(self) -> str | None:
        return self.defects[0].cause if self.defects else None

    @property
    def other_causes(self) -> list[str]:
        """The causes of any further defects, followed by more general causes that also fit."""
        names = [defect.cause for defect in self.defects[1:]]
        names += [name for defect in self.defects for name in defect.alternative_causes]
        return list(dict.fromkeys(names))

    @property
    def has_reward_mismatch(self) -> bool:
        """Whether the updates were checked with rewards other than the environment's."""
        return any(finding.name == "reshaped-reward" for finding in self.findings)

    @property
    def environment_faults(self) -> list[str]:
        """The names of the findings that are faults in the environment, not in the agent."""
        return [finding.name for finding in self.findings if finding.name in ENVIRONMENT_FAULTS]

    @property
    def label(self) -> str:
        """`kind`, qualified if the environment has a fault so that it is never a plain ok."""
        return "ok, but" if self.kind == "ok" and self.environment_faults else self.kind

    @property
    def explanation(self) -> str:
        """The first defect, why the verdict is undecided, or the first fault in the environment."""
        if self.defects:
            return self.defects[0].description
        if self.undecided_reason or not self.environment_faults:
            return self.undecided_reason
        return f"Check the environment. {self.findings[0].evidence}"

    @property
    def assumptions(self) -> str:
        """The undeclared settings and rewards that the verdict depends on. Empty if none."""
        parts = ["a reshaped reward"] if self.has_reward_mismatch else []
        descriptions = format_setting_texts(self.settings) if self.settings else {}
        inferred = {key.removesuffix("-decay") for key in self.inferred_keys}
        if values := [text for key, text in descriptions.items() if key in inferred]:
            parts.append(f"inferred settings ({', '.join(values)})")
        parts += [text for key, text in descriptions.items() if self.settings[key] is None]
        return " and ".join(parts)

    @property
    def summary(self) -> str:
        suffix = f", assuming {self.assumptions}" if self.assumptions else ""
        faults = ", ".join(self.environment_faults)
        reminder = f" Check the environment ({faults})." if faults else ""
        steps = format_count(self.step_count, "step")
        size = f"{steps} in {format_count(self.episode_count, 'episode')}"
        if (mismatch := self.first_mismatch) and self.defects:
            location = f"step {mismatch.step:,}, in episode {mismatch.episode:,}"
            return f"wrong: the first wrong update is at {location}{suffix}.{reminder}"
        if self.undecided_reason:
            return f"undecided: check cannot judge these {size}{suffix}.{reminder}"
        if self.findings and not faults:
            size += f", with {format_count(len(self.findings), 'finding')}"
        label = f"ok, but check the environment ({faults})" if faults else "ok"
        if self.assumptions:
            return f"{label}: the updates fit {self.assumptions}, over {size}."
        conclusion = "every update is right" if self.settings else "no value had anything to learn"
        return f"{label}: {conclusion}, over {size}."

    def format_lines(self, width: int = sys.maxsize) -> list[str]:
        """Return the report's paragraphs, for the caller to wrap. Do not wrap indented ones.

        Compared formulas are wrapped to `width` here, so that their carets stay aligned.
        """
        blocks = [list(self._iter_opening_lines())]
        if mismatch := self.first_mismatch:
            blocks.append(_indent_lines(mismatch.calculation_lines))
            if self.undecided_reason:
                blocks[-1].insert(0, f"The first that differs is at step {mismatch.step:,}:")
        for index, defect in enumerate(self.defects):
            blocks.append(_format_defect(defect, "Another mistake" if index else "Cause", width))
        if self.alternative_settings:
            qualifier = "As it stands" if len(self.defects) == 1 else "Apart from any other mistake"
            alternative = describe_settings(self.alternative_settings)
            blocks[-1].append(f"{qualifier}, it is right as {alternative}.")
        for finding in self.findings:
            blocks.append(
                [f"Finding: {finding.name}. {finding.evidence}", f"Try: {finding.advice}"]
            )
        blocks.append([f"Remark: {remark}" for remark in self.remarks])
        if self.score:
            blocks.append([str(self.score)])
        return [sanitize_text(line) for block in blocks if block for line in ("", *block)][1:]

    def _iter_opening_lines(self) -> Iterator[str]:
        yield self.summary
        if self.undecided_reason:
            yield self.undecided_reason
        if self.settings:
            checked = describe_settings(self.settings)
            yield f"{'This is' if self.kind == 'ok' else 'Checked as'} {checked}."
        if self.kind == "ok" and self.inferred_keys:
            options = ", ".join(f"--{key}" for key in self.inferred_keys)
            yield f"A mistake can look like another setting. To rule it out, give {options}."

    def to_data(self) -> dict[str, Any]:
        """Return the JSON output. Its keys are documented in docs/reference/verdicts.md."""
        mismatch = self.first_mismatch
        defects = [_serialize_defect(defect) for defect in self.defects]
        update = mismatch and {
            "state": mismatch.state,
            "action": mismatch.action,
            **_to_json_values(
                {"old": mismatch.old, "theirs": mismatch.actual, "right": mismatch.expected}
            ),
        }
        return {
            "verdict": self.kind,
            "step": self.step,
            "cause": self.cause,
            "also": self.other_causes,
            "episode": mismatch.episode if mismatch and defects else None,
            "update": update,
            "explanation": self.explanation or None,
            "mistakes": defects,
            "formula": self.formula,
            "settings": _to_json_values(self.settings),
            "inferred": list(self.inferred_keys),
            "reward_differs": self.has_reward_mismatch,
            "assumptions": self.assumptions or None,
            "fits": self.alternative_settings and _to_json_values(self.alternative_settings),
            "findings": [finding.name for finding in self.findings],
            "environment_faults": self.environment_faults,
            "evidence": {
                finding.name: f"{finding.evidence} {finding.advice}" for finding in self.findings
            },
            "remarks": list(self.remarks),
            "score": self.score and _serialize_score(self.score),
            "steps": self.step_count,
            "episodes": self.episode_count,
        }


def _serialize_score(score: GreedyScore) -> dict[str, float]:
    return {"greedy": score.greedy, "best": score.best, "step_limit": score.step_limit}


def _format_defect(defect: Defect, label: str, width: int) -> list[str]:
    comparison = _wrap_comparison(defect.comparison_lines, width - 2)
    formulas = ["", *_indent_lines(comparison)] if comparison else []
    return [f"{label}: {defect.cause}. {defect.description}", *formulas, f"Fix: {defect.fix}"]


def _indent_lines(lines: tuple[str, ...]) -> list[str]:
    return [f"  {line}" for line in lines]


def _wrap_comparison(lines: tuple[str, ...], width: int) -> tuple[str, ...]:
    """Wrap the aligned `lines` (two formulas and their carets) to `width`, between terms."""
    length = max(map(len, lines), default=0)
    if length <= width:
        return lines
    columns = [
        column
        for column in range(_LABEL_WIDTH + 1, length)
        if all(line[column : column + 1] in ("", " ") for line in lines)
        and any(line[column + 1 : column + 3] in ("+ ", "− ") for line in lines)
    ]
    if not columns:
        return lines
    end = max((column for column in columns if column <= width), default=columns[0])
    head = tuple(line[:end].rstrip() for line in lines)
    tail = tuple((line[:_LABEL_WIDTH] + line[end + 1 :]).rstrip() for line in lines)
    return (*head, *_wrap_comparison(tail, width))


def _serialize_defect(defect: Defect) -> dict[str, str | None]:
    return {
        "cause": defect.cause,
        "explanation": defect.description,
        "fix": defect.fix,
        "formula": defect.formula or None,
    }


def _to_json_values(values: InferredSettings) -> dict[str, SettingValue | None]:
    """Return `values` with infinities and NaN as strings, because JSON lacks them."""
    return {
        key: str(value) if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in values.items()
    }


def build_verdict(
    history: AgentHistory,
    hypothesis: Hypothesis,
    declared_settings: DeclaredSettings,
    findings: list[Finding],
    remarks: list[str],
    score: GreedyScore | None,
) -> Verdict:
    settings = get_checked_settings(hypothesis, declared_settings)
    known_keys = (key for key, value in settings.items() if value is not None)
    return Verdict(
        hypothesis.verdict,
        len(history),
        len(history.episode_offsets) - 1,
        settings,
        tuple(key for key in known_keys if key not in declared_settings),
        build_first_mismatch(history, hypothesis),
        tuple(hypothesis.defects),
        _find_alternative_settings(hypothesis),
        _format_actual_formula(hypothesis),
        hypothesis.undecided_reason,
        tuple(findings),
        tuple(remarks),
        score,
    )


def _find_alternative_settings(hypothesis: Hypothesis) -> InferredSettings | None:
    """Return the settings that the agent implements, if they may be what its author meant."""
    actual, defects = hypothesis.actual, hypothesis.defects
    if not (actual and actual.algo and defects):
        return None
    is_other_algorithm = all("other-settings" in defect.alternative_causes for defect in defects)
    if is_other_algorithm or any(defect.cause == "other-settings" for defect in defects):
        return actual.to_settings(actual.algo, {})
    return None


def _format_actual_formula(hypothesis: Hypothesis) -> str | None:
    """Format the agent's update, or return None unless it is one formula with constant weights."""
    if recovered := next((defect.formula for defect in hypothesis.defects if defect.formula), None):
        return recovered
    actual = hypothesis.actual
    if not actual or actual.structure.memory or actual.target.bootstrap is Bootstrap.ANY:
        return None
    alpha, alpha_decay, _ = actual.fit_setting_decay("alpha", {})
    epsilon, epsilon_decay, _ = actual.fit_setting_decay("epsilon", {})
    gamma = actual.gamma
    if alpha is None or gamma is None or alpha_decay != "none" or epsilon_decay != "none":
        return None
    weights = compute_textbook_weights(actual.structure.bootstrap, alpha, gamma, epsilon or 0.0)
    return format_formula(weights, actual.structure.value_kind)
