"""Actions for opening, saving, help and quitting. Dialogs load lazily to speed up startup."""

import re
from pathlib import Path

from tdtui.filesystem import write_atomically
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import ALL_CONTEXTS, MAIN_CONTEXTS, RUN_CONTEXTS, Action
from tdtui.ui.file_names import find_unused_path, make_file_stem, prompt_for_path
lazy from tdtui.timeline.saved import SAVED_RUN_SUFFIX, require_savable, save_run
lazy from tdtui.ui.dialogs.basic import ConfirmQuitDialog
lazy from tdtui.ui.dialogs.command_palette import open_palette
lazy from tdtui.ui.dialogs.file_browser import open_file_browser
lazy from tdtui.ui.dialogs.help import HelpDialog
lazy from tdtui.ui.editor.changes import describe_save_key

_ABSOLUTE_PATH = re.compile(r"""(?:^|[\s'"])(?:/|\\\\|[A-Za-z]:[/\\])\S""")


def open_file(ui: AnyScreen, key: str) -> None:
    open_file_browser(ui)


def prompt_to_save_run(ui: AnyScreen, key: str) -> None:
    session = ui.session
    require_savable(session.run)
    session.playback.pause()

    def write_run(path: Path, overwrite: bool) -> None:
        save_run(session.run, path, overwrite)
        session.mark_saved(path)
        session.status.show_message(f"Saved. To come back here: tdtui open {path}", "notice")

    default_path = session.saved_path or Path(make_file_stem(session.run.world) + SAVED_RUN_SUFFIX)
    prompt_for_path(ui, "save the run", default_path, write_run)


def save_screenshot(ui: AnyScreen, key: str) -> None:
    session = ui.session
    suffix = f"step-{session.playback.tick}"
    if ui.key_context not in MAIN_CONTEXTS:
        suffix = "lab" if ui.key_context == "lab" else "plan"
    path = find_unused_path(Path(f"{make_file_stem(session.run.world)}-{suffix}.svg"))
    if _ABSOLUTE_PATH.search(session.status.cleared_text):
        ui.redraw()  # removes that message, since a screenshot is made to be shared
    write_atomically(path, ui.app.export_screenshot(simplify=True).encode(), overwrite=False)
    session.status.show_message(f"Saved a picture of the screen as {path}.", "notice")


def show_palette(ui: AnyScreen, key: str) -> None:
    open_palette(ui)


def show_help(ui: AnyScreen, key: str) -> None:
    ui.open_screen(HelpDialog(ui))


def quit_app(ui: AnyScreen, key: str) -> None:
    """Exit, asking for confirmation first if there is unsaved work."""

    def handle_answer(should_quit: bool) -> None:
        if should_quit:
            ui.app.exit(True)
        else:
            ui.handle_key_press("ctrl+s")

    if unsaved_work := ui.session.describe_unsaved_work():
        ui.open_screen(
            ConfirmQuitDialog(
                ui.styler, f"Quit, and lose {unsaved_work}? {describe_save_key(ui.session)}"
            ),
            handle_answer,
        )
    else:
        ui.app.exit(True)


ACTIONS = (
    Action(
        "app.open",
        "o",
        "Open a world's file, a saved run or a recording",
        open_file,
        keywords="load map browse",
    ),
    Action(
        "app.save",
        "ctrl+s",
        "Save the run, with its past",
        prompt_to_save_run,
        contexts=(*RUN_CONTEXTS, "lab"),
    ),
    Action(
        "app.screenshot",
        "P",
        "Save a picture of the screen, as SVG",
        save_screenshot,
        contexts=ALL_CONTEXTS,
        keywords="screenshot export slides homework",
    ),
    Action("app.palette", ": ctrl+p", "Search all commands", show_palette, contexts=ALL_CONTEXTS),
    Action(
        "app.help",
        "? f1",
        "Show the keys and this world's rules",
        show_help,
        contexts=ALL_CONTEXTS,
        footer_label="help",
        footer_rank=0,
        keywords="help legend signs",
    ),
    Action(
        "app.quit",
        "q ctrl+c",
        "Quit",
        quit_app,
        contexts=ALL_CONTEXTS,
        footer_label="quit",
        footer_rank=0,
        keywords="exit",
    ),
)
