"""The settings that the user declared, and the structure of each supported algorithm."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, Literal, NamedTuple

type DeclaredSettings = Mapping[str, Any]  # by setting key


class Bootstrap(Enum):
    """The estimate of the remaining return that a TD target uses."""

    NEXT = "Q(S′,A′)"
    MAX = "max Q(S′,·)"
    EXPECTED = "Σπ·Q(S′,·)"
    ANY = "Q(S′, another action)"


class AlgorithmStructure(NamedTuple):
    value_kind: str
    memory: Literal["", "window", "traces"]
    bootstrap: Bootstrap


SUPPORTED_ALGORITHMS = {
    "sarsa": AlgorithmStructure("Q", "", Bootstrap.NEXT),
    "q-learning": AlgorithmStructure("Q", "", Bootstrap.MAX),
    "expected-sarsa": AlgorithmStructure("Q", "", Bootstrap.EXPECTED),
    "n-step-sarsa": AlgorithmStructure("Q", "window", Bootstrap.NEXT),
    "sarsa-lambda": AlgorithmStructure("Q", "traces", Bootstrap.NEXT),
    "q-lambda": AlgorithmStructure("Q", "traces", Bootstrap.MAX),
    "td": AlgorithmStructure("V", "", Bootstrap.NEXT),
    "n-step-td": AlgorithmStructure("V", "window", Bootstrap.NEXT),
    "td-lambda": AlgorithmStructure("V", "traces", Bootstrap.NEXT),
    "monte-carlo": AlgorithmStructure("V", "window", Bootstrap.NEXT),
}


def get_expected_window(declared_settings: DeclaredSettings) -> float | None:
    """Return the number of rewards per target that `declared_settings` imply, or None."""
    if (
        "algo" in declared_settings
        and SUPPORTED_ALGORITHMS[declared_settings["algo"]].memory != "window"
    ):
        return 1
    return declared_settings.get("n")
