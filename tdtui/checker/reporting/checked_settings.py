"""Which settings was a trace checked against, declared or inferred, and how are they worded?

{"algo": "sarsa", "alpha": 0.5, "gamma": None} reads "SARSA with α 0.5, any γ".
"""

import math
from collections.abc import Mapping

from tdtui.algorithms import ALGORITHMS
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.declared_settings import DeclaredSettings
from tdtui.settings import SETTINGS, SettingValue

type InferredSettings = Mapping[str, SettingValue | None]  # by key; None if any value fits

_DECAY_DESCRIPTIONS = {
    "episode": "divided by the episode's number",
    "visits": "divided by the visits",
    "other": "falling from there",
    "varies": "changing from there",
}


def get_checked_settings(
    hypothesis: Hypothesis, declared_settings: DeclaredSettings
) -> InferredSettings:
    """Return the settings that `hypothesis` was checked against, by key."""
    if not hypothesis.algo:
        return {}
    if not hypothesis.expected:
        keys = ("alpha", "alpha-decay", "gamma", "n", "lambda")
        return {"algo": hypothesis.algo} | {
            key: declared_settings[key] for key in keys if key in declared_settings
        }
    actual, expected = hypothesis.actual, hypothesis.expected
    settings = expected.to_settings(hypothesis.algo, declared_settings)
    if hypothesis.defects:  # a defect may mask the declared or the fitted γ
        fitted_gamma = actual.gamma if actual else expected.target.gamma
        settings["gamma"] = declared_settings.get("gamma", fitted_gamma)
    return settings


def describe_settings(settings: InferredSettings) -> str:
    """Format `settings`, as in: SARSA with α 0.5 (times 0.99 each episode), γ 1."""
    title, *parts = format_setting_texts(settings).values()
    return f"{title} with {', '.join(parts)}" if parts else title


def format_setting_texts(settings: InferredSettings) -> dict[str, str]:
    """Format each of `settings`, by key and algo first. A decay is part of its rate's text."""
    is_control = settings["algo"] == "n-step-sarsa" and settings.get("n") == math.inf
    parts = {
        "algo": "Monte Carlo control" if is_control else ALGORITHMS[str(settings["algo"])].title
    }
    for key, value in settings.items():
        if key == "algo" or key.endswith("decay") or (key == "n" and value == math.inf):
            continue
        setting = SETTINGS[key]
        if value is None:
            parts[key] = f"any {setting.label}"
        elif key == "trace":
            parts[key] = f"{value} traces"
        elif decay := settings.get(f"{key}-decay"):
            decay_text = _DECAY_DESCRIPTIONS.get(str(decay), f"times {decay} each episode")
            parts[key] = f"{setting.label} {value:.4g} ({decay_text})"
        else:
            parts[key] = f"{setting.label} {setting.format_value(value)}"
    return parts
