"""Actions for seeking through a run, undo and redo, and breakpoints."""

import re
from collections.abc import Callable

from tdtui.errors import InputError
from tdtui.settings import MAX_EPISODES
from tdtui.timeline.breakpoints import Breakpoint, list_breakpoint_kinds, parse_breakpoint
from tdtui.timeline.replay import replay
from tdtui.timeline.run import Run, StopEvent
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import Action
from tdtui.ui.autosave_files import list_orphans
from tdtui.ui.session import Session
lazy from tdtui.timeline.search import rewind_to_breakpoint


def step_back(ui: AnyScreen, key: str) -> None:
    ui.session.navigator.seek_step(ui.session.run.tick - 1)


def seek_previous_episode(ui: AnyScreen, key: str) -> None:
    """Seek to the start of the current episode, or of the previous one if already there."""
    session = ui.session
    is_at_episode_start = all(
        lane.episode_step_count == 0 and lane.episode_count == session.playback.episode_count
        for lane in session.playback.displayed_lanes
    )
    session.navigator.seek_episode(
        session.playback.episode_count
        if is_at_episode_start
        else session.playback.episode_count + 1
    )


def prompt_for_position(ui: AnyScreen, key: str) -> None:
    def seek_position(position: tuple[bool, int]) -> None:
        is_episode, number = position
        if is_episode:
            ui.session.navigator.seek_episode(number)
        else:
            ui.session.navigator.seek_step(number)

    ui.show_input_dialog(
        "jump", "A step, such as 1200, or an episode, such as e 50.", _parse_position, seek_position
    )


def _parse_position(text: str) -> tuple[bool, int]:
    """Parse `text`, such as '1200' or 'e 50', into (is_episode, number)."""
    match = re.fullmatch(
        r"\s*(e|ep|episode|s|step)?\s*(\d{1,15})\s*", text.lower().replace(",", "")
    )
    if not match:
        raise InputError("type a whole number for a step, or e and a number for an episode.")
    is_episode, number = (match[1] or "s").startswith("e"), int(match[2])
    if is_episode and not 1 <= number <= MAX_EPISODES:
        raise InputError(f"episodes go from 1 to {MAX_EPISODES:,}.")
    return is_episode, number


def seek_first_step(ui: AnyScreen, key: str) -> None:
    ui.session.navigator.seek_step(0)


def seek_last_step(ui: AnyScreen, key: str) -> None:
    ui.session.navigator.seek_step(ui.session.playback.last_tick)


def show_verdict(ui: AnyScreen, key: str) -> None:
    """Seek to the recording's first wrong update, if any, and show the checker's verdict."""
    session = ui.session
    assert session.recording
    verdict = session.recording.verdict
    seek_job = session.run.seek(verdict.step or session.run.tick)
    session.tasks.start_task(
        "Going there", seek_job, lambda _: ui.show_message_dialog("verdict", verdict.format_lines)
    )


def replay_with_current_rule(ui: AnyScreen, key: str) -> None:
    session = ui.session

    def show_replayed_run(run: Run) -> None:
        session.replace_run(run, "This is the same history under today's rule.")

    session.tasks.start_task("Replaying", replay(session.run), show_replayed_run)


def undo(ui: AnyScreen, key: str) -> None:
    """Undo, or restore the first orphaned autosave if the main session has nothing to undo."""
    session, autosave = ui.session, ui.autosave
    can_restore = (
        autosave and autosave.sessions[0] is session and not session.undo_history.undo_stack
    )
    if autosave and can_restore and (orphans := list_orphans()):
        autosave.restore_entry(orphans[0])
    else:
        session.undo_history.undo()


def redo(ui: AnyScreen, key: str) -> None:
    ui.session.undo_history.redo()


def continue_to_breakpoint(ui: AnyScreen, key: str) -> None:
    ui.session.navigator.continue_to_breakpoint()


def continue_backwards(ui: AnyScreen, key: str) -> None:
    session = ui.session
    if not session.run.breakpoints:
        raise InputError("there is no breakpoint to run back to. b sets one.")

    def report_result(stop: StopEvent | None) -> None:
        if stop:
            session.playback.report_stop(stop)
        else:
            session.status.show_message("No breakpoint fired before this step.")

    session.tasks.start_task(
        "Searching backwards", rewind_to_breakpoint(session.run), report_result
    )


def show_breakpoints(ui: AnyScreen, key: str) -> None:
    """Open a list in which a selection removes a breakpoint or adds one of the selected kind."""
    session = ui.session
    breakpoints, kinds = list(session.run.breakpoints), list_breakpoint_kinds(session.run.world)

    def handle_selection(index: int) -> None:
        if index < len(breakpoints):
            _toggle_breakpoint(session, breakpoints[index])
        else:
            add_breakpoint(ui, list(kinds)[index - len(breakpoints)])

    options = [
        (f"◆ {breakpoint.text}", f"remove: {breakpoint.describe(session.run.world)}")
        for breakpoint in breakpoints
    ]
    options += [
        (f"+ {kind}", f"stop when {description}") for kind, (_, description) in kinds.items()
    ]
    ui.show_select_dialog("breakpoints", options, handle_selection, len(breakpoints))


def add_breakpoint(ui: AnyScreen, kind: str) -> None:
    """Add a breakpoint of `kind`, prompting for its state or number if it takes one."""
    session = ui.session
    example, description = list_breakpoint_kinds(session.run.world)[kind]
    if "=" not in example:
        _add_and_report_breakpoint(session, parse_breakpoint(kind, session.run.world))
        return
    default_by_kind = {"error": "10", "episode": str(session.playback.episode_count + 11)}
    ui.show_input_dialog(
        f"break on {kind}",
        f"Stop when {description}. For example: {example.partition('=')[2]}",
        lambda text: parse_breakpoint(f"{kind}={text}", session.run.world),
        lambda breakpoint: _add_and_report_breakpoint(session, breakpoint),
        default_by_kind.get(kind, _format_cursor_breakpoint(session).partition("=")[2]),
    )


def toggle_cursor_breakpoint(ui: AnyScreen, key: str) -> None:
    session = ui.session
    _toggle_breakpoint(
        session, parse_breakpoint(_format_cursor_breakpoint(session), session.run.world)
    )


def _format_cursor_breakpoint(session: Session) -> str:
    """Return the text of a breakpoint on entering the cursor's state."""
    return Breakpoint("enter", session.run.world.format_state(session.selection.cursor_state)).text


def _add_and_report_breakpoint(session: Session, breakpoint: Breakpoint) -> None:
    session.run.add_breakpoint(breakpoint)
    session.status.show_message(
        f"◆ Will stop at {breakpoint.describe(session.run.world)}. c runs to it, C runs back.",
        "notice",
    )


def _toggle_breakpoint(session: Session, breakpoint: Breakpoint) -> None:
    if breakpoint in session.run.breakpoints:
        session.run.breakpoints.remove(breakpoint)
        session.status.show_message(
            f"Removed the breakpoint at {breakpoint.describe(session.run.world)}."
        )
    else:
        _add_and_report_breakpoint(session, breakpoint)


def _label_if_armed(label: str) -> Callable[[AnyScreen], str]:
    """Return a footer label function that gives `label` only while the run has a breakpoint."""
    return lambda ui: label if ui.session.run.breakpoints else ""


ACTIONS = (
    Action(
        "navigation.step-back",
        "S",
        "Go back one step",
        step_back,
        footer_label="back",
        footer_rank={"settings": 3, "phases": 3, "drive": 4},
    ),
    Action("navigation.episode-back", "N", "Go back to an episode's start", seek_previous_episode),
    Action("navigation.jump", "j", "Jump to a step or an episode", prompt_for_position),
    Action(
        "navigation.first",
        "< home",
        "Go to the first step",
        seek_first_step,
        keywords="beginning rewind",
    ),
    Action("navigation.last", "> end", "Go to the furthest step so far", seek_last_step),
    Action(
        "navigation.verdict",
        "!",
        "Go to a recording's first wrong update, and read the verdict",
        show_verdict,
        footer_label="verdict",
        footer_rank=1,
        is_enabled=lambda session: session.recording is not None,
    ),
    Action(
        "navigation.replay",
        "!",
        "Replay a saved run's history under today's rule",
        replay_with_current_rule,
        footer_label="replay",
        footer_rank=1,
        is_enabled=lambda session: session.rebuilder.has_mismatch,
    ),
    Action(
        "navigation.undo",
        "u ctrl+z",
        "Undo: bring back what a change, race, restart or new world discarded",
        undo,
    ),
    Action("navigation.redo", "U ctrl+y", "Redo: return to the run that was left", redo),
    Action(
        "navigation.continue",
        "c",
        "Continue at full speed to a breakpoint",
        continue_to_breakpoint,
        footer_label=_label_if_armed("continue"),
        footer_rank={"settings": 1, "race": 1, "phases": 1, "grid": 1, "drive": 1, "lesson": 1},
    ),
    Action(
        "navigation.run-back",
        "C",
        "Run back to the previous breakpoint hit",
        continue_backwards,
        footer_label=_label_if_armed("run back"),
        footer_rank={"settings": 1, "race": 1, "phases": 1, "grid": 1, "drive": 1, "lesson": 1},
    ),
    Action("navigation.breakpoints", "b", "List, add and remove breakpoints", show_breakpoints),
    Action(
        "navigation.break-here",
        "B",
        "Break on entering the cursor's state, or stop doing so",
        toggle_cursor_breakpoint,
        contexts=("grid",),
        footer_label="break",
        footer_rank={"grid": 4},
    ),
)
