"""The lab's chart: each variant's mean curve inside its band, under a tab for each measure."""

from collections.abc import Sequence

import numpy as np
from rich.segment import Segment

from tdtui.experiments.measures import MEASURES
from tdtui.formatting import format_count, sanitize_text
from tdtui.rendering.charts.line_chart import ReferenceLine, Series, render_chart
from tdtui.rendering.panels.lab_summary import (
    VariantEntry,
    format_aligned_numbers,
    get_reference_label,
)
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width, select_first_fitting

_MIN_SEEDS_FOR_BAND = 5  # seeds: the band of fewer would fill the chart
_MIN_HEIGHT_FOR_LABELS = 18  # rows: with fewer, words inside the chart would hide the curves


def render_measure_tabs(
    styler: TextStyler, width: int, names: Sequence[str], measure: str
) -> tuple[Line, dict[str, int]]:
    """Render the longest form of the tabs that fits. Also return each tab's end column."""
    full_headings = {name: MEASURES[name].heading for name in names}
    short_headings = {name: heading.split()[0] for name, heading in full_headings.items()}
    key = [styler(" "), *styler.format_key_hint("g", "next")]
    # Where even the short headings do not fit, as many as do are shown, up to the selected one.
    index = names.index(measure)
    partial_headings = (
        {name: short_headings[name] for name in names[max(0, index + 1 - count) :][:count]}
        for count in range(len(names) - 1, 0, -1)
    )
    for tabs in (full_headings, short_headings, *partial_headings):
        line: Line = []
        ends = {}
        for name, heading in tabs.items():
            text = f" {heading} "
            line.append(
                styler.highlight(text, styler.palette.positive)
                if name == measure
                else styler.style_dim(text)
            )
            ends[name] = measure_width(line)
        if measure_width(line) <= width:
            break
    return select_first_fitting(width, [*line, *key], line), ends


def render_mean_curves(
    styler: TextStyler,
    entries: Sequence[VariantEntry],
    measure: str,
    tabs: Sequence[Segment],
    width: int,
    height: int,
) -> list[Line]:
    name = f"mean {MEASURES[measure].label}"
    title = list(tabs) or [styler.style_bold(name.capitalize())]
    results = [entry.result for entry in entries if entry.result]
    if not any(len(result.finite_runs) for result in results):
        placeholder = "every seed diverged" if results else "no seeds yet"
        body = [
            *([] for _ in range((height - 3) // 2)),
            styler.center([styler.style_dim(placeholder)], width),
        ]
        return styler.draw_panel(title, body, width, height)

    # What is learned changes smoothly by itself, and averaging would blur its fast start.
    smoothing_window = (
        1 if MEASURES[measure].is_value_based else results[0].get_smoothing_window(measure)
    )
    budget = results[0].budget
    series = [
        _build_series(styler, entry, index, measure, smoothing_window)
        for index, entry in enumerate(entries)
    ]
    for entry in entries:
        if (
            entry.previous
            and entry.previous.has_measure(measure)
            and len(entry.previous.finite_runs)
        ):
            mean = entry.previous.curve(measure, smoothed=smoothing_window > 1).mean
            series.append(Series("before", styler.palette.dim, budget.axis.astype(float), mean))
    shows_labels = height >= _MIN_HEIGHT_FOR_LABELS
    levels = _build_reference_lines(styler, entries, measure, shows_labels=shows_labels)
    chart = render_chart(
        series,
        width,
        height - 2,
        styler.display,
        x_label=budget.unit,
        y_label=name if shows_labels and tabs else "",
        levels=levels,
        x_range=(0, max(2, budget.count)),
        legend=shows_labels,
        label_lines=True,
    )

    notes = []
    if smoothing_window > 1:
        notes.append(
            f"smoothed over {format_count(budget.count_units(smoothing_window), budget.unit)}"
        )
    if styler.display.colour_count >= 256 and any(curve.low is not None for curve in series):
        notes.append("bands: 95% confidence")
    if levels and not shows_labels:
        notes.insert(0, f"╌╌ {get_reference_label(measure)}")
    left = [styler.style_dim(name)] if tabs and not shows_labels else []
    choices = ([styler.style_dim(" · ".join(notes[:n]))] for n in range(len(notes), -1, -1))
    right = select_first_fitting(width - 2 - measure_width(left), *choices)
    body = [styler.apply_base_style(line) for line in chart.lines]
    return styler.draw_panel(title, [*body, styler.align_ends(left, right, width)], width, height)


def _build_series(
    styler: TextStyler, entry: VariantEntry, index: int, measure: str, smoothing_window: int
) -> Series:
    """Build the mean curve of `entry`: empty if it has no result, to keep marker indices stable."""
    if entry.result is None:
        return Series("", styler.palette.dim, np.zeros(0), np.zeros(0))
    curve = entry.result.curve(measure, smoothed=smoothing_window > 1)
    band = (
        (curve.low, curve.high)
        if len(entry.result.finite_runs) >= _MIN_SEEDS_FOR_BAND
        else (None, None)
    )
    x = entry.result.budget.axis[: len(curve.mean)].astype(float)
    label = styler(sanitize_text(entry.label)).text
    return Series(label, entry.get_colour(styler, index), x, curve.mean, *band)


def _build_reference_lines(
    styler: TextStyler, entries: Sequence[VariantEntry], measure: str, shows_labels: bool
) -> list[ReferenceLine]:
    """Build a line for each distinct reference level, in grey if several entries share it."""
    levels: dict[str, ReferenceLine] = {}
    texts = format_aligned_numbers([entry.reference_level for entry in entries])
    for index, (entry, text) in enumerate(zip(entries, texts, strict=True)):
        if entry.result and entry.reference_level is not None:
            colour = (
                entry.apply_dimming(styler, styler.palette.dim)
                if text in levels
                else entry.get_colour(styler, index)
            )
            label = f"{get_reference_label(measure)}: {text}" if shows_labels else ""
            levels[text] = ReferenceLine(label, colour, entry.reference_level)
    return list(levels.values())
