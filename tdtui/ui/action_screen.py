"""The base class of screens that dispatch keys to actions, show a footer and open dialogs."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, cast

from textual.message import Message
from textual.screen import Screen

from tdtui.errors import InputError
from tdtui.preferences import save_preference
from tdtui.rendering.panels import bars
from tdtui.rendering.styles import DisplayOptions, Line
from tdtui.rendering.text_layout import TextStyler
from tdtui.ui.actions.table import Action, ActionTable, resolve_key_conflict
from tdtui.ui.autosave import Autosave
from tdtui.ui.session import Session
from tdtui.ui.theme import build_theme
lazy from tdtui.ui.dialogs.basic import ConfirmDialog, InputDialog, MessageDialog, SelectDialog

_FOOTER_GROUP_ORDER = {"playback": -3, "navigation": -2, "view": -1, "lesson": 1, "app": 2}


@cache
def _get_styler(display: DisplayOptions) -> TextStyler:
    return TextStyler(display)


def capitalize_message(message: str) -> str:
    """Capitalize the first letter of `message` if it is ASCII, so that α stays α."""
    return message[0].upper() + message[1:] if message[0].isascii() else message


class CommandExecuted(Message):
    """Posted to the app after each user command, any of which may have changed a session."""


class ActionScreen[Result](Screen[Result], inherit_bindings=False):
    """A screen whose keys run actions. Subclasses implement `key_context` and `redraw`."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._footer_actions: list[tuple[int, Action]] = []  # with the column where each ends

    @property
    def key_context(self) -> str:
        raise NotImplementedError

    def redraw(self) -> None:
        raise NotImplementedError

    def get_glossary(self) -> Sequence[tuple[str, str]]:
        """Return this screen's symbols and terms with their definitions, for the help."""
        return ()

    @property
    def styler(self) -> TextStyler:
        return _get_styler(self.session.display)

    @property
    def autosave(self) -> Autosave | None:
        return cast("Autosave | None", cast(Any, self.app).autosave)

    @property
    def action_table(self) -> ActionTable:
        """Return the app's action table, which imports this module and cannot be imported here."""
        return cast(ActionTable, cast(Any, self.app).action_table)

    def switch_theme(self) -> None:
        self.session.switch_theme()
        save_preference("light", not self.session.display.is_dark)
        self.app.theme = build_theme(self.session.display).name

    def handle_key_press(self, key: str | None) -> None:
        """Run the action for `key`. During a task, any key but quit cancels it instead."""
        action = self.action_table.find_action(key, self.key_context, self.session) if key else None
        if self.session.tasks.foreground_task and action is not self.action_table["app.quit"]:
            self.run_and_redraw(self.session.tasks.cancel_task)
        elif key and action:
            self.run_and_redraw(partial(action.handler, self, key))

    def perform_action(self, action_id: str) -> None:
        """Run the action `action_id` as if its first key had been pressed."""
        action = self.action_table[action_id]
        self.run_and_redraw(partial(action.handler, self, action.keys[0]))

    def run_and_redraw(self, command: Callable[[], object]) -> None:
        """Clear the status message, run `command`, and redraw the screen."""
        self.session.status.clear_message()
        self.run_reporting_errors(command)
        self.app.post_message(CommandExecuted())
        self.redraw()

    def run_reporting_errors(self, command: Callable[[], object]) -> None:
        """Run `command`. On InputError, cancel the current task and show the message."""
        try:
            command()
        except InputError as error:
            self.session.tasks.cancel_task()
            self.session.status.show_message(capitalize_message(str(error)), "error")

    @property
    def footer_mode(self) -> str:
        """The key of `Action.footer_ranks`: the key context, or one of `SETTINGS_FOOTER_MODES`."""
        context, session = self.key_context, self.session
        if context != "settings":
            return context
        if session.playback.phased_step:
            return "phases"
        return "race" if len(session.run.lanes) > 1 else context

    def list_footer_actions(self) -> list[Action]:
        """List the applicable actions that have a rank in `footer_mode`."""
        context, mode, session = self.key_context, self.footer_mode, self.session
        applicable = [
            action for action in self.action_table if action.is_applicable(context, session)
        ]
        # Another action may have taken its key, as a world's own symbols do in the editor.
        actions = [
            action
            for action in applicable
            if mode in action.footer_ranks
            and self.get_action_label(action)
            and resolve_key_conflict(action.keys[0], applicable, session) is action
        ]
        return sorted(actions, key=lambda action: _FOOTER_GROUP_ORDER.get(action.group, 0))

    def render_footer(self, width: int) -> Line:
        """Return the key hints that fit in `width`, and record their columns for clicks."""
        actions, mode = self.list_footer_actions(), self.footer_mode
        session = self.session
        hints = tuple(
            (
                action.footer_key_label(session),
                self.get_action_label(action),
                action.footer_ranks[mode],
            )
            for action in actions
        )
        line, end_columns = bars.render_key_hints(self.styler, width, hints)
        self._footer_actions = [(end, actions[index]) for end, index in end_columns]
        return self.styler.apply_band(line)

    def get_action_label(self, action: Action) -> str:
        return (
            action.footer_label
            if isinstance(action.footer_label, str)
            else action.footer_label(self)
        )

    def click_footer(self, x: int) -> None:
        """Run the action whose footer hint is at column `x`, if there is one."""
        if action := next((action for end, action in self._footer_actions if x < end), None):
            self.perform_action(action.id)

    def open_screen(
        self, screen: Screen[Any], on_result: Callable[[Any], object] | None = None
    ) -> None:
        """Push `screen`. Unless it is cancelled, pass its result to `on_result`."""

        def handle_dismissal(result: object) -> None:
            if result is not None and on_result:
                self.run_and_redraw(partial(on_result, result))

        self.app.push_screen(screen, handle_dismissal)

    def show_input_dialog[T](
        self,
        title: str,
        description: str,
        parse: Callable[[str], T],
        on_result: Callable[[T], object],
        value: str = "",
    ) -> None:
        """Prompt for text, initially `value`, and call `on_result` with `parse(text)`."""
        self.open_screen(InputDialog(self.styler, title, description, parse, value), on_result)

    def show_select_dialog(
        self,
        title: str,
        options: Sequence[tuple[str, str]],
        on_result: Callable[[int], object],
        selected_index: int = 0,
    ) -> None:
        """List (name, description) `options`, and call `on_result` with an index."""
        self.open_screen(SelectDialog(self.styler, title, options, selected_index), on_result)

    def show_confirm_dialog(
        self, question: str, verb: str, on_confirm: Callable[[], object]
    ) -> None:
        """Ask `question`, with `verb` as the label of yes, which calls `on_confirm`."""
        self.open_screen(ConfirmDialog(self.styler, question, verb), lambda _: on_confirm())

    def show_message_dialog(self, title: str, format_lines: Callable[[int], Sequence[str]]) -> None:
        self.open_screen(MessageDialog(self.styler, title, format_lines))


AnyScreen = ActionScreen[Any]
