"""Actions that select what the screen shows."""

from functools import partial

from tdtui.errors import InputError
from tdtui.rendering import views
from tdtui.rendering.board import build_step_overlay, find_adjacent_state
from tdtui.rendering.text_layout import shorten_name
from tdtui.rendering.views import View, is_drawn_as_slices, is_drawn_as_table, list_available_views
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import ALL_CONTEXTS, ARROW_KEYS, MAIN_CONTEXTS, Action
from tdtui.ui.lab.actions import open_lab
from tdtui.ui.session import Session
from tdtui.worlds.grid import MOVE_OFFSETS, World
lazy from tdtui.rendering.board.slice_projection import find_displayed_state
lazy from tdtui.rendering.panels.curves import GRAPHS
lazy from tdtui.rendering.slicing import infer_slicing

VIEW_KEYS = {
    views.VALUES: "W",
    views.ACTIONS: "A",
    views.VISITS: "I",
    views.TD_ERROR: "D",
    views.TRACES: "Z",
    views.TRUE_VALUES: "T",
    views.ERRORS: "E",
}
_VIEW_KEYWORDS = {
    views.TRUE_VALUES: "truth solve optimal answer",
    views.TRACES: "eligibility window",
    views.TD_ERROR: "delta surprise",
}
_PAGE_ROWS = 10
_MAX_EXAMPLE_WIDTH = 30


def cycle_view(ui: AnyScreen, key: str) -> None:
    session, available = ui.session, list_available_views(ui.session.run.lanes)
    direction = 1 if key == "v" else -1
    session.selection.show_view(
        available[(available.index(session.selection.view) + direction) % len(available)]
    )


def _make_view_action(view: View, view_key: str) -> Action:
    """Create the action that shows `view` when `view_key` is pressed."""

    def show_view(ui: AnyScreen, key: str) -> None:
        is_redundant = view is views.ACTIONS and is_drawn_as_table(ui.session.run.world)
        if not is_redundant and view not in list_available_views(ui.session.run.lanes):
            raise InputError(f"this algorithm has no {view.title}.")
        ui.session.selection.show_view(views.VALUES if is_redundant else view)

    return Action(
        f"view.show-{view.title.replace(' ', '-')}",
        view_key,
        f"View {view.title}",
        show_view,
        contexts=MAIN_CONTEXTS,
        keywords=f"{view.description} {_VIEW_KEYWORDS.get(view, '')}",
    )


def cycle_graph(ui: AnyScreen, key: str) -> None:
    graphs = [None, *GRAPHS]
    ui.session.show_graph(graphs[(graphs.index(ui.session.selection.graph) + 1) % len(graphs)])


def close_graph(ui: AnyScreen, key: str) -> None:
    ui.session.show_graph(None)


def focus_grid(ui: AnyScreen, key: str) -> None:
    if not isinstance(ui.session.run.world, World):  # the old cursor may be far out of view
        ui.session.selection.move_cursor_to_state(_get_displayed_state(ui.session))
    ui.session.set_mode("grid")


def focus_settings(ui: AnyScreen, key: str) -> None:
    ui.session.set_mode("settings")


def move_cursor(ui: AnyScreen, key: str) -> None:
    selection, world = ui.session.selection, ui.session.run.world
    if is_drawn_as_table(world):
        (row, column), (row_offset, column_offset) = selection.cursor, MOVE_OFFSETS[key]
        selection.move_cursor((row + row_offset, column + column_offset))
    else:
        selection.move_cursor_to_state(find_adjacent_state(world, selection.cursor_state, key))


def _get_agent_state(session: Session) -> int:
    """Return a state in the row or slice that the board shows while it follows the agent."""
    return find_displayed_state(build_step_overlay(session.lane, None, has_trail=False))


def _get_displayed_state(session: Session) -> int:
    """Return the state that the board of an MDP other than a grid keeps in view."""
    selection = session.selection
    if selection.mode == "grid":
        return selection.cursor_state
    return _get_agent_state(session) if selection.pinned_state is None else selection.pinned_state


def _show_cursor(session: Session, state: int) -> None:
    session.set_mode("grid")
    session.selection.move_cursor_to_state(state)


def show_adjacent_page(ui: AnyScreen, key: str) -> None:
    """Show the next or previous slice, or move the cursor that far down or up a table."""
    session, offset = ui.session, 1 if key in ("]", "pagedown") else -1
    world, selection, state = session.run.world, session.selection, _get_displayed_state(session)
    slicing = infer_slicing(world)
    if slicing is None:
        _show_cursor(session, min(max(state + offset * _PAGE_ROWS, 0), world.state_count - 1))
        return
    state = slicing.find_state_in_adjacent_slice(state, offset)
    if selection.mode == "grid":
        selection.move_cursor_to_state(state)
    else:
        slices = slicing.slice_indices[[state, _get_agent_state(session)]]
        selection.pinned_state = None if slices[0] == slices[1] else state


def follow_agent(ui: AnyScreen, key: str) -> None:
    ui.session.selection.pinned_state = None


def prompt_for_state(ui: AnyScreen, key: str) -> None:
    session, world = ui.session, ui.session.run.world
    example = shorten_name(world.format_state(session.lane.state), _MAX_EXAMPLE_WIDTH)
    ui.show_input_dialog(
        "find a state",
        f"Its name, such as {example}.",
        world.find_state,
        partial(_show_cursor, session),
    )


def _has_pages(session: Session) -> bool:
    world = session.run.world
    is_long_table = is_drawn_as_table(world) and world.state_count > _PAGE_ROWS
    return is_long_table or is_drawn_as_slices(world)


def open_value_history(ui: AnyScreen, key: str) -> None:
    ui.session.update_search.open_history()


def select_update(ui: AnyScreen, key: str) -> None:
    ui.session.update_search.select_update(1 if key == "down" else -1)


def seek_selected_update(ui: AnyScreen, key: str) -> None:
    history = ui.session.update_search.history
    ui.session.update_search.close_history()
    if history and history.updates:
        ui.session.navigator.seek_step(history.updates[history.selected_index].tick)


def close_value_history(ui: AnyScreen, key: str) -> None:
    ui.session.update_search.close_history()


def switch_theme(ui: AnyScreen, key: str) -> None:
    ui.switch_theme()


ACTIONS = (
    Action(
        "view.cycle",
        "v V",
        "Next or previous view",
        cycle_view,
        key_label="v",
        contexts=MAIN_CONTEXTS,
        footer_label="view",
        footer_rank={
            "settings": 4,
            "race": 5,
            "phases": 5,
            "lesson": 5,
            "grid": 6,
            "drive": 6,
            "edit": 6,
            "policy": 6,
        },
    ),
    *(_make_view_action(view, key) for view, key in VIEW_KEYS.items()),
    Action(
        "view.graph",
        "g",
        "Enlarge the curves, then the next curve",
        cycle_graph,
        footer_label=lambda ui: "next curve" if ui.session.selection.graph else "",
        footer_rank=1,
    ),
    Action(
        "view.close-graph",
        "escape",
        "Back to the world",
        close_graph,
        key_label="esc",
        footer_label="close",
        footer_rank=1,
        is_enabled=lambda session: session.selection.graph is not None,
    ),
    Action(
        "view.cells",
        "tab shift+tab",
        "Inspect a state with the cursor",
        focus_grid,
        contexts=("settings",),
    ),
    Action(
        "view.settings",
        "tab shift+tab escape",
        "Back to the settings",
        focus_settings,
        contexts=("grid",),
        footer_label="settings",
        footer_rank=1,
    ),
    Action(
        "view.cursor",
        ARROW_KEYS,
        "Move the cursor",
        move_cursor,
        key_label="↑↓←→",
        contexts=("grid",),
        footer_label="move",
        footer_rank={"grid": 2},
    ),
    Action(
        "view.page",
        "] [ pagedown pageup",
        "Next or previous slice, or page of a table",
        show_adjacent_page,
        key_label="[]",
        contexts=("settings", "grid", "drive"),
        footer_label=lambda ui: "slice" if is_drawn_as_slices(ui.session.run.world) else "page",
        footer_rank=3,
        is_enabled=_has_pages,
        keywords="scroll tuple component",
    ),
    Action(
        "view.follow",
        "escape",
        "Follow the agent's slice again",
        follow_agent,
        key_label="esc",
        contexts=("settings",),
        footer_label="follow",
        footer_rank=1,
        is_enabled=lambda session: (
            session.selection.pinned_state is not None and not session.selection.graph
        ),
    ),
    Action(
        "view.find-state",
        "/",
        "Move the cursor to a named state",
        prompt_for_state,
        contexts=("settings", "grid"),
        footer_label="find",
        footer_rank={"grid": 3},
        is_enabled=lambda session: not isinstance(session.run.world, World),
        keywords="search go to",
    ),
    Action(
        "view.value-history",
        "enter",
        "Why this value? (at the cursor)",
        open_value_history,
        contexts=("grid",),
        footer_label="why",
        footer_rank=1,
    ),
    Action(
        "view.choose-update",
        "up down",
        "Choose one of its latest updates",
        select_update,
        key_label="↑↓",
        contexts=("why",),
        footer_label="update",
        footer_rank=1,
    ),
    Action(
        "view.go-to-update",
        "enter",
        "Go to that update",
        seek_selected_update,
        contexts=("why",),
        footer_label="go there",
        footer_rank=1,
    ),
    Action(
        "view.close-value-history",
        "escape tab q",
        "Back to the cursor",
        close_value_history,
        key_label="esc",
        contexts=("why",),
        footer_label="back",
        footer_rank=0,
    ),
    Action(
        "view.lab",
        "l",
        "The lab: compare over many seeds",
        open_lab,
        keywords="experiment average sweep",
        footer_label="lab",
        footer_rank={"race": 3},
    ),
    Action(
        "view.theme",
        "t",
        "Dark or light theme",
        switch_theme,
        keywords="colour color",
        contexts=ALL_CONTEXTS,
    ),
)
