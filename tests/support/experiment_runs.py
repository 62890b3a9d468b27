"""Small experiments, and the individual learners that their results are compared with."""

from dataclasses import replace

import numpy as np

from tdtui.experiments.experiment import Experiment
from tdtui.learning.learner import Learner
from tdtui.settings import variants
from tdtui.worlds.load import load_world

CLIFF = load_world("cliff")


def make_experiment(
    episode_count, run_count, world=CLIFF, smooth=None, measures=(), **settings_by_name
):
    experiment_variants = variants(world, settings_by_name)
    return Experiment(
        world,
        experiment_variants,
        episode_count,
        run_count,
        smoothing_window=smooth,
        measures=measures,
    )


def train_learners(world, settings, episode_count, run_count):
    """Train a separate `Learner` for each of `run_count` consecutive seeds, as the app would."""
    learners = [Learner(world, replace(settings, seed=settings.seed + i)) for i in range(run_count)]
    for learner in learners:
        learner.advance(target_episode_count=episode_count)
    return learners


def get_episode_returns(learners, episode_count):
    return np.array(
        [np.diff(learner.get_totals("return")[: episode_count + 1]) for learner in learners]
    )


def serialize_arrays(results):
    """Return the bytes of the arrays in `results`, for exact comparison."""
    parts = (
        (result.each, result.first_run.values, *result.curve("return", True)) for result in results
    )
    return [part.tobytes() for arrays in parts for part in arrays if part is not None]
