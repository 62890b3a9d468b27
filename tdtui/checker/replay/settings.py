"""The settings of a recorded agent: which are known, and placeholders for the others."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tdtui.algorithms import ALGORITHMS, Algorithm, Phase
from tdtui.checker.diagnose import Diagnosis
from tdtui.checker.parsing.agent_history import TERMINATED, AgentHistory
from tdtui.settings import WORLD_OVERRIDE_KEYS, Settings, make_default_settings
from tdtui.worlds.mdp import MDP

_MAX_STANDARD_DEVIATIONS = 5
_CHI_SQUARED_MARGIN = 10  # for few degrees of freedom, where the normal approximation fails


@dataclass(frozen=True)
class UnknownAlgorithm(Algorithm):
    @property
    def pseudocode(self) -> dict[Phase, str]:
        """Return only the phases that every algorithm has."""
        code = super().pseudocode
        update = f"update {self.value_kind}, by an unknown rule"
        return {"choose": code["choose"], "move": code["move"], "update": update}


def make_unknown_algorithm(placeholder: Algorithm) -> Algorithm:
    """Return an algorithm that runs as `placeholder`, but does not display its rule."""
    description = "The trace does not show its update rule"
    return replace(
        UnknownAlgorithm(**vars(placeholder)), title="unknown algorithm", description=description
    )


def find_settings(diagnosis: Diagnosis, world: MDP) -> tuple[Settings, frozenset[str]]:
    """Return the settings in `diagnosis`, and the keys whose values are only placeholders."""
    history = diagnosis.history
    max_episode_length = int(np.diff(history.episode_offsets).max())
    initial = history.initial_values[np.isfinite(history.initial_values)]
    values: dict[str, Any] = {
        "algo": "td" if history.value_kind == "V" else "q-learning",
        "policy": "random" if history.value_kind == "V" else "own",
        "max-steps": max(make_default_settings(world).max_steps, max_episode_length + 1),
        "q0": float(f"{np.median(initial):.3g}") if len(initial) else 0.0,
    }

    known: dict[str, Any] = {}
    if history.value_kind == "Q" or _has_uniform_actions(history, len(world.actions)):
        known["policy"] = values["policy"]
    if (history.ending[:-1] > TERMINATED).any():
        known["max-steps"] = max_episode_length
    if len(np.unique(history.initial_values[history.step_pairs])) == 1 and len(initial):
        known["q0"] = values["q0"]
    if (epsilon := diagnosis.selections.estimate_epsilon()) is not None:
        known["epsilon"] = round(min(epsilon, 1), 2)
    for key in ("algo", "alpha", "gamma", "epsilon", "lambda", "trace", "n", "planning"):
        if key in diagnosis.declared_settings:
            known[key] = diagnosis.declared_settings[key]
    declared_algorithm = ALGORITHMS.get(known.get("algo", ""))
    if (
        not declared_algorithm
        or declared_algorithm.is_user_defined
        or declared_algorithm.value_kind != history.value_kind
    ):
        known.pop("algo", None)
    if known.get("n") == math.inf and history.value_kind == "V":
        del known["n"]  # Monte Carlo prediction has no n

    verdict_settings = dict(diagnosis.verdict.settings)
    if verdict_settings.get("alpha") is None:  # too few updates to tell the algorithms apart
        verdict_settings.pop("algo", None)
    # Any decay is in the α and ε that come with each step.
    known |= {
        key: value
        for key, value in verdict_settings.items()
        if value is not None and not key.endswith("decay")
    }
    for key in ("alpha", "epsilon"):
        if (
            verdict_settings.get(key) is not None
            and verdict_settings.get(f"{key}-decay", "none") == "none"
        ):
            known[f"{key}-decay"] = "none"

    fields = {
        "lam" if key == "lambda" else key.replace("-", "_"): value
        for key, value in (values | known).items()
    }
    settings = replace(Settings(), **fields)
    return settings, frozenset(
        key for key in settings.used_keys if key not in known and key not in WORLD_OVERRIDE_KEYS
    )


def _has_uniform_actions(history: AgentHistory, action_count: int) -> bool:
    """Test by chi-squared whether each state's actions are uniform over `action_count`."""
    pairs, counts = np.unique([history.S, history.A], axis=1, return_counts=True)
    visits = np.bincount(history.S)
    statistic = (counts**2 * action_count / visits[pairs[0]]).sum() - len(history)
    degrees = np.count_nonzero(visits) * (action_count - 1)
    return bool(
        statistic
        <= degrees + _MAX_STANDARD_DEVIATIONS * math.sqrt(2 * degrees) + _CHI_SQUARED_MARGIN
    )
