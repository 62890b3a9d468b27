"""Creating a teleport in the editor, and moving its destination."""

import re
from functools import partial

from tdtui.errors import InputError
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.editor import changes
from tdtui.worlds import editing
from tdtui.worlds.formats.reward_text import format_reward, parse_reward
from tdtui.worlds.grid import World


def prompt_for_teleport(ui: AnyScreen, key: str) -> None:
    """Prompt for the destination and the reward of a teleport in the cursor's cell."""
    session = ui.session
    world, cell = session.require_grid(), session.selection.cursor
    kind = changes.get_displayed_stage(session).get_cell_kind(cell)
    reward = world.reward_by_symbol[kind.symbol] if kind.destination else world.rewards.step

    def parse_teleport(text: str) -> World:
        if not (match := re.fullmatch(r"([\s(]*\d+[\s,]+\d+\)?)(?:[\s,]+(.*))?", text.strip())):
            raise InputError("type the destination's row and column, and a reward: 4,1 10")
        destination = world.cell(world.find_state(match[1]))
        new_reward = parse_reward(match[2]) if match[2] else reward
        return editing.set_teleport(world, cell, destination, new_reward, session.lane.step_count)

    ui.show_input_dialog(
        "teleport from ({},{})".format(*cell),
        "The row and column that every action leads to, and the reward. For example: 4,1 10. "
        "To remove a teleport, paint over it.",
        parse_teleport,
        partial(changes.change_world, ui),
        "{},{} {}".format(*kind.destination, format_reward(reward)) if kind.destination else "",
    )
