"""Renders the lab's panels and records their regions for hit testing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from textual.geometry import Region

from tdtui.experiments.references import get_final_world
from tdtui.experiments.summary_tables import format_percent
from tdtui.formatting import format_count, sanitize_text
from tdtui.rendering.panels import lab_chart, lab_summary
from tdtui.rendering.panels.lab_summary import DisplayedSeed, VariantEntry
from tdtui.rendering.panels.sliders import SettingsView
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width
from tdtui.settings import find_differing_settings
from tdtui.ui.lab.interpretation import interpret_results
from tdtui.ui.lab.layout import compute_layout
from tdtui.ui.lab.plan import LabPlan
from tdtui.ui.lab.runner import LabRunner
from tdtui.ui.status import Severity, get_severity_colour

# Cached, because most key presses leave these panels unchanged.
_render_chart = lru_cache(maxsize=4)(lab_chart.render_mean_curves)
_render_summary = lru_cache(maxsize=2)(lab_summary.render_summary_table)
_render_grids = lru_cache(maxsize=2)(lab_summary.render_grids)


class LabPage:
    """One frame of the lab screen, without the footer."""

    def __init__(
        self,
        styler: TextStyler,
        plan: LabPlan,
        runner: LabRunner,
        message: tuple[str, Severity] | None,
        width: int,
        height: int,
    ) -> None:
        self._styler = styler
        self.entries = entries = tuple(runner.list_entries())
        needs_values = any(variant.algorithm.value_kind == "V" for variant in plan.variants)
        self.layout = layout = compute_layout(
            plan.world, len(entries), plan.variant_index, width, height, needs_values
        )
        self.lines = [
            _render_status_line(styler, plan, runner, entries, width),
            *([] for _ in range(height - 2)),
        ]
        measure, selected_index = plan.measure, plan.variant_index

        tabs, self.tab_ends = lab_chart.render_measure_tabs(
            styler, layout.chart.width - 1, plan.measures, measure
        )
        self._append_lines(
            layout.chart, _render_chart(styler, entries, measure, tuple(tabs), *layout.chart.size)
        )
        if region := layout.second_chart:
            second_measure = "length" if measure == "return" else "return"
            unreferenced = tuple(replace(entry, reference_level=None) for entry in entries)
            self._append_lines(
                region, _render_chart(styler, unreferenced, second_measure, (), *region.size)
            )

        differing_keys = [key for key in find_differing_settings(plan.variants) if key != "algo"]
        owner_index = selected_index if differing_keys else None
        panel = SettingsView(
            plan,
            plan.setting_keys,
            plan.setting_key,
            True,
            {},
            differing_keys,
            owner_index,
            "variant",
        )
        self.settings = panel.draw(styler, *layout.settings.size)
        self._append_lines(layout.settings, self.settings.lines)
        if region := layout.seeds:
            self._append_lines(
                region,
                lab_summary.render_seed_list(
                    styler, entries[selected_index], selected_index, measure, *region.size
                ),
            )

        sentences, severity = interpret_results(plan, runner, entries)
        if message:
            sentences, severity = [message[0]], message[1]
        self._append_lines(
            layout.interpretation,
            _render_sentences(styler, sentences, severity, *layout.interpretation.size),
        )
        self._append_lines(
            layout.summary,
            _render_summary(styler, entries, selected_index, measure, *layout.summary.size),
        )

        if layout.grids:
            seeds = tuple(_get_displayed_seed(runner, entries[i], i) for i in layout.grids)
            final_world = get_final_world(plan.world, plan.variants[selected_index], plan.budget)
            regions = list(layout.grids.values())
            grids = _render_grids(styler, final_world, seeds, *regions[0].size)
            for region, lines in zip(regions, grids, strict=True):
                self._append_lines(region, lines)

    def _append_lines(self, region: Region, lines: Sequence[Line]) -> None:
        """Append `lines` to the rows of `region`. Panels must be added from left to right."""
        for y, line in enumerate(lines, region.y):
            padding = self._styler(" " * (region.x - measure_width(self.lines[y])))
            self.lines[y] = [*self.lines[y], padding, *line]


def _get_displayed_seed(runner: LabRunner, entry: VariantEntry, index: int) -> DisplayedSeed:
    median = runner.get_median_run(entry.result) if entry.result else None
    return DisplayedSeed(index, entry, median.seed if median else None, median)


def _render_status_line(
    styler: TextStyler,
    plan: LabPlan,
    runner: LabRunner,
    entries: Sequence[VariantEntry],
    width: int,
) -> Line:
    run_count = int(plan["seeds"])
    finished_count = min(
        entry.result.runs if entry.result and not entry.is_stale else 0 for entry in entries
    )
    size_text = f"{format_count(run_count, 'seed')} × {plan.budget.describe()}"
    if finished_count < run_count:
        size_text = f"{finished_count:,}".rjust(len(f"{run_count:,}")) + f" of {size_text}"
    if plan.shares_steps:
        size_text += f", all on {entries[0].label}'s steps"
    title = sanitize_text(plan.world.title or plan.world.base_name)
    if runner.is_done:
        return lab_summary.render_status_bar(styler, width, size_text, "", None, title)
    activity = "compiling" if runner.is_compiling else format_percent(runner.progress)
    return lab_summary.render_status_bar(styler, width, size_text, activity, runner.progress, title)


def _render_sentences(
    styler: TextStyler, sentences: Sequence[str], severity: Severity, width: int, height: int
) -> list[Line]:
    """Render the longest prefix of `sentences` that fits, truncating the first if none does."""
    colour = get_severity_colour(styler.palette, severity)
    prefixes = accumulate(sentences, lambda prefix, sentence: f"{prefix} {sentence}")
    wrapped = [styler.wrap(sanitize_text(text), width - 3) for text in prefixes]
    lines = [wrapped[0], *(candidate for candidate in wrapped if len(candidate) <= height)][-1]
    if len(lines) > height:
        lines[height - 1] = styler.fit([*lines[height - 1], styler(" " * width)], width - 3)
    bar = styler("▌ ", colour if severity == "error" else styler.palette.accent)
    texts = ["".join(part.text for part in line) for line in lines[:height]]
    return [[bar, styler(text, colour, bold=severity != "hint")] for text in texts]
