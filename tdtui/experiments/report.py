"""The content of an experiment's report, independent of how it is rendered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from tdtui.experiments import plots, summary_tables
from tdtui.experiments.batch import LearnedTables
from tdtui.experiments.experiment import Experiment
from tdtui.experiments.figures import FigureSpec
from tdtui.experiments.measures import MEASURES, is_prediction, select_reward_measure
from tdtui.experiments.plots import GridPlot, Plot
from tdtui.experiments.references import (
    compute_final_references,
    compute_reference_level,
    describe_unreachable_goal,
)
from tdtui.experiments.result import Result
from tdtui.formatting import format_count, format_significant
from tdtui.learning.fixed_policy import resolve_fixed_policy
from tdtui.settings import (
    SETTINGS,
    WORLD_OVERRIDE_KEYS,
    Setting,
    Settings,
    find_differing_settings,
    make_default_settings,
)
from tdtui.solver import step_limit
from tdtui.solver.exact import NoFiniteSolutionError
from tdtui.worlds.mdp import MDP

MAX_PLOT_LINES = 8  # the number of distinguishable colours
MAX_GRID_PLOTS = 4

type ProgressReporter = Callable[[float], None]  # receives the completed fraction
type _CurveGroup = tuple[str, Sequence[Result]]  # a plot's title and results


@dataclass(frozen=True)
class Report:
    title: str
    world: MDP
    trials: Mapping[str, Sequence[Result]]
    descriptions: Sequence[str]  # the settings, a line for each trial
    plots: Sequence[Plot]
    grids: Sequence[GridPlot]
    notes: Sequence[str]
    warning: str = ""  # why the runs almost never reach a goal
    figure: FigureSpec | None = None
    has_custom_labels: bool = False

    @property
    def results(self) -> list[Result]:
        return [result for trial in self.trials.values() for result in trial]

    @property
    def has_intervals(self) -> bool:
        """Whether any plotted line has a confidence band."""
        return any(line.y.low is not None for plot in self.plots for line in plot.lines)


def build_run_report(
    experiment: Experiment,
    on_progress: ProgressReporter = lambda _: None,
    sweep: str | None = None,
    shows_curves: bool = False,
) -> Report:
    """Run `experiment`, and return its report.

    `sweep` names a setting for the x axis. With `shows_curves`, a sweep also has learning curves.
    """
    setting, world = plots.select_sweep_setting(experiment.variants, sweep), experiment.world
    experiment, notes = _resolve_default_measure(experiment)
    results = experiment.run(on_progress)

    report_plots = []
    shows_curves = shows_curves or not setting or (not sweep and len(results) <= MAX_PLOT_LINES)
    curve_groups = _group_curves(results, setting) if shows_curves else []
    for measure in experiment.displayed_measures:
        report_plots += _build_measure_plots(results, measure, setting, curve_groups)
    if setting and 0 < sum(len(group) for _, group in curve_groups) < len(results):
        notes.append("Only some of the learning curves are shown; --csv and --json hold all.")
    notes += _describe_undefined_points(experiment, results)
    if "greedy-return" in experiment.displayed_measures and any(
        "loops" in result.paths for result in results
    ):
        notes.append(
            "A greedy policy that loops goes on until the step limit, which shows in its return."
        )
    if "error" in experiment.displayed_measures:
        notes.append(_describe_error_reference(experiment))
    notes += _describe_schedule(experiment) + describe_divergence(results)
    if any(len(plot.lines) > MAX_PLOT_LINES for plot in report_plots):
        notes.append(
            f"The chart shows the first {MAX_PLOT_LINES} lines; --csv and --json hold all."
        )
    stages = [world.get_stage(int(result.each["steps"][0]) - 1) for result in results]
    grids = [
        build_grid_plot(result, result.first_run, colour)
        for colour, result in enumerate(results if len(results) <= MAX_GRID_PLOTS else [])
        if result.settings.seed not in result.diverged_seeds and stages[colour] is stages[0]
    ]
    return Report(
        title=world.title or world.base_name,
        world=stages[0],
        trials={"": results},
        descriptions=[describe_experiment(experiment)],
        plots=[replace(plot, lines=plot.lines[:MAX_PLOT_LINES]) for plot in report_plots],
        grids=grids,
        notes=notes,
        warning=_describe_unreachable_goal(results),
        has_custom_labels=bool(experiment.labels),
    )


def _resolve_default_measure(experiment: Experiment) -> tuple[Experiment, list[str]]:
    """Return `experiment` with a measure that can be computed, and notes on that choice."""
    world, primary_measure = experiment.world, experiment.displayed_measures[0]
    if experiment.measures or primary_measure in ("return", "cumulative-reward"):
        return experiment, []
    if primary_measure == "length":
        return experiment, [
            "Steps are shown, since every episode that ends here has the same return."
        ]
    try:
        compute_final_references(world, experiment.variants, experiment.budget)
    except NoFiniteSolutionError as error:
        fallback_measure = select_reward_measure(
            world, experiment.variants, experiment.budget.is_in_steps
        )
        return replace(experiment, measures=[fallback_measure]), [f"No error is shown: {error}"]
    return experiment, []


def _describe_error_reference(experiment: Experiment) -> str:
    """Describe the exact values that each variant of `experiment` has its error measured from."""
    variants = experiment.variants
    references = compute_final_references(experiment.world, variants, experiment.budget)
    titles_by_reference: dict[str, dict[str, None]] = {}
    for settings, reference in zip(variants, references, strict=True):
        titles_by_reference.setdefault(reference.name, {})[settings.algorithm.title] = None
    has_several_worlds = not set(find_differing_settings(variants)).isdisjoint(WORLD_OVERRIDE_KEYS)
    if len(titles_by_reference) > MAX_GRID_PLOTS or has_several_worlds:
        description = "Each variant's error is against the exact values that it converges to."
    elif len(titles_by_reference) == 1:
        description = f"The error is against the {references[0].name}."
    else:
        clauses = (
            f"the {name} for {' and '.join(titles)}" for name, titles in titles_by_reference.items()
        )
        description = f"The error is against {', and '.join(clauses)}."
    exploring_variants = [
        variant
        for variant in variants
        if variant.algorithm.is_on_policy and variant.actor.effective_epsilon
    ]
    if any(map(is_prediction, exploring_variants)):
        description += " A policy's values allow for its exploring."
    if any(variant.actor.epsilon_decay != "none" for variant in exploring_variants):
        epsilon_text = "its limit" if experiment.budget.is_in_steps else "the last episode's ε"
        description += f" As ε decays, the answer is that for {epsilon_text}."
    if len({variant.algorithm.value_kind for variant in variants}) > 1:
        description += (
            f" V's error is over {experiment.world.state_noun}s and Q's over actions, "
            "so their sizes differ anyway."
        )
    return description


def _describe_undefined_points(experiment: Experiment, results: Sequence[Result]) -> list[str]:
    """Return a note if a displayed curve is missing, since some run finished no episode."""
    for measure, result in product(experiment.displayed_measures, results):
        if len(result.finite_runs) and result.estimate(measure) is None:
            return [
                f"A run of {result.label} finished no episode, so it has no mean "
                f"{MEASURES[measure].label}. Measure cumulative-reward, or take more steps."
            ]
    return []


def _describe_schedule(experiment: Experiment) -> list[str]:
    """Return a note on the map that exact values refer to, if the world changes."""
    budget = experiment.budget
    steps = [
        step
        for step in experiment.world.change_steps
        if not budget.is_in_steps or step < budget.count
    ]
    if not steps or not any(
        MEASURES[name].is_value_based for name in experiment.displayed_measures
    ):
        return []
    return [f"Exact values and returns are those of the map after step {steps[-1]:,}, throughout."]


def _group_curves(results: Sequence[Result], setting: Setting | None) -> list[_CurveGroup]:
    """Divide `results` among plots of learning curves: one, or one for each line of a large sweep.

    A line with more values of `setting` than colours keeps evenly spaced ones.
    """
    if not setting or len(results) <= MAX_PLOT_LINES:
        return [("", results[: MAX_PLOT_LINES + 1])]
    groups: list[_CurveGroup] = []
    for label, group in plots.group_sweep_results(results, setting)[:MAX_PLOT_LINES]:
        indices = np.linspace(0, len(group) - 1, min(len(group), MAX_PLOT_LINES)).round()
        groups.append((label, [group[int(index)] for index in indices]))
    return groups


def _build_measure_plots(
    results: Sequence[Result],
    measure: str,
    setting: Setting | None,
    curve_groups: Sequence[_CurveGroup],
) -> list[Plot]:
    """Return the learning curves of `measure`, then any sweep over `setting`, with tables."""
    report_plots = [
        replace(build_curves_with_levels(group, measure), title=title)
        for title, group in curve_groups
    ]
    if setting:
        sweep_plot = plots.build_sweep_plot(results, setting, measure)
        report_plots.append(
            replace(sweep_plot, tables=[summary_tables.build_points_table(sweep_plot)])
        )
    table = summary_tables.build_summary_table(
        results, measure, include_details=measure == results[0].measures[0]
    )
    index = max(0, len(curve_groups) - 1)  # below the last curves, or else the sweep
    report_plots[index] = replace(report_plots[index], tables=[*report_plots[index].tables, table])
    return report_plots


def build_curves_with_levels(results: Sequence[Result], measure: str) -> Plot:
    """Plot the curves of `measure`. If it is value-based, mark each exact value with a line."""
    plot = plots.build_curves_plot(results, measure)
    if not MEASURES[measure].is_value_based:
        return plot
    labels_by_level: dict[str, list[str]] = {}
    level_by_text = {}
    for result in results[:MAX_PLOT_LINES]:
        level = compute_reference_level(result.world, result.settings, result.budget, measure)
        if level is not None:
            level_by_text[format_significant(level)] = level
            labels_by_level.setdefault(format_significant(level), []).append(result.label)
    levels = []
    for text, names in labels_by_level.items():
        subject = names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
        label = f"exact: {text}" if len(names) == len(results) else f"exact for {subject}: {text}"
        levels.append((label, level_by_text[text]))
    return replace(plot, reference_levels=levels)


def build_grid_plot(result: Result, run: LearnedTables, colour: int) -> GridPlot:
    """Build the grid of one `run`, with a footnote on the paths of all the runs in `result`."""
    title = f"{run.label.removesuffix(f', seed {run.seed}')}, seed {run.seed}"
    footnote = ""
    if result.runs > 1 and result.has_paths:
        footnote = f"of {result.runs:,} runs: {summary_tables.format_path_summary(result)}"
    return GridPlot.from_tables(result.final_world, run, title, colour)._replace(footnote=footnote)


def describe_experiment(experiment: Experiment) -> str:
    """Describe the size of `experiment` and the settings that all its variants share."""
    variants, run_count, world = experiment.variants, experiment.run_count, experiment.world
    parts = [f"{format_count(run_count, 'run')} of {experiment.budget.describe()}"]
    defaults = Settings(max_steps=make_default_settings(world).max_steps)
    omitted_keys = [*find_differing_settings(variants), "algo", "seed", "policy"]
    for key in dict.fromkeys(key for variant in variants for key in variant.used_keys):
        using_variant = next(variant for variant in variants if variant.uses_setting(key))
        is_always_shown = key in (
            "alpha",
            "gamma",
            "epsilon",
            *using_variant.algorithm.setting_keys,
        )
        is_rule_parameter = key not in SETTINGS
        if key not in omitted_keys and (
            is_always_shown or is_rule_parameter or using_variant[key] != defaults[key]
        ):
            parts.append(using_variant.describe_setting(key))
    if "seed" not in find_differing_settings(variants):
        seed = variants[0].seed
        parts.append(f"seeds {seed}–{seed + run_count - 1}" if run_count > 1 else f"seed {seed}")
    return ", ".join(parts) + _describe_behaviour_policy(experiment)


def _describe_behaviour_policy(experiment: Experiment) -> str:
    """Return a clause that names a fixed policy or leader, unless the labels already do."""
    world, variants = experiment.world, experiment.variants
    actors = list(dict.fromkeys(variant.actor for variant in variants))
    fixed_policies = [(variant, resolve_fixed_policy(world, variant)) for variant in actors]
    followers = [(variant, policy.name) for variant, policy in fixed_policies if policy]
    clause = ""
    if followers and "policy" not in find_differing_settings(actors):
        name = followers[0][1]
        policy = f"the {name} policy" if name in ("random", "optimal") else name
        titles = dict.fromkeys(variant.algorithm.title for variant, _ in followers)
        scope = "" if len(followers) == len(actors) else f" in {' and '.join(titles)}"
        clause = f", following {policy}{scope}"
    if any(variant.leader for variant in variants):
        clause += f"; all learn from the same steps, those of {experiment.effective_labels[0]}"
    return clause


def _describe_unreachable_goal(results: Sequence[Result]) -> str:
    """Return a warning if the goal is out of reach. The solver runs only if goals were rare."""
    for result in results:
        if result.each["goals"].mean() >= 2 * step_limit.MIN_GOAL_PROBABILITY * result.episodes:
            return ""
    variants = [result.settings for result in results]
    return describe_unreachable_goal(results[0].final_world, variants)


def describe_divergence(results: Sequence[Result]) -> list[str]:
    """Return a note on the diverged runs in `results`, or an empty list."""
    diverged_results = [result for result in results if result.diverged]
    if not diverged_results:
        return []
    first, total = diverged_results[0], sum(result.diverged for result in diverged_results)
    has_accumulating_traces = (
        first.settings.uses_setting("trace") and first.settings.trace == "accumulating"
    )
    remedy = "a lower α or λ, or replacing traces" if has_accumulating_traces else "a lower α or γ"
    if any(result.settings.leader for result in diverged_results) and results[0].diverged:
        remedy += ". Those that learn from its steps have to stop with it, and are counted too"
    return [
        f"{format_count(total, 'run')} diverged (|δ| above 10⁹) and {'are' if total > 1 else 'is'} "
        f"left out of every mean. The first is seed {first.diverged_seeds[0]} "
        f"of {first.label}. Try {remedy}."
    ]
