"""Run the trials of a published figure, and build its plots and grids."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tdtui.experiments import demonstrations, plots, summary_tables
from tdtui.experiments.batch import LOOPS_CODE, LearnedTables, train_single_run
from tdtui.experiments.experiment import Experiment
from tdtui.experiments.figures import FigureSpec, Trial
from tdtui.experiments.limits import RUNS_SETTING
from tdtui.experiments.plots import FigureContent, GridPlot, Plot, PlotLine
from tdtui.experiments.report import (
    ProgressReporter,
    Report,
    build_curves_with_levels,
    build_grid_plot,
    describe_divergence,
    describe_experiment,
)
from tdtui.experiments.result import Curve, Result
from tdtui.experiments.theory import compute_lambda_weights
from tdtui.formatting import format_count, format_decimal
from tdtui.settings import SETTINGS, Settings, variants
from tdtui.solver import exact
from tdtui.worlds.load import load_world
from tdtui.worlds.mdp import MDP

type Results = Sequence[Result]

_TYPICAL_RUN_NOTE = "Each grid shows one run, whose greedy path has the commonest length."


def build_figure_report(
    figure: FigureSpec, run_count: object = None, on_progress: ProgressReporter = lambda _: None
) -> Report:
    """Run the trials of `figure`, and return its report.

    `run_count` replaces the first trial's count. It only lowers those of later, longer trials.
    """
    requested_count = None if run_count is None else int(RUNS_SETTING.parse(run_count))
    if not figure.trials:
        world, description, content = demonstrations.DEMONSTRATION_BY_FIGURE[figure.name]()
        notes = ["This figure has no runs to average."] if requested_count else []
        return Report(
            figure.title, world, {}, [description], content.plots, content.grids, notes, "", figure
        )

    world, first_run_count = load_world(figure.world), requested_count or figure.trials[0].run_count
    experiments = [
        Experiment(
            world,
            _build_trial_variants(world, trial),
            trial.episode_count,
            min(first_run_count, trial.run_count) if i else first_run_count,
            trial.window,
            figure.smoothing_window,
            trial.measures,
            trial.step_count,
        )
        for i, trial in enumerate(figure.trials)
    ]
    sizes = [
        experiment.run_count * experiment.budget.point_count * len(experiment.variants)
        for experiment in experiments
    ]
    trials: dict[str, list[Result]] = {}

    def report_trial_progress(fraction: float) -> None:
        """Convert `fraction` of the current trial to a fraction of all trials, and report it."""
        on_progress((sum(sizes[: len(trials)]) + fraction * sizes[len(trials)]) / sum(sizes))

    descriptions = []
    for trial, experiment in zip(figure.trials, experiments, strict=True):
        trials[trial.name] = experiment.run(report_trial_progress)
        name = f"{trial.name.capitalize()}: " if trial.name else ""
        descriptions.append(name + describe_experiment(experiment))
    content = _BUILDER_BY_FIGURE[figure.name](*trials.values())
    notes = [*content.notes]
    if not content.reports_divergence:
        notes += describe_divergence([result for trial in trials.values() for result in trial])
    world = trials[figure.trials[0].name][0].final_world  # the map that the grids are drawn on
    return Report(
        figure.title, world, trials, descriptions, content.plots, content.grids, notes, "", figure
    )


def _build_trial_variants(world: MDP, trial: Trial) -> list[Settings]:
    """Return the variants of `trial.settings`, then those with its `extra_settings` applied."""
    trial_variants = variants(world, trial.settings)
    if trial.extra_settings:
        trial_variants += variants(world, {**trial.settings, **trial.extra_settings})
    return trial_variants


def _build_curves_with_table(
    results: Results, measure: str, y_range: tuple[float, float] | None = None
) -> Plot:
    """Plot `measure` per episode for each of `results`, with a summary table below."""
    plot = build_curves_with_levels(results, measure)
    return replace(
        plot, y_range=y_range, tables=[summary_tables.build_summary_table(results, measure)]
    )


def _replay_seed(result: Result, seed: int, episodes: int | None = None) -> LearnedTables:
    """Retrain the variant of `result` with `seed` for `episodes` episodes (default: all)."""
    settings = replace(result.settings, seed=seed)
    return train_single_run(result.world, settings, episodes or result.episodes, result.label)


def _build_typical_grids(results: Results) -> list[GridPlot]:
    """Return a grid for each of `results`, from a run with the most common greedy path length."""
    return [
        build_grid_plot(result, _replay_seed(result, result.typical_seed), i)
        for i, result in enumerate(results)
    ]


def _build_cliff_figure(results: Results) -> FigureContent:
    """Plot the return per episode, with a grid of each variant's typical greedy path."""
    notes = [_TYPICAL_RUN_NOTE] if results[0].runs > 1 else []
    return FigureContent(
        [_build_curves_with_table(results, "return", y_range=(-100, -15))],
        _build_typical_grids(results),
        notes,
    )


def _build_windy_figure(results: Results) -> FigureContent:
    """Plot episodes against mean time steps, with grids of a path to the goal and of a loop."""
    [result] = results
    steps = np.concatenate([[0.0], result.mean_length.cumsum()])
    line = PlotLine(result.label, steps, Curve(np.arange(float(len(steps)))))
    table = summary_tables.build_summary_table(results, "length")
    plot = Plot("time step", "episodes", [line], y_range=(0, result.episodes), tables=[table])
    looping_seeds = result.finite_runs["seed"][result.finite_runs["end"] == LOOPS_CODE].tolist()
    seeds = dict.fromkeys([result.typical_seed, *looping_seeds[:1]])
    grids = [
        build_grid_plot(result, _replay_seed(result, seed), 0)._replace(footnote="")
        for seed in seeds
    ]
    early, late = summary_tables.format_estimates(
        [result.estimate("length", part) for part in ("early", "late")]
    )
    note = (
        f"An episode takes {early.strip()} steps in the first {result.window}, and {late.strip()} "
        f"in the last {result.window}. The greedy path loops in {len(looping_seeds):,} of "
        f"{format_count(result.runs, 'run')} "
        f"({summary_tables.format_percent(len(looping_seeds) / result.runs)})."
    )
    if len(grids) > 1:
        note += " One grid shows the commonest length of those that arrive, and the other a loop."
    return FigureContent([plot], grids, [note])


def _build_lambda_figure(results: Results) -> FigureContent:
    return FigureContent([_build_curves_with_table(results, "return", y_range=(-150, -15))])


def _build_n_step_figure(results: Results) -> FigureContent:
    """Plot the bias and spread of the start value against n. At ε 1 that value is the mean of Q."""
    position_by_value, plot = plots.build_setting_axis(results, SETTINGS["n"])
    true_value = exact.solve_mdp(results[0].world.table, results[0].settings.gamma, 1.0).start_value
    errors = [result.finite_runs["start_mean_q"] - true_value for result in results]
    biases, spreads = np.array([(abs(error.mean()), error.std()) for error in errors]).T
    parts = {"bias": biases, "spread (sd)": spreads, "total (RMS)": np.hypot(biases, spreads)}
    x = np.array(list(position_by_value.values()))
    plot = replace(
        plot,
        y_label=f"error in the start's value, truly {format_decimal(true_value, 1)}",
        lines=[PlotLine(label, x, Curve(y)) for label, y in parts.items()],
        y_range=(0, float(np.hypot(biases, spreads).max())),
    )
    return FigureContent([replace(plot, tables=[summary_tables.build_points_table(plot)])])


def _build_forbidden_figure(results: Results) -> FigureContent:
    """Plot the return and the steps per episode, with a grid of a typical greedy path."""
    figure_plots = [
        _build_curves_with_table(results, "return"),
        plots.build_curves_plot(results, "length"),
    ]
    return FigureContent(
        figure_plots,
        _build_typical_grids(results),
        [_TYPICAL_RUN_NOTE] if results[0].runs > 1 else [],
    )


def _build_step_size_figure(interim: Results, asymptotic: Results) -> FigureContent:
    """Plot the mean return against α for short (`interim`) and long (`asymptotic`) runs."""
    figure_plots = []
    for title, results in (("Interim", interim), ("Asymptotic", asymptotic)):
        plot = plots.build_sweep_plot(results, SETTINGS["alpha"])
        figure_plots.append(
            replace(
                plot,
                title=title,
                y_range=(-160, 0),
                tables=[summary_tables.build_points_table(plot)],
            )
        )
    return FigureContent(figure_plots)


def _build_dyna_figure(results: Results) -> FigureContent:
    return FigureContent([_build_curves_with_table(results, "length", y_range=(0, 800))])


def _build_changing_maze_figure(results: Results) -> FigureContent:
    """Plot the cumulative reward by step, with each variant's first run on the final map."""
    [change_step] = results[0].world.change_steps
    plot = _build_curves_with_table(results, "cumulative-reward")
    return FigureContent(
        [replace(plot, title=f"The wall changes after step {change_step:,}")],
        [build_grid_plot(result, result.first_run, i) for i, result in enumerate(results)],
    )


def _build_random_walk_figure(results: Results) -> FigureContent:
    """Plot one run's state values after 1, 10 and 100 episodes, and all variants' RMS errors."""
    example = results[1]  # TD(0) with α 0.1, as in the book
    table, settings = example.world.table, example.settings
    cells = np.flatnonzero(table.is_actionable)
    x, uniform_policy = cells.astype(float), np.full(table.shape, 1 / table.shape[1])
    lines = [PlotLine("at first", x, Curve(np.full(len(x), settings.q0)))]
    for episodes in (1, 10, 100):
        V = _replay_seed(example, settings.seed, episodes).values[cells, 0]
        lines.append(PlotLine(f"after {format_count(episodes, 'episode')}", x, Curve(V)))
    true_values = exact.evaluate_policy(table, uniform_policy, settings.gamma).V[cells]
    estimates = Plot(
        "cell",
        "estimated value",
        [*lines, PlotLine("true values", x, Curve(true_values), is_exact=True)],
        title=f"One run of {example.label}",
        y_range=(0, 1),
        point_labels={position: f"{position:.0f}" for position in x.tolist()},
    )
    columns = {"error": [result.label for result in results]}
    for episode in (max(1, example.episodes // 4), example.episodes):
        estimates_after = [result.after("error", episode) for result in results]
        columns[f"after {episode}"] = summary_tables.format_estimates(estimates_after)
    errors = replace(
        plots.build_curves_plot(results, "error"),
        title="All the runs",
        y_range=(0, 0.25),
        tables=[summary_tables.transpose_columns(columns)],
    )
    return FigureContent([estimates, errors])


def _build_alpha_sweep_plot(results: Results) -> Plot:
    """Plot the error against α, omitting each point at which any run diverged."""
    plot = plots.build_sweep_plot(results, SETTINGS["alpha"], "error", skip_diverged=True)
    algorithm = f"{results[0].settings.algorithm.title}, "
    lines = [line._replace(label=line.label.removeprefix(algorithm)) for line in plot.lines]
    plot = replace(plot, lines=lines, y_range=(0.25, 0.55), has_log_x=False)
    return replace(plot, tables=[summary_tables.build_minima_table(plot, "error there")])


def _build_n_step_td_figure(results: Results) -> FigureContent:
    return FigureContent([_build_alpha_sweep_plot(results)])


def _build_td_lambda_figure(results: Results) -> FigureContent:
    """Plot the error against α for each λ, and the λ-return's weights of the n-step returns."""
    steps = 20
    n = np.arange(1.0, steps + 1)
    weights = Plot(
        "n",
        "weight of the n-step return",
        [
            PlotLine(f"λ {lam}", n, Curve(compute_lambda_weights(lam, steps)))
            for lam in (0, 0.4, 0.8, 0.9)
        ],
        title=f"What the λ-return averages, {steps} steps before the end",
        y_range=(0, 1),
    )
    notes = [f"The return of all {steps} steps gets whatever weight is left."]
    if any(result.diverged for result in results):
        notes.append("A line has no point where any of its runs diverged (|δ| above 10⁹).")
    return FigureContent(
        [_build_alpha_sweep_plot(results), weights], (), notes, reports_divergence=True
    )


def _build_max_bias_figure(results: Results) -> FigureContent:
    """Plot the learned start value against the exact one, and the return per episode."""
    start = build_curves_with_levels(results, "start-value")
    start = replace(
        start,
        tables=[summary_tables.build_summary_table(results, "start-value", include_details=False)],
    )
    return FigureContent([start, _build_curves_with_table(results, "return")])


def _build_epsilon_figure(results: Results) -> FigureContent:
    """Plot the learned and the exact greedy path length against ε."""
    world, gamma = results[0].world, results[0].settings.gamma
    position_by_value, plot = plots.build_setting_axis(results, SETTINGS["epsilon"])
    solutions = [exact.solve_mdp(world.table, gamma, epsilon) for epsilon in position_by_value]
    lengths = [[steps for steps in result.greedy_steps or () if steps] for result in results]
    learned_steps = np.array([np.mean(run_lengths or np.nan) for run_lengths in lengths])
    x = np.array(list(position_by_value))
    lines = [
        PlotLine(f"learned by {results[0].settings.algorithm.title}", x, Curve(learned_steps)),
        PlotLine(
            "exact",
            x,
            Curve(np.array([solution.path.steps for solution in solutions], float)),
            True,
        ),
    ]
    table = {
        "ε": list((plot.point_labels or {}).values()),
        "exact best path": [
            format_count(len(solution.path.actions), "step") for solution in solutions
        ],
        "learned greedy path": [summary_tables.format_path_summary(result) for result in results],
    }
    plot = replace(
        plot,
        y_label="steps in the greedy path",
        lines=lines,
        y_range=(12, 18),
        tables=[summary_tables.transpose_columns(table)],
    )
    grids = []
    for i in (0, -2, -1):  # an ε for each of the three paths
        result, solution, name = results[i], solutions[i], f"ε {results[i].settings.epsilon}"
        exact_tables = LearnedTables(
            "", 0, solution.Q, np.ones(solution.Q.shape, np.int64), solution.policy
        )
        grids.append(
            GridPlot.from_tables(world, exact_tables, f"{name}: exact", plots.EXACT_COLOUR_INDEX)
        )
        run = _replay_seed(result, result.typical_seed)
        grids.append(GridPlot.from_tables(world, run, f"{name}: learned, seed {run.seed}", 0))
    return FigureContent([plot], grids)


_BUILDER_BY_FIGURE: dict[str, Callable[..., FigureContent]] = {
    "cliff": _build_cliff_figure,
    "windy": _build_windy_figure,
    "lambda": _build_lambda_figure,
    "n-step": _build_n_step_figure,
    "forbidden": _build_forbidden_figure,
    "step-size": _build_step_size_figure,
    "dyna": _build_dyna_figure,
    "blocking-maze": _build_changing_maze_figure,
    "shortcut-maze": _build_changing_maze_figure,
    "random-walk": _build_random_walk_figure,
    "n-step-td": _build_n_step_td_figure,
    "td-lambda": _build_td_lambda_figure,
    "max-bias": _build_max_bias_figure,
    "epsilon": _build_epsilon_figure,
}
