"""A dialog that filters a list by a query, used for commands, worlds and files."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.geometry import Region
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from tdtui.errors import InputError
from tdtui.formatting import sanitize_text
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler
from tdtui.ui.action_screen import capitalize_message
from tdtui.ui.dialogs.basic import Dialog
from tdtui.ui.pane import PaneWidget

_MAX_WIDTH, _MAX_HEIGHT = 116, 30
_LIST_WIDTH = 28  # beside a preview


@dataclass(frozen=True)
class SearchItem[T]:
    name: str
    choose: Callable[[], T | None]  # None keeps the window open; it may raise InputError
    prefix: str = ""  # shown before the name
    keywords: str = ""  # additional search terms
    group: str = ""  # a heading over consecutive items, shown while there is no query
    preview: Callable[[int, int], Sequence[Line]] | None = None  # for a width and a height


def filter_items[T](items: Sequence[SearchItem[T]], query: str) -> list[SearchItem[T]]:
    """Return the `items` that match every term of `query`, best first.

    A match in the name ranks higher, and one at the start of a word higher still.
    """

    def compute_rank(item: SearchItem[T]) -> tuple[bool, ...]:
        name = f" {item.name.lower()} "
        patterns = (" {} ", " {}", "{}")
        return tuple(
            any(pattern.format(term) not in name for term in terms) for pattern in patterns
        )

    def is_match(item: SearchItem[T]) -> bool:
        name, keywords = item.name.lower(), f" {item.prefix} {item.keywords}".lower()
        return all(term in name or f" {term}" in keywords for term in terms)

    terms = query.lower().split()
    return sorted(filter(is_match, items), key=compute_rank)


class MatchList(OptionList, can_focus=False):
    """The list of results. It cannot take the focus from the text field."""


class SearchDialog[T](Dialog[T]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", priority=True),
        Binding("down", "move(1)", priority=True),
        Binding("pageup", "move(-10)", priority=True),
        Binding("pagedown", "move(10)", priority=True),
    ]
    DEFAULT_CSS = """
    SearchDialog > Vertical > Input, SearchDialog > Vertical > Input:focus { margin: 0 0 1 0; }
    SearchDialog > Vertical > Input > .input--placeholder { color: $secondary; }
    SearchDialog Horizontal { height: 1fr; }
    SearchDialog Horizontal > MatchList { width: 1fr; height: 100%; max-height: 100%; }
    SearchDialog MatchList > .option-list--option-highlighted {
        color: $background; background: $accent; text-style: bold;
    }
    SearchDialog MatchList > .option-list--option-disabled { text-style: bold; }
    SearchDialog PaneWidget { height: 100%; margin-left: 2; }
    """

    def __init__(
        self,
        styler: TextStyler,
        title: str,
        prompt: str,
        items: Sequence[SearchItem[T]],
        selected_index: int = 0,
    ) -> None:
        super().__init__(styler, title, "↑↓ choose · enter accepts · esc cancels")
        self.items, self.matching_items, self._initial_index = items, list(items), selected_index
        self.input = Input(placeholder=styler(prompt).text, max_length=4096)
        self.match_list, self.preview, self.error_label = MatchList(), PaneWidget(), Static()
        self.preview.display = self.error_label.display = False
        self._query: str | None = None
        self._preview_size = 0, 0
        self._item_rows: list[int] = []  # the row of each matching item; the others are headings

    def search(self, query: str) -> list[SearchItem[T]]:
        return filter_items(self.items, query)

    def compose(self) -> ComposeResult:
        with self.box:
            yield self.input
            with Horizontal():
                yield self.match_list
                yield self.preview
            yield self.error_label

    def on_mount(self) -> None:
        self.refresh_matches(self._initial_index)

    def on_resize(self) -> None:
        width, height = min(self.app.size.width, _MAX_WIDTH), min(self.app.size.height, _MAX_HEIGHT)
        if self.preview.display:
            self._preview_size = max(0, width - _LIST_WIDTH - 6), max(0, height - 4)
            self.box.styles.width, self.preview.styles.width = width, self._preview_size[0]
        self.box.styles.height = height if self.preview.display else min(height, 20)
        self._show_preview()

    def refresh_matches(self, selected_index: int = 0) -> None:
        self._query = self.input.value
        self.matching_items = self.search(self._query)
        self.error_label.display = False
        prefix_width = max(
            (len(self.make_text(item.prefix)) for item in self.matching_items), default=0
        )
        rows: list[Text | Option] = []
        self._item_rows, group = [], ""
        for item in self.matching_items:
            if item.group != group and not self._query.strip():
                group = item.group
                rows.append(Option(self.make_text(group, self.styler.palette.dim), disabled=True))
            self._item_rows.append(len(rows))
            prefix = (
                f" {self.make_text(item.prefix).plain:<{prefix_width}} " if prefix_width else ""
            )
            name = self.make_text(item.name.replace("\n", " "))
            rows.append(Text.assemble((prefix, "bold"), " ", name))
        self.match_list.set_options(rows)
        if rows:
            self.match_list.highlighted = self._item_rows[selected_index]
        else:
            self._show_error("nothing has those words.")
        self._show_preview()

    def _refresh_if_stale(self) -> None:
        """Refresh the matches if the query changed: a key can precede `Input.Changed`."""
        if self.input.value != self._query:
            self.refresh_matches()

    def on_input_changed(self) -> None:
        self._refresh_if_stale()

    def action_move(self, offset: int) -> None:
        self._refresh_if_stale()
        if self.matching_items:
            index = bisect_left(self._item_rows, self.match_list.highlighted or 0) + offset
            last_index = len(self.matching_items) - 1
            index = index % (last_index + 1) if abs(offset) == 1 else min(max(index, 0), last_index)
            self.match_list.highlighted = self._item_rows[index]
            if index == 0:  # to show any heading above it
                self.match_list.scroll_home(animate=False)

    def on_option_list_option_highlighted(self) -> None:
        self._show_preview()

    def _show_preview(self) -> None:
        item, (width, height) = self._get_highlighted_item(), self._preview_size
        has_space = width >= 20 and height >= 8
        lines = item.preview(width, height) if item and item.preview and has_space else []
        self.preview.show({"preview": Region(0, 0, width, height)}, {"preview": lines})

    def _get_highlighted_item(self) -> SearchItem[T] | None:
        row = self.match_list.highlighted
        return self.matching_items[self._item_rows.index(row)] if row in self._item_rows else None

    def on_input_submitted(self) -> None:
        self._refresh_if_stale()
        self._accept_item()

    def on_option_list_option_selected(self) -> None:
        self._accept_item()

    def _accept_item(self) -> None:
        if not (self.is_active and (item := self._get_highlighted_item())):
            return
        try:
            result = item.choose()
        except InputError as error:
            self._show_error(str(error))
        else:
            if result is not None:
                self.action_answer(result)

    def _show_error(self, message: str) -> None:
        self.error_label.update(
            self.make_text(capitalize_message(sanitize_text(message)), self.styler.palette.danger)
        )
        self.error_label.display = True
