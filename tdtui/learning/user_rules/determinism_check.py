"""Testing by execution whether a rule is deterministic, where static analysis cannot decide."""

from dataclasses import replace

import numpy as np

from tdtui.learning.learner import Learner
from tdtui.learning.user_rules.user_rule import get_user_rule
from tdtui.settings import Settings
from tdtui.worlds.mdp import MDP

_TRIAL_STEP_COUNT = 300


def check_determinism(world: MDP, settings: Settings) -> None:
    """Run the rule of `settings` twice in `world`, and record on it whether the runs differ.

    It does nothing unless the rule's static analysis is partial, and runs once for each rule.
    """
    rule = get_user_rule(settings.algorithm)
    if rule is None or not rule.analysis.is_partial or rule.nondeterminism_reason:
        return
    rule.analysis.is_partial = False
    first = Learner(world, replace(settings, leader=None), records_steps=False)
    first.advance(1)  # creates a rule instance, which the copy shares as a checkpoint does
    second = first.copy()
    for learner in (first, second):
        learner.advance(_TRIAL_STEP_COUNT)
    are_equal = np.array_equal(first.values, second.values) and np.array_equal(
        first.visits, second.visits
    )
    if not (are_equal or rule.nondeterminism_reason):
        rule.analysis.nondeterminism_reason = (
            "two runs from the same seed differ. Use only M, z and rng"
        )
