"""A finding: one likely reason why an agent does not learn."""

from dataclasses import dataclass

ENVIRONMENT_FAULTS = ("starts-in-terminal", "non-markov", "reward-cycle", "goal-unreachable")


@dataclass(frozen=True)
class Finding:
    name: str
    evidence: str
    advice: str
    symptoms: tuple[str, ...] = ()  # the other findings that it explains
