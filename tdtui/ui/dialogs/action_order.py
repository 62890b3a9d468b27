"""Load a policy file in the app, and ask for its action order if nothing else gives it."""

from collections.abc import Callable, Sequence
from functools import partial

from tdtui.ui.action_screen import AnyScreen
from tdtui.worlds.mdp import MDP
lazy from tdtui.worlds.formats.policy_labels import ActionOrderError
lazy from tdtui.worlds.policy_file import load_policy

_TITLE = "the file's actions 0, 1, 2…"
_COMMON_ORDERS = {
    "up, right, down, left": "tdtui, and Gymnasium's cliff",
    "left, down, right, up": "Gymnasium's lake",
    "up, down, left, right": "",
    "up, down, right, left": "",
}


def prepare_policy_file(
    ui: AnyScreen,
    world: MDP,
    on_result: Callable[[str], object],
    validate: Callable[[str], object],
    path: str,
) -> Callable[[], object]:
    """Load the policy at `path`, and return a command that passes its text to `on_result`.

    The command first asks for the action order if the file needs one. `validate` may reject the
    text by raising InputError.
    """

    def load_text(order: Sequence[str] | None) -> str:
        validate(text := load_policy(path, world, order))
        return text

    def prompt_for_order() -> None:
        ui.show_input_dialog(
            _TITLE,
            "No header names this file's actions. List them in its own order.",
            lambda answer: load_text([answer]),
            on_result,
            ", ".join(world.actions),
        )

    def handle_selection(index: int) -> None:
        if index == len(_COMMON_ORDERS):
            prompt_for_order()
        else:
            on_result(load_text([list(_COMMON_ORDERS)[index]]))

    try:
        return partial(on_result, load_text(None))
    except ActionOrderError:
        if sorted(world.actions) != ["down", "left", "right", "up"]:
            return prompt_for_order
    options = [*_COMMON_ORDERS.items(), ("another order…", "")]
    return partial(ui.show_select_dialog, _TITLE, options, handle_selection)
