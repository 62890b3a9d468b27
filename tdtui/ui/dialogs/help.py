"""The help dialog: the main keys, the world's dynamics, all keys, the legend and the glossary."""

from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import ClassVar

from rich.segment import Segments
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from tdtui.formatting import sanitize_text
from tdtui.rendering.board import render_full_legend
from tdtui.rendering.board.factory import get_move_actions
from tdtui.rendering.styles import Line
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import GROUP_TITLES, MAIN_CONTEXTS, PLAN_CONTEXTS, RUN_CONTEXTS
from tdtui.ui.dialogs.basic import Dialog
from tdtui.worlds.description import describe_dynamics, describe_world

_CONVERGENCE_NOTE = (
    "The convergence theorems hold only in the limit, with α and ε decaying just so. With a "
    "constant α the values never stop moving, and a correct SARSA often ends with a greedy path "
    "that loops. Even with ε/k or α/N it can take far longer than you will wait."
)
_MAIN_KEYS = (
    ("space", "Play or pause"),
    ("s S", "Take one step, or go back one"),
    ("m", "Go through a step phase by phase"),
    ("+ -", "Play faster or slower"),
    ("↑↓←→", "Choose a setting, and change it"),
    ("tab", "Inspect a state with the cursor"),
    ("v", "Next view: action values, visits, TD error and more"),
    ("x", "Race another algorithm, or another value of the chosen setting"),
    ("b d", "Set a breakpoint, or drive the agent yourself"),
    ("w L M", "Choose another world, take a lesson, or plan by Bellman backups"),
)
_MIN_VISIBLE_ROWS = 8  # of the list of all keys; with fewer, it starts below the first page
_MIN_COLUMN_WIDTH = 37
_MAX_DIALOG_WIDTH = 156


class HelpDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("q,question_mark,?,f1,enter", "answer(None)")]
    DEFAULT_CSS = """
    HelpDialog > Vertical { height: 100%; }
    HelpDialog VerticalScroll { scrollbar-size-vertical: 1; }
    """

    def __init__(self, ui: AnyScreen) -> None:
        super().__init__(ui.styler, "Help", "↑↓ scroll for all keys · esc closes")
        self.ui, self.page = ui, Static()

    def compose(self) -> ComposeResult:
        with self.box, VerticalScroll():
            yield self.page

    def on_resize(self) -> None:
        available_width = max(20, min(self.app.size.width, _MAX_DIALOG_WIDTH) - 6)
        self.box.styles.width = available_width + 6
        world = self.ui.session.run.world
        if contradiction := self.ui.session.lane.contradiction:
            description = f"The trace contradicts this map's rules. In it, {contradiction}."
        else:
            description = " ".join([*describe_world(world), *describe_dynamics(world)])
        lines = [
            *self._render_main_keys(available_width),
            *self._render_section(world.title or world.base_name, description, available_width),
        ]
        free_row_count = self.app.size.height - 2 - len(lines)
        if free_row_count < _MIN_VISIBLE_ROWS:
            lines += [[] for _ in range(free_row_count)]
        lines += [
            *self._render_key_bindings(available_width),
            *self._render_legend(available_width),
            *self._render_glossary(available_width),
        ]
        if self.ui.key_context not in PLAN_CONTEXTS:
            lines += self._render_section("What to expect", _CONVERGENCE_NOTE, available_width)
        self.page.update(
            Segments(part for line in lines[:-1] for part in (*line, self.styler("\n")))
        )

    def _render_heading(self, text: str) -> Line:
        return [self.styler.style_bold(sanitize_text(text))]

    def _render_section(self, title: str, text: str, width: int) -> list[Line]:
        return [self._render_heading(title), *self.styler.wrap(sanitize_text(text), width), []]

    def _render_main_keys(self, width: int) -> list[Line]:
        """Render `_MAIN_KEYS` or, in a mode with keys of its own, those of the lowest ranks."""
        mode, pairs = self.ui.footer_mode, list(_MAIN_KEYS)
        if mode not in ("settings", "race", "phases"):
            actions = [action for action in self.ui.list_footer_actions() if action.group != "app"]
            actions.sort(key=lambda action: action.footer_ranks[mode])
            pairs = [(action.key_label, action.description) for action in actions][: len(pairs)]
        entries = self._render_entries("Main keys", pairs, width)
        note = "Scroll down for the other keys, or close this and press : to search them."
        lines = [line for entry in entries for line in entry]
        return [*lines[1:], *self.styler.wrap(note, width, self.styler.palette.dim), []]

    def _render_legend(self, available_width: int) -> list[Line]:
        has_grid = bool(get_move_actions(self.ui.session.run.world))
        if self.ui.key_context not in MAIN_CONTEXTS or not has_grid:
            return []
        legend = [
            self.styler.fit(line, available_width)
            for line in render_full_legend(self.styler.display)
        ]
        return [self._render_heading("On the grid"), *legend, []]

    def _render_glossary(self, available_width: int) -> list[Line]:
        if not (glossary := self.ui.get_glossary()):
            return []
        lines = [
            line
            for entry in self._render_entries("Glossary", glossary, available_width)
            for line in entry
        ]
        return [*lines[1:], []]

    def _render_key_bindings(self, available_width: int) -> list[Line]:
        """Render the current context's key bindings, in up to three columns."""
        styler, column_count = self.styler, max(1, min(3, available_width // _MIN_COLUMN_WIDTH))
        width = available_width // column_count
        context = self.ui.key_context
        families = (RUN_CONTEXTS, PLAN_CONTEXTS, (context,))
        contexts = next(family for family in families if context in family)
        relevant = [
            action
            for action in self.ui.action_table
            if action.is_listed and not set(contexts).isdisjoint(action.contexts)
        ]
        # The current context's group comes first.
        relevant.sort(key=lambda action: action.group != contexts[0] or context in RUN_CONTEXTS)
        groups = [
            (GROUP_TITLES[group], [(action.key_label, action.description) for action in members])
            for group, members in groupby(relevant, lambda action: action.group)
        ]
        entries = [
            entry for name, pairs in groups for entry in self._render_entries(name, pairs, width)
        ]
        # Fill the columns in order, to approximately equal heights.
        height = sum(map(len, entries)) / column_count
        columns: list[list[Line]] = [[] for _ in range(column_count)]
        line_count = 0
        for entry in entries:
            column = columns[int(line_count / height)]
            line_count += len(entry)
            column += entry if column or entry[0] else entry[1:]
        return [
            [part for line in row for part in styler.fit(line or [], width)]
            for row in zip_longest(*columns)
        ] + [[]]

    def _render_entries(
        self, title: str, pairs: Sequence[tuple[str, str]], width: int
    ) -> list[list[Line]]:
        """Return the lines of each of `pairs`. The first begins with a blank line and `title`."""
        styler, key_width = self.styler, max(len(key) for key, _ in pairs) + 2
        entries = []
        for key, description in pairs:
            first, *rest = styler.wrap(description, width - key_width - 2)
            indented = [[styler(" " * key_width), *line] for line in rest]
            entries.append(
                [
                    [styler.style_bold(key.ljust(key_width), styler.palette.accent), *first],
                    *indented,
                ]
            )
        entries[0] = [[], self._render_heading(title), *entries[0]]
        return entries
