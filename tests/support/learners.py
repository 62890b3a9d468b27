"""Helpers for tests that step a Learner directly."""


def drive(learner, *actions):
    """Make `learner` take one step with each of `actions`."""
    for action in actions:
        learner.force_next_action(action)
        learner.advance(1)
