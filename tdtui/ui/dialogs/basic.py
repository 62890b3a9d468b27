"""Modal dialogs that ask one question. The result of a cancelled dialog is None."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from tdtui.errors import InputError
from tdtui.formatting import HALF_WIDTH_TRANSLATION, sanitize_text
from tdtui.rendering.styles import make_style
from tdtui.rendering.text_layout import TextStyler

_MAX_MESSAGE_WIDTH, _MAX_NAME_WIDTH = 100, 44
_FRAME_WIDTH = 6  # columns of a dialog's border, padding and scrollbar


class Dialog[T](ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "answer(None)")]
    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 50%; }
    Dialog > Vertical {
        width: 76; max-width: 100%; height: auto; max-height: 100%; padding: 0 1;
        background: $background; border: round $accent;
        border-title-style: bold; border-subtitle-color: $secondary;
    }
    Dialog Input, Dialog Input:focus {
        height: 1; margin: 1 0 0 0; padding: 0 1; border: none; background: $panel;
    }
    Dialog OptionList, Dialog OptionList:focus {
        max-height: 18; padding: 0; border: none; background: $background;
        background-tint: $background 0%; text-wrap: nowrap; text-overflow: ellipsis;
        scrollbar-size-vertical: 1;
    }
    Dialog OptionList:focus > .option-list--option-highlighted {
        color: $background; background: $accent; text-style: bold;
    }
    """

    def __init__(self, styler: TextStyler, title: str, key_hints: str) -> None:
        super().__init__()
        self.styler = styler
        self.box = Vertical()
        self.box.border_title = self.make_text(title)
        self.box.border_subtitle = self.make_text(key_hints)

    def make_text(self, text: str, colour: str | None = None) -> Text:
        """Return `text` sanitized and in `colour`, never parsed as markup."""
        return Text(self.styler(sanitize_text(text)).text, make_style(colour) if colour else "")

    def action_answer(self, answer: T | None) -> None:
        if self.is_active:  # key repeat can call this twice
            self.dismiss(answer)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_answer(None)


class InputDialog[T](Dialog[T]):
    def __init__(
        self,
        styler: TextStyler,
        title: str,
        description: str,
        parse: Callable[[str], T],
        value: str,
    ) -> None:
        super().__init__(styler, title, "enter accepts · esc cancels")
        self.description, self.parse, self.value = description, parse, value
        self.error_label = Static()

    def compose(self) -> ComposeResult:
        with self.box:
            yield Static(self.make_text(self.description))
            yield Input(sanitize_text(self.value), max_length=4096)
            yield self.error_label

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            answer = self.parse(event.value.translate(HALF_WIDTH_TRANSLATION))
        except InputError as error:
            self.error_label.update(self.make_text(str(error), self.styler.palette.danger))
        else:
            self.action_answer(answer)


class SelectDialog(Dialog[int]):
    BINDINGS: ClassVar[list[BindingType]] = [("q", "answer(None)")]

    def __init__(
        self,
        styler: TextStyler,
        title: str,
        options: Sequence[tuple[str, str]],
        selected_index: int,
    ) -> None:
        super().__init__(styler, title, "↑↓ choose · enter accepts · esc cancels")
        names = [
            styler.shorten(styler(sanitize_text(name)), _MAX_NAME_WIDTH).text for name, _ in options
        ]
        width = max(map(cell_len, names))
        rows = [
            Text.assemble((f" {set_cell_size(name, width)}  ", "bold"), self.make_text(description))
            for name, (_, description) in zip(names, options, strict=True)
        ]
        self.options = OptionList(*rows)
        self.options.highlighted = selected_index
        self.box.styles.width = max(46, *(row.cell_len + 5 for row in rows))

    def compose(self) -> ComposeResult:
        with self.box:
            yield self.options

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.action_answer(event.option_index)


class MessageDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("enter,q", "answer(None)")]
    DEFAULT_CSS = "MessageDialog VerticalScroll { height: auto; max-height: 90vh; }"

    def __init__(
        self, styler: TextStyler, title: str, format_lines: Callable[[int], Sequence[str]]
    ) -> None:
        """`format_lines` returns the paragraphs for a text width."""
        super().__init__(styler, title, "esc closes")
        self.format_lines, self.body = format_lines, Static()

    def compose(self) -> ComposeResult:
        self._update_body(self.app.size.width)
        with self.box, VerticalScroll():
            yield self.body

    def on_resize(self, event: events.Resize) -> None:
        self._update_body(event.size.width)

    def _update_body(self, screen_width: int) -> None:
        self.box.styles.width = width = min(screen_width, _MAX_MESSAGE_WIDTH)
        text = "\n".join(self.format_lines(width - _FRAME_WIDTH))
        if self.styler.display.is_ascii:  # "<-" is wider, and would shift a formula off its carets
            text = text.replace(" ← ", " = ")
        self.body.update(self.make_text(text))


class ConfirmDialog(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [("y,Y", "answer(True)"), ("n,N", "answer(None)")]

    def __init__(self, styler: TextStyler, question: str, verb: str) -> None:
        super().__init__(styler, "are you sure?", "")
        self.question, self.verb = question, verb

    def compose(self) -> ComposeResult:
        accent = self.styler.palette.accent
        keys = (
            self.make_text("y ", accent),
            self.make_text(f"{self.verb}   "),
            self.make_text("n ", accent),
        )
        with self.box:
            yield Static(self.make_text(f"{self.question}\n"))
            yield Static(Text.assemble(*keys, "go back"))


class ConfirmQuitDialog(ConfirmDialog):
    """Its result is True to quit, or False to save first."""

    BINDINGS: ClassVar[list[BindingType]] = [
        ("ctrl+c", "answer(True)"),
        ("ctrl+s", "answer(False)"),
    ]

    def __init__(self, styler: TextStyler, question: str) -> None:
        super().__init__(styler, question, "quit")
        self.id = "confirm-quit"
