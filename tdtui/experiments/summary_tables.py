"""A report's numbers as tables of text."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from tdtui.experiments.measures import MEASURES, has_only_terminal_reward
from tdtui.experiments.plots import Plot, TextRows
from tdtui.experiments.result import Estimate, Result, estimate_mean
from tdtui.formatting import format_count, format_decimal


def choose_decimal_count(values: Sequence[float]) -> int:
    """Return the number of decimals for a column of `values`: fewer for larger magnitudes."""
    largest = max(map(abs, values), default=0.0)
    if largest >= 10_000:
        return 0
    return 1 if largest >= 10 or largest == 0 else 2 if largest >= 1 else 3


def format_estimates(column: Sequence[Estimate | None]) -> list[str]:
    """Format each estimate in `column` as mean ±margin, padded so that the means align."""
    decimals = choose_decimal_count([estimate.mean for estimate in column if estimate])

    def format_mean(value: float) -> str:
        if decimals == 0 and abs(value) >= 1:
            return f"{value:,.0f}".replace("-", "−")
        return format_decimal(round(value, decimals) or value, decimals)

    means = [format_mean(estimate.mean) if estimate else "–" for estimate in column]
    margins = [
        f" ±{estimate.margin:,.{decimals}f}" if estimate and estimate.margin is not None else ""
        for estimate in column
    ]
    margin_width = max(map(len, margins))
    return [mean + margin.ljust(margin_width) for mean, margin in zip(means, margins, strict=True)]


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, never rounding to 0% or 100%."""
    return "<1%" if 0 < fraction < 0.005 else ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def format_path_summary(result: Result, max_entries: int = 2) -> str:
    """Summarize the greedy paths, as in 17 steps 78%, loops 16%. Loops are always included."""
    run_counts: Counter[str] = Counter()
    for outcome, run_count in result.paths.items():
        if outcome == "ends":
            for state_name, ending_count in result.non_goal_terminal_counts.items():
                run_counts[f"ends at {state_name}"] = ending_count
        else:
            run_counts[format_count(outcome, "step") if isinstance(outcome, int) else outcome] = (
                run_count
            )
    entries = [text for text, _ in run_counts.most_common(max_entries)]
    if "loops" in run_counts and "loops" not in entries:
        entries = [*entries[: max(1, max_entries - 1)], "loops"]
    if result.runs > 1:
        entries = [
            f"{text} {format_percent(run_counts[text] / len(result.finite_runs))}"
            for text in entries
        ]
    return ", ".join(entries) or "–"


def transpose_columns(columns: Mapping[str, Sequence[str]]) -> TextRows:
    """Convert `columns`, keyed by heading, to a header row followed by data rows."""
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def build_summary_table(
    results: Sequence[Result], measure: str = "return", include_details: bool = True
) -> TextRows:
    """Return a row per variant. `include_details` adds falls, divergence and greedy paths."""
    columns = {MEASURES[measure].heading: [result.label for result in results]}
    columns |= _build_window_columns(results, measure)
    if not include_details:
        return transpose_columns(columns)
    if results[0].budget.is_in_steps:
        columns["episodes"] = [f"{result.episodes:,}" for result in results]
    falls = [result.falls for result in results]
    if any(estimate and estimate.mean for estimate in falls):
        format_spec = ",.1f" if results[0].runs > 1 else ",.0f"
        heading = "in a run" if measure == "falls" else "falls"
        columns[heading] = [
            format(estimate.mean, format_spec) if estimate else "–" for estimate in falls
        ]
    if any(result.diverged for result in results):
        columns["diverged"] = [f"{result.diverged:,}" for result in results]
    if any(result.has_paths for result in results):
        columns["greedy path"] = [format_path_summary(result) for result in results]
    return transpose_columns(columns)


def _build_window_columns(results: Sequence[Result], measure: str) -> dict[str, list[str]]:
    """Return the columns of `measure` in the early and the late window, by heading."""
    first, definition = results[0], MEASURES[measure]
    early_size, late_size = first.window_sizes
    unit = " steps" if first.budget.is_in_steps else ""
    columns = {
        f"first {early_size:,}{unit}": [result.estimate(measure, "early") for result in results]
    }
    has_episode_lengths = measure == "length" and not first.budget.is_in_steps
    if has_episode_lengths and early_size > 2 and has_only_terminal_reward(first.world):
        # Nothing is learned until the first episode ends, and its length would swamp the rest.
        columns = {
            "episode 1": [result.estimate_field("first_length") for result in results],
            f"2–{early_size}": [_estimate_early_length_without_first(result) for result in results],
        }
    columns[f"last {late_size:,}"] = [result.estimate(measure, "late") for result in results]
    if definition.is_cumulative:
        columns["total"] = [result.estimate(measure) for result in results]
    elif definition.is_value_based and first.window > 1:
        columns["at the end"] = [result.after(measure, result.budget.count) for result in results]
    return {heading: format_estimates(column) for heading, column in columns.items()}


def _estimate_early_length_without_first(result: Result) -> Estimate | None:
    """Estimate the mean length of episodes 2 to `result.window`."""
    runs, window = result.finite_runs, result.window
    return estimate_mean((runs["early_length"] * window - runs["first_length"]) / (window - 1))


def build_points_table(plot: Plot) -> TextRows:
    """Return a row for each x value of `plot`, with a column for each line."""
    columns = [[plot.x_label, *(plot.point_labels or {}).values()]]
    for line in plot.lines:
        estimates = [line.y.get_estimate(i) for i in range(len(line.x))]
        columns.append([line.label, *format_estimates(estimates)])
    return [list(row) for row in zip(*columns, strict=True)]


def build_minima_table(plot: Plot, heading: str) -> TextRows:
    """Return a row for each line of `plot`, with its minimum under `heading`."""
    values = list((plot.point_labels or {}).values())
    indices = [int(np.nan_to_num(line.y.mean, nan=np.inf).argmin()) for line in plot.lines]
    estimates = [
        line.y.get_estimate(index) for line, index in zip(plot.lines, indices, strict=True)
    ]
    return transpose_columns(
        {
            "": [line.label for line in plot.lines],
            f"best {plot.x_label}": [values[index] for index in indices],
            heading: format_estimates(estimates),
        }
    )
