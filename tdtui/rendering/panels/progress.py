"""The progress of a run: its first episode against the later ones, and how it learns."""

from collections.abc import Sequence

from tdtui.experiments.measures import MEASURES
from tdtui.formatting import format_to_width, sanitize_text
from tdtui.learning.learner_state import CUMULATIVE_MEASURES
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler
lazy from tdtui.rendering.panels.curves import format_mean
lazy from tdtui.rendering.panels.run_statistics import RunStatistics

_NAME_WIDTH = 6
_MIN_HEIGHT_FOR_MARGIN, _MIN_HEIGHT_FOR_SPACING = 9, 12
_MIN_WIDTH_FOR_OVERALL_MEAN = 48


def render_progress(
    styler: TextStyler,
    statistics: RunStatistics,
    lane: int,
    measures: Sequence[str],
    width: int,
    height: int,
    is_playing: bool = False,
) -> list[Line]:
    """Tabulate `measures` for `lane`, above a description of its algorithm if that fits.

    If `is_playing`, omit the overall mean: `statistics` lags the header's episode and step counts.
    """
    shows_overall = width >= _MIN_WIDTH_FOR_OVERALL_MEAN and not is_playing
    column_width = (width - _NAME_WIDTH) // (3 if shows_overall else 2)
    recent_count = statistics.recent_episode_count
    recent = f"last {recent_count:,}" if recent_count > 1 else "latest"
    headings = ["episode 1", *(["all"] if shows_overall else []), recent]
    lines = [
        [styler.style_dim(" " * _NAME_WIDTH + "".join(h.rjust(column_width) for h in headings))]
    ]
    for measure in (name for name in measures if name in CUMULATIVE_MEASURES):
        first = statistics.compute_mean(lane, measure, 0, 1)
        cells = [format_to_width(first, 7, is_integer=True)]
        if shows_overall:
            overall = statistics.compute_mean(lane, measure, 0, statistics.episode_count)
            cells.append(format_mean(overall))
        recent_mean = format_mean(statistics.compute_recent_means(measure)[lane])
        lines.append(
            [
                styler.style_dim(MEASURES[measure].heading.ljust(_NAME_WIDTH)),
                *(styler(cell.rjust(column_width)) for cell in cells),
                styler.style_bold(recent_mean.rjust(column_width)),
            ]
        )
    if height >= _MIN_HEIGHT_FOR_SPACING:
        lines = [row for line in lines for row in ([], line)]
    elif height >= _MIN_HEIGHT_FOR_MARGIN:
        lines.insert(0, [])
    algorithm = statistics.lanes[lane].algorithm
    text = sanitize_text(f"{algorithm.title}: {algorithm.description}.")
    description = styler.wrap(text, width, styler.palette.dim)
    return [*lines, [], *description] if len(lines) + len(description) < height else lines
