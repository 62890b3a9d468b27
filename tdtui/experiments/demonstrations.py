"""The figures that show one episode, one update or exact values, and so need no experiment."""

import math
from collections.abc import Callable

import numpy as np

from tdtui.algorithms import ALGORITHMS
from tdtui.experiments import summary_tables
from tdtui.experiments.batch import LearnedTables
from tdtui.experiments.plots import EXACT_COLOUR_INDEX, FigureContent, GridPlot, Plot, PlotLine
from tdtui.experiments.result import Curve
from tdtui.experiments.theory import compute_target_distributions
from tdtui.formatting import format_count, format_decimal, format_significant
from tdtui.learning.budget import Budget
from tdtui.learning.learner import Learner
from tdtui.learning.step_record import Step
from tdtui.planning.methods import evaluate_policy, find_greedy_actions
from tdtui.planning.problem import Problem
from tdtui.planning.settings import PlanSettings
from tdtui.settings import Settings
from tdtui.solver import exact
from tdtui.solver.path import GreedyPath
from tdtui.worlds.grid import Rewards, World
from tdtui.worlds.load import load_world
from tdtui.worlds.mdp import MDP

type Demonstration = tuple[MDP, str, FigureContent]  # the string describes the settings

_OPEN_WORLD = World(
    "open field",
    ("........", "........", ".S......", "......G.", "........", "........"),
    rewards=Rewards(step=0, goal=1),
)
_SELF_AVOIDING_SEED = 304_948  # its random walk visits no state twice, so it is easy to follow
_VISIT_COUNT = 200
_SHOWN_SWEEPS = (0, 1, 2, 3, 10)
_PLOTTED_SWEEP_COUNT = 100
_PLOTTED_CELLS = ("0,1", "0,2", "0,3", "1,1")


def _build_backups_figure() -> Demonstration:
    """Show the values that three algorithms update in the same episode.

    All values are equal until the goal's reward, so one seed gives each the same trajectory.
    """
    seed, trajectory = _SELF_AVOIDING_SEED, _record_first_episode(_SELF_AVOIDING_SEED)
    pairs = np.array(trajectory.states[:-1]), np.array(trajectory.actions)
    settings_by_label = {
        "one-step SARSA": Settings("sarsa", seed=seed),
        "10-step SARSA": Settings("n-step-sarsa", n=10, seed=seed),
        "SARSA(λ), λ 0.9": Settings("sarsa-lambda", lam=0.9, seed=seed),
    }
    steps = np.arange(1.0, len(trajectory.actions) + 1)
    lines, grids = [], []
    for colour, (label, settings) in enumerate(settings_by_label.items()):
        learner = Learner(_OPEN_WORLD, settings, records_steps=False)
        learner.advance(target_episode_count=1)
        Q = learner.values
        lines.append(PlotLine(label, steps, Curve(Q[pairs])))
        tables = LearnedTables(label, seed, Q, (Q > 0).astype(np.int64), Q)
        caption = f"raises {format_count(int((Q > 0).sum()), 'value')} of {len(steps)}"
        grids.append(GridPlot(tables, label, colour, trajectory, caption))
    plot = Plot("step of the walk", "its action's value afterwards", lines, y_range=(0, 0.5))
    description = (
        f"One episode of {len(steps)} steps, α 0.5, γ 1, seed {seed}; reward +1 at the goal only"
    )
    return _OPEN_WORLD, description, FigureContent([plot], grids)


def _record_first_episode(seed: int) -> GreedyPath:
    """Return the trajectory of SARSA's first episode with `seed`."""
    learner = Learner(_OPEN_WORLD, Settings(seed=seed))
    steps: list[Step] = []
    while not learner.episode_count:
        learner.advance(1)
        steps.append(learner.last_step)
    goal = steps[-1].S2
    states, actions = tuple(step.S for step in steps), tuple(step.A for step in steps)
    return GreedyPath((*states, goal), actions, "goal", goal)


def _build_targets_figure() -> Demonstration:
    """Sample the TD targets of SARSA and Expected SARSA for a move along the cliff's edge."""
    world, epsilon = load_world("cliff"), 0.1
    solution = exact.solve_mdp(world.table, 1.0, epsilon)
    S, A = world.find_state("2,0"), world.actions.index("right")
    distributions = compute_target_distributions(
        world.table, solution.Q, solution.policy.__getitem__, 1.0, S, A
    )[:2]
    titles = [ALGORITHMS[distribution.algo].title for distribution in distributions]
    rng, visits = np.random.default_rng(0), np.arange(1.0, _VISIT_COUNT + 1)
    lines = [
        PlotLine(
            title,
            visits,
            Curve(rng.choice(distribution.values, _VISIT_COUNT, p=distribution.probabilities)),
        )
        for title, distribution in zip(titles, distributions, strict=True)
    ]
    table = {
        "target": titles,
        "mean": [format_decimal(distribution.mean) for distribution in distributions],
        "sd": [format_decimal(distribution.sd) for distribution in distributions],
        "lowest": [format_decimal(distribution.values[0]) for distribution in distributions],
        "highest": [format_decimal(distribution.values[-1]) for distribution in distributions],
    }
    plot = Plot(
        "visit",
        "the target drawn at each visit",
        lines,
        y_range=(float(distributions[0].values[0]), 0),
        tables=[summary_tables.transpose_columns(table)],
    )
    description = (
        f"Moving right from (2,0), with Q held at the exact values for γ 1 and ε {epsilon}"
    )
    return world, description, FigureContent([plot])


def _build_off_policy_figure() -> Demonstration:
    """Plot the RMS error of max Q over the states, during one episode of random actions."""
    world, budget = load_world("forbidden-continuing"), Budget(100_000, "step")
    settings = Settings("q-learning", alpha=0.1, gamma=0.9, policy="random", max_steps=budget.count)
    solution = exact.solve_mdp(world.table, settings.gamma)
    learner = Learner(world, settings, records_steps=False)
    steps, errors = np.append(0, budget.axis), []
    for step in steps.tolist():
        learner.advance(step - learner.step_count)
        errors.append(math.sqrt(np.mean((learner.state_values - solution.V) ** 2)))
    listed_indices = range(0, len(steps), budget.point_count // 5)
    table = {
        "step": [f"{steps[index]:,}" for index in listed_indices],
        "error": [format_significant(errors[index]) for index in listed_indices],
    }
    plot = Plot(
        "step",
        "RMS error of the state values, max Q",
        [PlotLine(settings.algorithm.title, steps.astype(float), Curve(np.array(errors)))],
        y_range=(0, errors[0]),
        tables=[summary_tables.transpose_columns(table)],
    )
    learned = LearnedTables("", settings.seed, learner.values, learner.visits, learner.values)
    optimal = learned._replace(values=solution.Q, action_preferences=solution.policy)
    grids = [
        GridPlot.from_tables(world, learned, "learned", 0),
        GridPlot.from_tables(world, optimal, "optimal", EXACT_COLOUR_INDEX),
    ]
    description = (
        f"One episode of {budget.describe()}, following the random policy, "
        f"α {settings.alpha}, γ {settings.gamma}, seed {settings.seed}"
    )
    return world, description, FigureContent([plot], grids)


def _build_evaluation_figure() -> Demonstration:
    """Evaluate the random policy by synchronous sweeps, and show the greedy policy on the way."""
    world = load_world("corners")
    problem = Problem(world, PlanSettings.from_variant(Settings(gamma=1.0, policy="random")))
    sweeps = [problem.initial_sweep]
    for _ in range(_PLOTTED_SWEEP_COUNT):
        sweeps.append(evaluate_policy(problem, sweeps[-1]))
    random_policy = problem.get_probabilities(sweeps[0].policy).T
    values_by_label = {f"k = {k}": sweeps[k].V for k in _SHOWN_SWEEPS}
    values_by_label["k = ∞"] = exact.evaluate_policy(world.table, random_policy, 1.0).V
    is_optimal, grids = exact.solve_mdp(world.table, 1.0).best, []
    for label, V in values_by_label.items():
        is_greedy = find_greedy_actions(problem.compute_action_values(V))
        visits = np.ones((len(V), 1), np.int64)
        tables = LearnedTables(label, 0, V[:, None], visits, is_greedy.astype(float))
        caption = f"greedy policy: {'not ' * bool((is_greedy & ~is_optimal).any())}optimal"
        grids.append(GridPlot(tables, label, 0, None, caption, shows_policy=True))
    history = np.array([sweep.V for sweep in sweeps])
    lines = [
        PlotLine(world.format_state(S), np.arange(len(history), dtype=float), Curve(history[:, S]))
        for S in map(world.find_state, _PLOTTED_CELLS)
    ]
    plot = Plot("sweep k", "value", lines, y_range=(float(history.min()), 0))
    description = "The random policy, γ 1, reward −1 a step; k synchronous sweeps from 0"
    return world, description, FigureContent([plot], grids)


DEMONSTRATION_BY_FIGURE: dict[str, Callable[[], Demonstration]] = {
    "backups": _build_backups_figure,
    "off-policy": _build_off_policy_figure,
    "evaluation": _build_evaluation_figure,
    "targets": _build_targets_figure,
}
