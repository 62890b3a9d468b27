"""Actions for editing an agent's values and policy manually."""

from tdtui.errors import InputError
from tdtui.formatting import format_decimal, format_significant
from tdtui.learning.fixed_policy import resolve_fixed_policy
from tdtui.rendering.panels.labels import format_action_label, format_state_label
from tdtui.settings import SETTINGS
from tdtui.timeline.edits import Freeze, SetValue
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import Action
from tdtui.worlds.mdp import list_actions
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE


def prompt_for_value(ui: AnyScreen, key: str) -> None:
    """Prompt for V at the cursor's state, or for an action and then its Q value."""
    session, world = ui.session, ui.session.run.world
    session.selection.require_values_at_cursor()
    session.playback.pause()
    state, lane_index = session.selection.cursor_state, session.selection.lane_index
    values = session.lane.values[state].tolist()
    name = format_state_label(world, state)
    learns_q = session.lane.algorithm.value_kind == "Q"

    def parse_value(text: str) -> float:
        try:
            return float(SETTINGS["q0"].parse(text))
        except InputError:
            raise InputError(f"type {SETTINGS['q0'].valid_values_text}.") from None

    def prompt_for_action_value(action_index: int) -> None:
        ui.show_input_dialog(
            f"Q({name}, {world.format_action(state, action_index)})"
            if learns_q
            else f"V({name.removeprefix('(').removesuffix(')')})",
            "The new value.",
            parse_value,
            lambda value: session.apply_edit(SetValue(state, action_index, value, lane_index)),
            format_significant(values[action_index], 6).replace("−", "-").replace(",", ""),
        )

    if not learns_q:
        prompt_for_action_value(0)
        return
    actions, options = list_actions(world, state), []
    for action in actions:
        label, move = format_action_label(world, state, action), world.format_action(state, action)
        text = f"{label} {move}" if label in ARROW_BY_MOVE.values() else label
        options.append((text, format_decimal(values[action], 4)))
    ui.show_select_dialog(
        f"set a value of {name}",
        options,
        lambda index: prompt_for_action_value(actions[index]),
    )


def toggle_frozen_policy(ui: AnyScreen, key: str) -> None:
    session = ui.session
    should_freeze = not session.lane.is_frozen
    world = session.run.world
    if should_freeze and all(
        resolve_fixed_policy(world, variant.actor) for variant in session.variants
    ):
        raise InputError("this policy is given, so it never changes. p chooses another.")
    if should_freeze and session.lane.algorithm.is_on_policy:
        session.status.show_message(
            "Frozen: the policy stays, and Q estimates this policy's values.", "notice"
        )
    elif should_freeze:
        session.status.show_message(
            "Frozen: it follows this policy, but Q still estimates the optimal values."
        )
    session.apply_edit(Freeze(should_freeze))


ACTIONS = (
    Action(
        "control.set-value",
        "=",
        "Set a value of the cursor's state",
        prompt_for_value,
        contexts=("grid",),
        footer_label="set",
        footer_rank={"grid": 3},
    ),
    Action("control.freeze", "f", "Freeze the policy, or release it", toggle_frozen_policy),
)
