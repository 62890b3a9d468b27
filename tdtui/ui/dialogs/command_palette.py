"""The command palette: every action, setting, breakpoint, algorithm and world, by name."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

from tdtui.algorithms import ALGORITHMS
from tdtui.timeline.breakpoints import list_breakpoint_kinds
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.navigation import add_breakpoint
from tdtui.ui.actions.settings import prompt_for_setting
from tdtui.ui.actions.table import RUN_CONTEXTS, Action
from tdtui.ui.dialogs.search import SearchDialog, SearchItem
from tdtui.ui.file_loading import switch_world
from tdtui.ui.selection import Mode
from tdtui.worlds.load import BUILTIN_WORLDS, load_world

Command = Callable[[], object]

_KEY_NAMES = {"up": "↑", "down": "↓", "left": "←", "right": "→"}


def _make_item(
    name: str, command: Command, key: str = "", keywords: str = ""
) -> SearchItem[Command]:
    return SearchItem(name, lambda: command, key, keywords)


def _run_action(ui: AnyScreen, action: Action, key: str) -> None:
    """Run `action` for `key`, first switching to its mode if it does not apply in this one."""
    if ui.key_context not in action.contexts:
        ui.session.set_mode(cast(Mode, action.contexts[0]))
    action.handler(ui, key)


def _list_action_items(ui: AnyScreen) -> Iterator[SearchItem[Command]]:
    """Yield an item for each enabled action, or for each of its keys if they differ in effect."""
    for action in ui.action_table:
        # Actions of the other run modes are listed too: _run_action switches the mode.
        is_reachable = ui.key_context in RUN_CONTEXTS and action.contexts[0] in (
            "settings",
            "grid",
            "drive",
        )
        if (
            action.is_listed
            and (is_reachable or ui.key_context in action.contexts)
            and action.is_enabled(ui.session)
        ):
            # Keys that are shown together, such as + and -, do different things.
            if action.key_label in (action.keys[0], "esc"):
                keys = {action.keys[0]: action.key_label}
            else:
                keys = {key: _KEY_NAMES.get(key, key) for key in action.keys[:4]}
            for key, key_label in keys.items():
                yield _make_item(
                    action.description,
                    partial(_run_action, ui, action, key),
                    key_label,
                    action.keywords,
                )


def list_commands(ui: AnyScreen) -> Iterator[SearchItem[Command]]:
    yield from _list_action_items(ui)
    if ui.key_context not in RUN_CONTEXTS:
        return
    session = ui.session
    for key in session.selection.setting_keys:
        setting = session.lane.settings.get_setting(key)
        name = f"Set {setting.label} {setting.long_label}".rstrip()
        yield _make_item(
            name, partial(prompt_for_setting, ui, key), keywords=f"{key} {setting.description}"
        )
    for kind, (_, description) in list_breakpoint_kinds(session.run.world).items():
        command = partial(add_breakpoint, ui, kind)
        yield _make_item(f"Stop when {description}", command, keywords=f"breakpoint {kind}")
    for name, algorithm in ALGORITHMS.items():
        keywords = " ".join([name, algorithm.description, *algorithm.memory_kinds, "algorithm"])
        yield _make_item(
            f"Learn by {algorithm.title}",
            partial(session.change_setting, "algo", name),
            "",
            keywords,
        )
    for world in map(load_world, BUILTIN_WORLDS):
        command = partial(switch_world, session, world)
        yield _make_item(f"Go to the world {world.name}", command, keywords=world.title)


def open_palette(ui: AnyScreen) -> None:
    dialog = SearchDialog(
        ui.styler, "commands", "Type what you are looking for", list(list_commands(ui))
    )
    ui.open_screen(dialog, lambda command: command())
