"""One-line bars (header, tabs, timeline, footer) and the choice list."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from rich.segment import Segment

from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width, select_first_fitting

MAX_FOOTER_ENTRIES = 9
_MIN_WIDTH_BESIDE_BADGE = 64  # for the title and the counters; else the badge has no text
_MAX_LIST_WIDTH = 42  # keeps each value close to its label
_COUNTER_PATTERN = re.compile(r"(episodes?|steps?|sweeps?)\s*(?=\d)", re.IGNORECASE)
_TIMELINE_LABEL, _JUMP_HINT = " history ", "j jump"


@lru_cache(maxsize=16)
def _render_title(
    styler: TextStyler, width: int, learners: tuple[str, ...], world: str, view: str
) -> Line:
    """Render the names of `learners`, `world` and `view`, omitting the first two to fit `width`."""
    summary = [f"{len(learners)} lanes"] if len(learners) > 1 else []
    suffix = [styler.style_dim(f" · {view}")] if view else []
    choices = [
        # The header's counters must be the first "episode N" and "step N" on the screen.
        [styler.style_bold(" " + _COUNTER_PATTERN.sub(r"\1 #", " · ".join(names))), *suffix]
        for names in ([" vs ".join(learners), world], [*summary, world], [world])
    ]
    if measure_width(line := select_first_fitting(width, *choices)) <= width:
        return line
    return styler.fit([styler.style_dim(f" {view}")] if view else line, width)


def render_header(
    styler: TextStyler,
    width: int,
    learners: Sequence[str],
    world: str,
    view: str,
    state: str,
    counters: Mapping[str, int | str],
    breakpoints: Sequence[str] = (),
) -> Line:
    """Render the title, then `state`, `counters` by name and a badge for `breakpoints`."""
    right = [styler.style_dim(f"  {state}")]
    for name, count in counters.items():
        text = count if isinstance(count, str) else f"{count:,}"
        right += [styler.style_dim(f"   {name} "), styler(text)]
    right.append(styler(" "))
    badge: Line = []
    if breakpoints:
        text = breakpoints[0] if len(breakpoints) == 1 else f"{len(breakpoints)} breakpoints"
        badge = select_first_fitting(
            width - _MIN_WIDTH_BESIDE_BADGE,
            *(
                [styler.highlight(f" {label} ", styler.palette.accent)]
                for label in (f"◆ {text}", "◆")
            ),
        )
    width -= measure_width(badge)
    title = _render_title(styler, width - measure_width(right), tuple(learners), world, view)
    return [*styler.apply_band(styler.align_ends(title, right, width)), *badge]


@lru_cache(maxsize=16)
def render_tabs(
    styler: TextStyler, width: int, tabs: tuple[tuple[str, str], ...], selected_index: int
) -> tuple[Line, list[int]]:
    """Render `tabs` (key, name), without keys if wider than `width`, and their end columns."""
    for shows_keys in (True, False):
        line: Line = []
        ends = []
        for index, (key, name) in enumerate(tabs):
            tab = _render_hint(styler, key, name) if shows_keys else [styler.style_dim(f" {name} ")]
            if index == selected_index:
                tab = [styler.highlight("".join(part.text for part in tab), styler.palette.dim)]
            line += tab
            ends.append(measure_width(line))
        if ends[-1] <= width:
            break
    return line, ends


def compute_timeline_span(width: int, last_tick: int) -> tuple[int, int]:
    """Return the first column and the length of the track, in a timeline of `width`."""
    end_width = max(len(f"{last_tick:,}"), len(_JUMP_HINT)) + 2
    return len(_TIMELINE_LABEL), max(2, width - len(_TIMELINE_LABEL) - end_width)


def render_timeline(
    styler: TextStyler,
    width: int,
    tick: int,
    last_tick: int,
    marker_by_tick: Mapping[int, Segment],
    shows_key: bool = True,
) -> Line:
    """Render the position of `tick` on a track that ends at `last_tick`, with its markers."""
    palette, length = styler.palette, compute_timeline_span(width, last_tick)[1]

    def to_column(position: int) -> int:
        return round(min(1, position / last_tick) * (length - 1)) if last_tick else 0

    is_rewound, cursor_column = tick < last_tick, to_column(tick)
    markers = {}
    for position, marker in marker_by_tick.items():
        column = to_column(position)
        if column == cursor_column:  # beside the cursor, which would hide it
            column += (position > tick) - (position < tick)
        markers[min(max(column, 0), length - 1)] = marker
    cursor = styler("●", palette.accent if is_rewound else palette.dim)
    markers[cursor_column] = marker_by_tick.get(tick, cursor)
    past_colour = palette.accent if is_rewound else palette.border
    track, x = [styler.style_dim(_TIMELINE_LABEL)], 0
    for column, marker in [*sorted(markers.items()), (length, styler(""))]:
        track += [
            styler(("━" if is_rewound else "─") * (column - x), past_colour)
            if column <= cursor_column
            else styler.style_border("╌" * (column - x)),
            marker,
        ]
        x = column + 1
    end = f"{last_tick:,}" if is_rewound else _JUMP_HINT if shows_key else ""
    return styler.align_ends(track, [styler.style_dim(f"{end} ")], width)


def _render_hint(styler: TextStyler, key: str, label: str) -> Line:
    return [styler.style_bold(f" {key}"), styler.style_dim(f" {label} ")]


@lru_cache(maxsize=16)
def render_key_hints(
    styler: TextStyler, width: int, hints: tuple[tuple[str, str, int], ...]
) -> tuple[Line, list[tuple[int, int]]]:
    """Render `hints` (key, label, rank), dropping the highest ranks until the rest fit `width`.

    At most `MAX_FOOTER_ENTRIES` remain. Also return the end column and the index of each.
    """
    indices = sorted(range(len(hints)), key=lambda index: hints[index][2])[:MAX_FOOTER_ENTRIES]
    parts = {index: _render_hint(styler, *hints[index][:2]) for index in indices}
    while len(parts) > 1 and sum(map(measure_width, parts.values())) > width:
        parts.popitem()
    gap = styler(" " * (sum(map(measure_width, parts.values())) + len(parts) <= width))
    line: Line = []
    ends = []
    for index in sorted(parts):
        line += [*parts[index], gap]
        ends.append((measure_width(line), index))
    return Segment.adjust_line_length(line, width, styler.base_style), ends


def compute_scroll_offset(selected_index: int, item_count: int, row_count: int) -> int:
    """Return the index of the first item to show so that `selected_index` is visible."""
    return min(
        max(0, selected_index - row_count + 2), max(0, item_count - row_count), selected_index
    )


def render_choice_list(
    styler: TextStyler,
    width: int,
    height: int,
    title: Line,
    rows: Sequence[tuple[str, str, str | None]],
    selected_index: int,
    is_focused: bool,
) -> list[Line]:
    """Render a scrolling panel of `rows` (label, value, colour), with one row selected."""
    available = height - 1
    first = compute_scroll_offset(selected_index, len(rows), available)
    body = []
    for i, (label, value, colour) in list(enumerate(rows))[first : first + available]:
        is_active = i == selected_index and is_focused
        left, right = [styler.style_dim(label)], [styler(f"{value} ", colour)]
        if is_active:
            left, right = [styler.style_bold(label)], render_adjustable_value(styler, value, colour)
        fitting = select_first_fitting(width - measure_width(right), left, [])
        line = styler.align_ends(fitting, right, min(width, _MAX_LIST_WIDTH))
        body.append(styler.apply_band(line) if is_active else line)
    arrows = ("↑" if first > 0 else "") + ("↓" if first + available < len(rows) else "")
    hint = ("←→ change  " if is_focused else "") + (f"{arrows} more" if arrows else "")
    return styler.draw_panel(
        title, body, width, height, [styler.style_dim(hint.strip())] if hint else None
    )


def render_adjustable_value(styler: TextStyler, text: str, colour: str | None) -> Line:
    """Render `text` in `colour`, between arrows that stand for the left and right keys."""
    accent = styler.palette.accent
    return [styler("‹", accent), styler.style_bold(text, colour), styler("›", accent)]
