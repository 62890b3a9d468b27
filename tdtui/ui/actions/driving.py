"""Actions for driving the agent: choosing its actions, their outcomes and its start state."""

from tdtui.errors import InputError
from tdtui.formatting import format_significant
from tdtui.rendering.board.factory import get_move_actions
from tdtui.rendering.panels.labels import (
    build_outcome_step,
    format_action_label,
    format_state_label,
    render_events,
)
from tdtui.timeline.edits import ChooseStart, Drive, require_episode_start
from tdtui.timeline.outcomes import group_outcomes
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import ARROW_KEYS, Action
from tdtui.ui.session import Session
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import list_actions
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE

_MOVES = ["down-left", "down", "down-right", "left", "stay", "right", "up-left", "up", "up-right"]
KEYPAD = {str(digit): move for digit, move in enumerate(_MOVES, 1)}
_DIGIT_KEYS = " ".join(KEYPAD)
_MAX_LISTED_STATES = 40  # with more, a dialog asks for a name


def _is_grid(session: Session) -> bool:
    return isinstance(session.run.world, World)


def _has_random_outcomes(session: Session) -> bool:
    table = session.lane.world.table
    return len(table.outcomes.probability) > table.is_available.size


def _has_random_start(session: Session) -> bool:
    return len(session.lane.world.table.outcomes.start_states) > 1


def _list_numbered_actions(session: Session) -> list[int]:
    """List the actions of the driven lane's state that have no arrow key, for the keys 1 to 9."""
    lane = session.driven_lane
    moves = [get_move_actions(lane.world).get(key) for key in ARROW_KEYS.split()]
    return [action for action in list_actions(lane.world, lane.state) if action not in moves]


def list_driving_prompts(session: Session) -> list[str]:
    """List wordings of the keys that drive, the longest first. Empty if they need no mention."""
    lane, record = session.driven_lane, session.lane.record
    world, state = lane.world, lane.state
    can_choose_start = _has_random_start(session) and not lane.episode_step_count
    start_note = " @ chooses the start." if can_choose_start else ""
    if _is_grid(session):
        if record and record.selection.mode == "driven":
            return []
        keypad_hint = ", or the digits 1 to 9 as on a keypad" if len(world.actions) > 4 else ""
        sentence = f"You are driving: the arrows move the agent{keypad_hint}."
        return [sentence + start_note, sentence]
    moves = get_move_actions(world)
    arrows = "".join(ARROW_BY_MOVE[key] for key in ARROW_KEYS.split() if key in moves)
    items = [f"{arrows} move"] if arrows else []
    items += [
        f"{number} {format_action_label(world, state, action)}"
        for number, action in enumerate(_list_numbered_actions(session), 1)
    ]
    start = f"In {format_state_label(world, state)}, press"
    wordings = []
    if len(items) <= len(KEYPAD):
        menu = f"{start}  {' · '.join(items)}"
        notes = [start_note]
        if record and record.is_update_pending:
            notes = [" The last step's update needs this A′.", " The update needs A′."]
        if record and record.step.is_outcome_forced:
            notes.insert(0, f" You chose the outcome.{notes[0]}")
        wordings = [*(f"{menu}  {note}" for note in notes if note), menu]
    counts = range(min(len(items) - 1, len(KEYPAD)), 0, -1)
    wordings += [f"{start}  {' · '.join(items[:count])} · enter more" for count in counts]
    return [*wordings, f"{start} enter for its actions."]


def start_driving(ui: AnyScreen, key: str) -> None:
    ui.session.lane.require_editable()
    ui.session.playback.pause()
    ui.session.set_mode("drive")


def stop_driving(ui: AnyScreen, key: str) -> None:
    ui.session.set_mode("settings")


def _drive(ui: AnyScreen, action: int) -> None:
    """Take `action`, first asking for its outcome if the user chooses those and it has several."""
    session = ui.session
    session.playback.pause()
    world, state = session.driven_lane.world, session.driven_lane.state
    groups = group_outcomes(world, state, action) if session.chooses_outcomes else {}
    if len(groups) < 2:
        return session.apply_edit(Drive(action))
    options, outcomes = [], list(groups)
    for outcome, (index, probability) in groups.items():
        events = render_events(ui.styler, world, build_outcome_step(world, state, action, index))
        details = [
            f"reward {format_significant(outcome.reward)}",
            f"probability {format_significant(probability, 3)}",
            *(event.text.strip() for event in events[:2]),
        ]
        options.append((format_state_label(world, outcome.next_state), ", ".join(details)))
    return ui.show_select_dialog(
        f"the outcome of {world.format_action(state, action)} in {world.format_state(state)}",
        options,
        lambda index: session.apply_edit(Drive(action, outcome=outcomes[index])),
    )


def move_agent(ui: AnyScreen, key: str) -> None:
    session, lane = ui.session, ui.session.driven_lane
    action_by_move = get_move_actions(lane.world)
    if (action := action_by_move.get(KEYPAD.get(key, key))) is None:
        raise InputError(f"this world's only moves are {', '.join(action_by_move)}.")
    is_available, lanes = lane.world.table.is_available, session.run.list_stepping_lanes()
    if _is_grid(session) and not any(is_available[other.state, action] for other in lanes):
        action = list_actions(lane.world, lane.state)[0]  # any arrow leaves by an exit
    _drive(ui, action)


def take_numbered_action(ui: AnyScreen, key: str) -> None:
    actions, lane = _list_numbered_actions(ui.session), ui.session.driven_lane
    if int(key) > len(actions):
        name = format_state_label(lane.world, lane.state)
        raise InputError(f"no action in {name} has the key {key}. enter lists its actions.")
    _drive(ui, actions[int(key) - 1])


def prompt_for_action(ui: AnyScreen, key: str) -> None:
    ui.session.playback.pause()
    lane = ui.session.driven_lane
    world, state, actions = lane.world, lane.state, list_actions(lane.world, lane.state)
    has_q = lane.algorithm.value_kind == "Q"
    options = [
        (
            world.format_action(state, action),
            f"Q = {format_significant(lane.values.item(state, action))}" if has_q else "",
        )
        for action in actions
    ]
    ui.show_select_dialog(
        f"the action in {world.format_state(state)}",
        options,
        lambda index: _drive(ui, actions[index]),
    )


def toggle_outcome_choice(ui: AnyScreen, key: str) -> None:
    ui.session.toggle_outcome_choice()
    if not _is_grid(ui.session):
        return  # the status line lists the actions, and the footer shows the change
    if ui.session.chooses_outcomes:
        ui.session.status.show_message("Each random move now asks you for its outcome.", "notice")
    else:
        ui.session.status.show_message("Outcomes are drawn at random again.", "notice")


def prompt_for_start(ui: AnyScreen, key: str) -> None:
    session, world = ui.session, ui.session.driven_lane.world
    session.playback.pause()
    session.lane.require_editable()
    require_episode_start(session.run.list_stepping_lanes())
    states, current = world.table.outcomes.start_states.tolist(), session.driven_lane.state

    def parse_start(text: str) -> int:
        if (state := world.find_state(text.strip())) not in states:
            raise InputError(f"no episode starts in {world.format_state(state)}.")
        return state

    def choose_start(state: int) -> None:
        session.apply_edit(ChooseStart(state))
        if _is_grid(session):
            name = world.format_state(state)
            session.status.show_message(f"This episode starts in {name}.", "notice")

    if len(states) > _MAX_LISTED_STATES:
        description = f"One of the {len(states):,} start states."
        ui.show_input_dialog(
            "start in", description, parse_start, choose_start, world.format_state(current)
        )
        return
    options = [
        (format_state_label(world, state), f"probability {format_significant(probability, 3)}")
        for state, probability in zip(states, world.table.start_probabilities.tolist(), strict=True)
    ]
    selected_index = states.index(current) if current in states else 0
    ui.show_select_dialog("start in", options, lambda i: choose_start(states[i]), selected_index)


ACTIONS = (
    Action(
        "control.drive",
        "d",
        "Drive the agent",
        start_driving,
        contexts=("settings", "grid"),
        footer_label="drive",
        footer_rank={"grid": 7},
    ),
    Action(
        "control.stop",
        "d escape tab",
        "Stop driving",
        stop_driving,
        contexts=("drive",),
        footer_label="stop driving",
        footer_rank=1,
    ),
    Action(
        "control.move",
        ARROW_KEYS,
        "Move the agent",
        move_agent,
        key_label="↑↓←→",
        contexts=("drive",),
        footer_label=lambda ui: "drive" if _is_grid(ui.session) else "",
        footer_rank=1,
        is_enabled=lambda session: bool(get_move_actions(session.run.world)),
    ),
    Action(
        "control.keypad",
        _DIGIT_KEYS,
        "Move the agent as on a keypad, if the world has diagonals or stay",
        move_agent,
        key_label="1-9",
        contexts=("drive",),
        is_enabled=lambda session: _is_grid(session) and len(session.run.world.actions) > 4,
    ),
    Action(
        "control.numbered-action",
        _DIGIT_KEYS,
        "Take a named action, by its number in the status line",
        take_numbered_action,
        key_label="1-9",
        contexts=("drive",),
        is_enabled=lambda session: not _is_grid(session),
    ),
    Action(
        "control.list-actions",
        "enter",
        "Take an action from a list",
        prompt_for_action,
        contexts=("drive",),
        footer_label=lambda ui: "" if _is_grid(ui.session) else "actions",
        footer_rank=3,
    ),
    Action(
        "control.outcomes",
        "h",
        "Choose the outcomes of driven actions, or draw them at random",
        toggle_outcome_choice,
        contexts=("drive",),
        footer_label=lambda ui: (
            "random outcomes" if ui.session.chooses_outcomes else "choose outcomes"
        ),
        footer_rank=1,
        is_enabled=_has_random_outcomes,
        keywords="exam given transitions slip force next state",
    ),
    Action(
        "control.start",
        "@",
        "Choose the episode's start state, if it is random",
        prompt_for_start,
        contexts=("drive",),
        footer_label=lambda ui: "" if ui.session.driven_lane.episode_step_count else "start",
        footer_rank=1,
        is_enabled=_has_random_start,
        keywords="exam initial",
    ),
)
