"""Dialogs for selecting a world or a file, with a preview."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from tdtui.errors import InputError
from tdtui.filesystem import expand_user_path
from tdtui.formatting import format_count, sanitize_text
from tdtui.rendering import views
from tdtui.rendering.board import BoardOverlay, create_board
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler
from tdtui.settings import format_labels
from tdtui.timeline.run import Run
from tdtui.timeline.saved import SAVED_RUN_SUFFIX, is_saved_run, open_saved
from tdtui.ui.action_screen import AnyScreen, capitalize_message
from tdtui.ui.autosave import Autosave
from tdtui.ui.autosave_files import AutosaveEntry, list_orphans
from tdtui.ui.dialogs.search import SearchDialog, SearchItem, filter_items
from tdtui.ui.file_loading import open_run, switch_world
from tdtui.worlds.description import describe_dynamics, describe_world
from tdtui.worlds.grid import World
from tdtui.worlds.load import (
    BUILTIN_WORLDS_BY_SOURCE,
    GYM_SOURCE,
    WORLD_SUFFIXES,
    list_gym_examples,
    load_world,
)
from tdtui.worlds.mdp import MDP
lazy from tdtui.checker.replay.learner import open_trace

Command = Callable[[], object]

_TRACE_SUFFIX = ".trace"
_OWN_GROUP = "Your own"
_MAX_PREVIEW_BYTES = 20_000  # a larger file would delay the arrow keys
_MAX_RUN_PREVIEW_BYTES = 200_000
_MAX_LISTED_FILES = 500  # a query finds the others


def _render_paragraph(
    styler: TextStyler, text: str, width: int, colour: str | None = None
) -> list[Line]:
    return styler.wrap(sanitize_text(text), width, colour)


def _render_map(
    styler: TextStyler, world: MDP, layer: views.Layer, width: int, height: int
) -> list[Line]:
    """Render the title and map of `world`, leaving two fifths of `height` for text."""
    title = styler.style_bold(sanitize_text(world.title or world.base_name).replace("\n", " "))
    size = format_count(world.state_count, "state")
    if isinstance(world, World):
        size = f"{world.height}x{world.width}"
    heading = styler.align_ends([title], [styler.style_dim(size)], width)
    board = create_board(world, width, height * 3 // 5, styler.display)
    lines = board.draw(layer, views.VALUES.compute_scale([layer]), BoardOverlay())
    return [heading, *(line for line in lines if line), []]


def _preview_world(styler: TextStyler, world: MDP, width: int, height: int) -> list[Line]:
    lines = _render_map(styler, world, views.build_empty_layer(world), width, height)
    for sentence in describe_world(world):
        lines += _render_paragraph(styler, sentence, width)
    lines += _render_paragraph(
        styler, " ".join(describe_dynamics(world)), width, styler.palette.dim
    )
    if len(lines) > height:
        lines[height - 1] = [styler.style_dim("…")]
    return lines[:height]


def _preview_run(styler: TextStyler, run: Run, width: int, height: int) -> list[Line]:
    map_lines = _render_map(
        styler, run.world, views.VALUES.build_layer(run.lanes[0], None), width, height
    )
    names = ", ".join(format_labels([lane.settings for lane in run.lanes]))
    description = (
        f"A saved run of {names}, at step {run.tick:,} in episode {run.episode_count + 1:,}."
    )
    return map_lines + _render_paragraph(styler, description, width)


def _preview_autosave(
    styler: TextStyler, entry: AutosaveEntry, width: int, height: int
) -> list[Line]:
    try:
        if snapshot := entry.read_editor_snapshot():
            return _preview_world(styler, snapshot.world, width, height)
    except InputError as error:
        return _render_paragraph(styler, capitalize_message(str(error)), width, styler.palette.dim)
    return _preview_file(styler, entry.run_path, width, height)


def _preview_file(styler: TextStyler, path: Path, width: int, height: int) -> list[Line]:
    if path.suffix.lower() == _TRACE_SUFFIX:
        return _render_paragraph(styler, "A recording of an agent.", width)
    try:
        is_run = is_saved_run(path)
        if path.stat().st_size > (_MAX_RUN_PREVIEW_BYTES if is_run else _MAX_PREVIEW_BYTES):
            return _render_paragraph(
                styler, "It is too large for a preview.", width, styler.palette.dim
            )
        if is_run:
            return _preview_run(styler, open_saved(path), width, height)
        return _preview_world(styler, load_world(path), width, height)
    except (InputError, OSError) as error:
        return _render_paragraph(styler, capitalize_message(str(error)), width, styler.palette.dim)


class FileBrowser[T](SearchDialog[T]):
    """Lists a directory. The query filters the list, or is interpreted as a path."""

    def __init__(
        self,
        styler: TextStyler,
        title: str,
        suffixes: Sequence[str],
        read: Callable[[str], T],
        preview: Callable[[Path, int, int], Sequence[Line]],
    ) -> None:
        super().__init__(styler, title, "Type part of a name, or a path", [])
        self.preview.display = True
        self._title, self._suffixes, self._read, self._preview = title, suffixes, read, preview
        self._directory = Path()

    def search(self, query: str) -> list[SearchItem[T]]:
        head, name = os.path.split(query.strip())
        directory = self._directory / expand_user_path(head)
        self.box.border_title = self.make_text(
            f"{self._title}: {os.path.realpath(self._directory)}"
        )
        matches = filter_items(
            [self._make_item(path) for path in self._list_directory(directory, name)], name
        )
        if not query.strip():
            parent_item = SearchItem(
                "../", partial(self._enter_directory, Path(os.path.realpath(directory)).parent)
            )
            return [*matches[:_MAX_LISTED_FILES], parent_item]
        query_path = directory / name
        if name and os.path.lexists(query_path):
            exact_item = self._make_item(query_path)
            return [
                exact_item,
                *(item for item in matches[:_MAX_LISTED_FILES] if item.name != exact_item.name),
            ]
        if not name:
            return matches[:_MAX_LISTED_FILES] or [self._make_item(query_path)]
        # With no match, read the query itself: it is a gym: world, or the error explains.
        source = query.strip() if query.strip().startswith("gym:") else str(query_path)
        return matches[:_MAX_LISTED_FILES] or [SearchItem(name, partial(self._read, source))]

    def _list_directory(self, directory: Path, query: str) -> list[Path]:
        """Return the supported files in `directory`, and then its subdirectories.

        Hidden entries are included only if `query` starts with a dot.
        """
        try:
            paths = sorted(directory.iterdir(), key=lambda path: path.name.lower())
        except OSError, ValueError:
            return []
        if not query.startswith("."):
            paths = [path for path in paths if not path.name.startswith(".")]
        files = [path for path in paths if path.suffix.lower() in self._suffixes]
        return [*filter(Path.is_file, files), *filter(Path.is_dir, paths)]

    def _make_item(self, path: Path) -> SearchItem[T]:
        if path.is_dir():
            return SearchItem(f"{path.name}/", partial(self._enter_directory, path))
        preview = partial(self._preview, path) if path.is_file() else None
        return SearchItem(path.name, partial(self._read, str(path)), preview=preview)

    def _enter_directory(self, directory: Path) -> T | None:
        self._directory, self.input.value = directory, ""
        self.refresh_matches()
        return None


def _load_file(ui: AnyScreen, name: str) -> Command:
    """Load `name` and return the command that shows it, so that errors appear in the browser."""
    path = Path(name)
    if is_saved_run(path):
        return partial(open_run, ui.session, open_saved(path), path)
    if path.suffix.lower() == _TRACE_SUFFIX:
        return partial(open_run, ui.session, Run([open_trace(path)]), path)
    is_gym_id = name.startswith("gym:") and not os.path.lexists(path)
    if is_gym_id and name.count(":") > 1:
        raise InputError("gym:MODULE:ID runs that module, so give it on the command line.")
    return partial(switch_world, ui.session, load_world(name if is_gym_id else path))


def open_file_browser(ui: AnyScreen) -> None:
    suffixes = (*WORLD_SUFFIXES, SAVED_RUN_SUFFIX, _TRACE_SUFFIX)
    preview = partial(_preview_file, ui.styler)
    browser = FileBrowser(ui.styler, "open", suffixes, partial(_load_file, ui), preview)
    ui.open_screen(browser, lambda command: command())


def open_text_file_browser[T](
    ui: AnyScreen, title: str, read: Callable[[str], T], on_result: Callable[[T], object]
) -> None:
    """Browse for a text file or an array, and call `on_result` with `read(path)`."""
    styler = ui.styler

    def render_preview(path: Path, width: int, height: int) -> list[Line]:
        if path.suffix.lower() == ".npy":
            return _render_paragraph(styler, "A NumPy array.", width)
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                lines = file.read(_MAX_PREVIEW_BYTES).splitlines()
        except OSError:
            return []
        return [styler.fit([styler(sanitize_text(line))], width) for line in lines[:height]]

    ui.open_screen(
        FileBrowser(
            styler, title, (".txt", ".csv", ".tsv", ".policy", ".npy"), read, render_preview
        ),
        on_result,
    )


def _create_autosave_item(
    styler: TextStyler, autosave: Autosave, entry: AutosaveEntry
) -> SearchItem[Command]:
    command = partial(autosave.restore_entry, entry)
    preview = partial(_preview_autosave, styler, entry)
    return SearchItem(
        f"unsaved, {entry.format_time()}", lambda: command, group=_OWN_GROUP, preview=preview
    )


class WorldPicker(SearchDialog[Command]):
    def __init__(self, ui: AnyScreen) -> None:
        session, styler, current_world = ui.session, ui.styler, ui.session.run.world

        def make_item(name: str, world: MDP, group: str) -> SearchItem[Command]:
            is_current = world is current_world
            command: Command = (
                (lambda: None) if is_current else partial(switch_world, session, world)
            )
            preview, keywords = partial(_preview_world, styler, world), f"{world.title} {group}"
            return SearchItem(name, lambda: command, "", keywords, group, preview)

        def make_text_item(
            name: str, choose: Callable[[], Command], group: str, text: str
        ) -> SearchItem[Command]:
            return SearchItem(
                name, choose, group=group, preview=lambda width, _: styler.wrap(text, width)
            )

        items, selected_index = [], None
        for source, names in BUILTIN_WORLDS_BY_SOURCE.items():
            for world in map(load_world, names):
                if world != current_world:
                    items.append(make_item(world.name, world, source))
                if world.name == current_world.name:
                    name = world.name if world == current_world else f"{world.name}, edited"
                    selected_index = len(items)
                    items.append(make_item(name, current_world, source))
            for name, text in list_gym_examples().items() if source == GYM_SOURCE else ():
                if name == current_world.name:
                    selected_index = len(items)
                    items.append(make_item(name, current_world, source))
                else:  # loaded only when chosen, since Gymnasium is slow to import
                    items.append(
                        make_text_item(name, partial(_load_file, ui, name), source, f"{text}.")
                    )
        if selected_index is None:
            selected_index = len(items)
            items.append(make_item(current_world.base_name, current_world, _OWN_GROUP))
        if ui.autosave and ui.autosave.sessions[0] is session:
            with suppress(InputError):  # it was reported at start-up
                items += [
                    _create_autosave_item(styler, ui.autosave, entry) for entry in list_orphans()
                ]
        description = "Your own map or TOML world, a saved run, a recording, or gym:ID."
        browser = partial(open_file_browser, ui)
        items.append(make_text_item("a file…", lambda: browser, _OWN_GROUP, description))
        super().__init__(
            styler, "worlds", "Type part of a name, a path, or gym:ID", items, selected_index
        )
        self.preview.display, self._ui = True, ui

    def search(self, query: str) -> list[SearchItem[Command]]:
        name = (
            query.strip()
            if query.strip().startswith("gym:")
            else str(expand_user_path(query.strip()))
        )
        return super().search(query) or [SearchItem(query, partial(_load_file, self._ui, name))]
