"""The lab's summary table, seed list and learned grids."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from tdtui.experiments import summary_tables
from tdtui.experiments.batch import LearnedTables
from tdtui.experiments.measures import MEASURES
from tdtui.experiments.plots import GridPlot
from tdtui.experiments.result import Estimate, Result
from tdtui.formatting import format_to_width, sanitize_text
from tdtui.rendering.board import BoardOverlay, create_board, describe_path
from tdtui.rendering.charts.axes import ensure_nonempty_range
from tdtui.rendering.charts.line_chart import get_series_marker
from tdtui.rendering.styles import Line, blend
from tdtui.rendering.text_layout import (
    TextStyler,
    align_table,
    measure_width,
    select_first_fitting,
)
from tdtui.rendering.views import VALUES, Layer, build_value_layer
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP

_BARS = " ▁▂▃▄▅▆▇█"
_MIN_HISTOGRAM_WIDTH, _MAX_HISTOGRAM_WIDTH = 20, 80  # columns
_MIN_NAME_WIDTH = 16  # columns


@dataclass(frozen=True)
class VariantEntry:
    """One variant, and what is known of it so far."""

    label: str
    result: Result | None = None
    # The result is from before the last change.
    is_stale: bool = field(default=False, compare=False)
    is_dimmed: bool = False
    reference_level: float | None = None  # the score of the reference solution
    previous: Result | None = None  # from before its rule was edited

    def apply_dimming(self, styler: TextStyler, colour: str) -> str:
        return blend(colour, styler.palette.background, 0.45) if self.is_dimmed else colour

    def get_colour(self, styler: TextStyler, index: int) -> str:
        return self.apply_dimming(styler, styler.palette.series[index])


def format_aligned_numbers(values: Sequence[float | None]) -> list[str]:
    """Format `values` with the same number of decimals."""
    return summary_tables.format_estimates(
        [None if value is None or math.isnan(value) else Estimate(value, None) for value in values]
    )


def get_reference_label(measure: str) -> str:
    return "true value" if measure == "start-value" else "with true values"


def render_status_bar(
    styler: TextStyler,
    width: int,
    size_label: str,
    progress_label: str,
    progress: float | None,
    title: str,
) -> Line:
    """Render the lab's status bar. `progress` is from 0 to 1, or None when idle."""
    left = [
        styler.highlight(" lab ", styler.palette.accent),
        styler(f"  {sanitize_text(size_label)}  "),
    ]
    if progress is not None:
        length = min(24, width // 8)
        filled_length = int(progress * length)
        left += [
            styler("━" * filled_length, styler.palette.accent),
            styler.style_border("╌" * (length - filled_length) + " "),
        ]
    return styler.align_ends(
        [*left, styler.style_dim(f"{progress_label} ")], [styler.style_bold(f"{title} ")], width
    )


def render_summary_table(
    styler: TextStyler,
    entries: Sequence[VariantEntry],
    focus_index: int,
    measure: str,
    width: int,
    height: int,
) -> list[Line]:
    palette = styler.palette
    names = [[styler.style_dim(f"    {MEASURES[measure].heading}")]]
    names += [
        _render_variant_name(styler, entry, index, index == focus_index)
        for index, entry in enumerate(entries)
    ]
    name_width, inner_width = max(map(measure_width, names)), width
    columns = _build_columns(styler, entries, measure, inner_width - name_width)
    columns_width = _measure_columns(columns)
    name_width = min(name_width, max(_MIN_NAME_WIDTH, inner_width - columns_width))
    unused_width = inner_width - name_width - columns_width
    histogram_width = (
        min(unused_width - 3, _MAX_HISTOGRAM_WIDTH)
        if unused_width - 3 >= _MIN_HISTOGRAM_WIDTH
        else 0
    )
    gap = 2 + max(0, min(6, (unused_width - histogram_width - 3) // max(1, len(columns))))

    colours = [palette.dim, *(entry.apply_dimming(styler, palette.foreground) for entry in entries)]
    texts = [
        list(columns),
        *([cells[i] for cells in columns.values()] for i in range(len(entries))),
    ]
    # The empty first column puts a gap after the names, which have several styles.
    rows = [
        [styler(text, colour) for text in ("", *row)]
        for row, colour in zip(texts, colours, strict=True)
    ]
    align = "".join(
        "<" if any(map(str.isalpha, "".join(cells))) else ">" for cells in columns.values()
    )
    table = align_table(rows, f"<{align}", gap, styler.base_style)
    body = [[*styler.fit(name, name_width), *line] for name, line in zip(names, table, strict=True)]
    if histogram_width:
        for line, bars in zip(
            body, _render_histograms(styler, entries, measure, histogram_width), strict=True
        ):
            line += [styler("   "), bars]
    title = [styler.style_bold("Summary"), styler.style_dim(" mean of the seeds ± 95%")]
    if histogram_width:
        score_text = "totals" if MEASURES[measure].is_cumulative else "means over the whole run"
        title.append(styler.style_dim(f" · bars: seeds' {score_text}"))
    keys = [
        *styler.format_key_hint(f"1-{len(entries)}", "choose"),
        styler("  "),
        *styler.format_key_hint("a", "add or drop"),
    ]
    return styler.draw_panel(title, body, width, height, keys)


def _render_variant_name(
    styler: TextStyler, entry: VariantEntry, index: int, is_selected: bool
) -> Line:
    colour = entry.get_colour(styler, index)
    pointer = styler.style_bold("▸", styler.palette.accent) if is_selected else styler(" ")
    number = styler(f"{index + 1}{get_series_marker(index, styler.display) or ' '} ", colour)
    return [pointer, number, styler(sanitize_text(entry.label), colour, bold=is_selected)]


def _measure_columns(columns: dict[str, list[str]]) -> int:
    return sum(max(map(cell_len, [heading, *cells])) + 2 for heading, cells in columns.items())


def _build_columns(
    styler: TextStyler, entries: Sequence[VariantEntry], measure: str, available_width: int
) -> dict[str, list[str]]:
    """Return the cells of each column by heading, in the most detailed form that fits."""
    results = [entry.result for entry in entries if entry.result]
    if not results:
        return {}
    score_column_count = (
        len(summary_tables.build_summary_table(results, measure, include_details=False)[0]) - 1
    )
    listed = []
    for heading, *cells in list(
        zip(*summary_tables.build_summary_table(results, measure), strict=True)
    )[1:]:
        remaining_cells = iter(cells)
        listed.append(
            (heading, [styler(next(remaining_cells)).text if e.result else "" for e in entries])
        )
    measured, others = dict(listed[:score_column_count]), dict(listed[score_column_count:])
    verbose = {"falls per run" if name == "falls" else name: c for name, c in others.items()}
    others = {"falls/run" if name == "falls" else name: c for name, c in others.items()}
    levels = [entry.reference_level for entry in entries]
    reference = (
        {get_reference_label(measure): format_aligned_numbers(levels)}
        if set(levels) != {None}
        else {}
    )

    without_margins = {
        name: [cell.partition(" ")[0] for cell in cells] for name, cells in measured.items()
    }
    abbreviated = {
        name: [c.replace(" steps ", ": ") for c in cells] for name, cells in others.items()
    }
    last = dict(list(without_margins.items())[-1:])
    for columns in (
        measured | reference | verbose,
        measured | reference | others,
        measured | verbose,
        measured | others,
        without_margins | others,
        without_margins | abbreviated,
    ):
        if _measure_columns(columns) <= available_width:
            return columns
    return last | abbreviated if _measure_columns(last | abbreviated) <= available_width else last


def _render_histograms(
    styler: TextStyler, entries: Sequence[VariantEntry], measure: str, width: int
) -> list[Segment]:
    """Render the axis range, then a histogram of the per-seed means of each entry."""
    means = [
        entry.result.get_run_means(measure) if entry.result else np.zeros(0) for entry in entries
    ]
    means = [values[~np.isnan(values)] for values in means]  # NaN if it finished no episode
    all_means = np.concatenate(means)
    if not len(all_means):
        return [styler("")] * (len(entries) + 1)
    low, high = ensure_nonempty_range(float(all_means.min()), float(all_means.max()))
    left, right = (
        styler(f"{format_to_width(low, 7)} ").text,
        styler(f" {format_to_width(high, 7)}").text,
    )
    rows = [styler.style_dim(left + right.rjust(width - len(left), "╌"))]
    for index, (entry, values) in enumerate(zip(entries, means, strict=True)):
        counts, _ = np.histogram(values, width, (low, high))
        eighths = np.ceil(7 * counts / counts.max(initial=1)).astype(int)
        rows.append(
            styler("".join(_BARS[level] for level in eighths), entry.get_colour(styler, index))
        )
    return rows


class NotableSeed(NamedTuple):
    rank: str
    description: str  # the same, for a sentence
    seed: int
    score: str  # its mean over the whole run, or nothing if it diverged


def _are_all_seeds_tied(result: Result, measure: str) -> bool:
    scores = result.get_run_means(measure)
    return len(scores) > 0 and bool(np.allclose(scores, scores[0], rtol=1e-9, atol=1e-12))


def list_notable_seeds(result: Result, measure: str) -> list[NotableSeed]:
    """List the best, median and worst seeds (only one if all tie), and the first to diverge."""
    notable_seeds = []
    if _are_all_seeds_tied(result, measure):
        seed = int(result.finite_runs["seed"][0])
        notable_seeds.append(
            NotableSeed(
                "first", "one", seed, *format_aligned_numbers([result.get_seed_mean(measure, seed)])
            )
        )
    elif seeds := result.ranked(measure):
        ranks = MEASURES[measure].rank_names
        scores = format_aligned_numbers([result.get_seed_mean(measure, seed) for seed in seeds])
        for rank, seed, score in zip(ranks, seeds, scores, strict=True):
            notable_seeds.append(NotableSeed(rank, f"the {rank}", seed, score))
    if result.diverged:
        notable_seeds.append(
            NotableSeed("diverged", "the first to diverge", result.diverged_seeds[0], "")
        )
    return notable_seeds


def render_seed_list(
    styler: TextStyler, entry: VariantEntry, index: int, measure: str, width: int, height: int
) -> list[Line]:
    foreground, body = entry.apply_dimming(styler, styler.palette.foreground), []
    result = entry.result
    for notable in list_notable_seeds(result, measure) if result else ():
        left = [
            styler.style_dim(f"{notable.rank:<8} seed"),
            styler(f" {notable.seed}", foreground, bold=True),
        ]
        body.append(styler.align_ends(left, [styler(notable.score, foreground)], width))
    if result and len(result.finite_runs) > 1 and _are_all_seeds_tied(result, measure):
        body.append([styler.style_dim(f"all {len(result.finite_runs):,} score this")])
    colour = styler.palette.series[index]
    names = (
        [styler.style_bold(sanitize_text(name), colour)] for name in (entry.label, f"{index + 1}")
    )
    titles = ([styler.style_bold("Seeds of "), *name] for name in names)
    title = select_first_fitting(width - 9, *titles)
    notes = f"{MEASURES[measure].score_name}, whole run", "over the whole run"
    note = select_first_fitting(width - 1, *([styler.style_dim(text)] for text in notes))
    body.insert(0, styler.align_ends([], note, width))
    return styler.draw_panel(title, body, width, height, styler.format_key_hint("o", "open"))


@dataclass(frozen=True)
class DisplayedSeed:
    """A variant's median seed. Until that is known, its first stands in."""

    index: int
    entry: VariantEntry
    seed: int | None
    median: LearnedTables | None = field(compare=False)

    @property
    def learned(self) -> LearnedTables | None:
        result = self.entry.result
        if self.median or result is None:
            return self.median
        return None if result.first_run.seed in result.diverged_seeds else result.first_run


def _build_layer(world: MDP, tables: LearnedTables) -> Layer:
    return build_value_layer(world, tables.values, tables.visits > 0, tables.action_preferences)


def render_grids(
    styler: TextStyler,
    world: MDP,
    seeds: Sequence[DisplayedSeed],
    width: int,
    height: int,
) -> list[list[Line]]:
    """Render the grid of each of `seeds` in a panel of `width` by `height`, on one scale."""
    layers = {
        displayed.index: _build_layer(world, tables)
        for displayed in seeds
        if (tables := displayed.learned)
    }
    panels = []
    for displayed in seeds:
        entry, tables = displayed.entry, displayed.learned
        body: list[Line] = []
        seed_label: Line = []
        path_caption: Line = []
        if tables:
            path = GridPlot.from_tables(world, tables, "", displayed.index).path
            scale = VALUES.compute_scale(list(layers.values()))
            board = create_board(world, width, height - 2, styler.display, has_diagram=False)
            body = board.draw(layers[displayed.index], scale, BoardOverlay(path))
            seed_label = [styler.style_dim("median seed" if displayed.median else "first seed")]
            if path and isinstance(world, World):
                captions = (
                    [styler.style_dim(describe_path(world, path, brief))] for brief in (False, True)
                )
                path_caption = select_first_fitting(width, *captions)
        if entry.is_dimmed:
            body = [list(Segment.apply_style(line, post_style=Style(dim=True))) for line in body]
        title = [
            styler.style_bold(sanitize_text(entry.label), entry.get_colour(styler, displayed.index))
        ]
        body.append(styler.center(path_caption, width))
        panels.append(styler.draw_panel(title, body, width, height, seed_label))
    return panels
