"""Actions that change the settings, the world and the lanes of a race."""

from collections.abc import Sequence
from functools import partial

from tdtui.errors import InputError
from tdtui.learning.fixed_policy import validate_policy
from tdtui.rendering.views import TRUE_VALUES
from tdtui.settings import SETTINGS, Setting, Settings, SettingValue, unshare_transitions
from tdtui.timeline.run import MAX_LANES
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import Action
from tdtui.ui.editor import policy
from tdtui.ui.session import Session, require_shared_steps
from tdtui.ui.settings_editor import SettingsEditor
lazy from tdtui.ui.dialogs.action_order import prepare_policy_file
lazy from tdtui.ui.dialogs.file_browser import WorldPicker, open_text_file_browser

_POLICY_DESCRIPTIONS = {
    "own": "ε-greedy on its own Q; a learner of V takes the optimal one",
    "random": "Every action equally often",
    "optimal": "The optimal actions, exploring with ε",
}
_OVERRIDE_BY_KEY = {"$": "step-reward", "%": "slip"}


class _LaneSettingsEditor(SettingsEditor):
    """Edits the selected lane of `session`. An instance serves one command."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.variants = session.variants

    @property
    def setting_key(self) -> str:
        return self._session.selection.setting_key

    @setting_key.setter
    def setting_key(self, key: str) -> None:
        self._session.selection.select_setting(key)

    @property
    def setting_keys(self) -> Sequence[str]:
        return self._session.selection.setting_keys

    def get_setting(self, key: str) -> Setting:
        return self._session.lane.settings.get_setting(key)

    def __getitem__(self, key: str) -> SettingValue:
        return self._session.selection.settings[key]

    def change_setting(self, key: str, value: SettingValue) -> None:
        self._session.change_setting(key, value)

    def is_duplicate(self, candidate: Settings) -> bool:
        return unshare_transitions([candidate])[0] in unshare_transitions(self.variants)


def select_setting(ui: AnyScreen, key: str) -> None:
    _LaneSettingsEditor(ui.session).select_adjacent_setting(1 if key == "down" else -1)


def adjust_setting(ui: AnyScreen, key: str) -> None:
    _LaneSettingsEditor(ui.session).adjust_setting(1 if key == "right" else -1)


def prompt_for_selected_setting(ui: AnyScreen, key: str) -> None:
    prompt_for_setting(ui, ui.session.selection.setting_key)


def prompt_for_setting(ui: AnyScreen, setting_key: str) -> None:
    """Open the dialog that changes the setting `setting_key` of the selected lane."""
    if setting_key in ui.session.lane.unknown_keys:  # the dialog would show its placeholder value
        raise InputError("this setting is unknown, and a recording cannot be changed.")
    if setting_key == "policy":
        ui.perform_action("settings.policy")
    else:
        _LaneSettingsEditor(ui.session).prompt_for_value(ui, setting_key)


def cycle_algorithm(ui: AnyScreen, key: str) -> None:
    settings = ui.session.lane.settings
    ui.session.change_setting(
        "algo", settings.get_setting("algo").get_adjacent_value(settings.algo, 1)
    )


def choose_policy(ui: AnyScreen, key: str) -> None:
    """Prompt for the behaviour policy: a built-in one, a policy file, or a painted one."""
    session, settings = ui.session, ui.session.lane.settings
    set_policy, names = partial(session.change_setting, "policy"), list(_POLICY_DESCRIPTIONS)

    def validate_text(text: str) -> None:
        validate_policy(session.run.world, settings.replace_values({"policy": text}))

    def handle_selection(index: int) -> None:
        if index < len(names):
            set_policy(names[index])
        elif index == len(names):
            prepare = partial(prepare_policy_file, ui, session.run.world, set_policy, validate_text)
            open_text_file_browser(ui, "a policy", prepare, lambda command: command())
        else:
            policy.start_painting(session)

    options = [
        *_POLICY_DESCRIPTIONS.items(),
        ("a file…", "Arrows on a map, or a Q-table"),
        ("paint…", "Draw the arrows"),
    ]
    selected_index = names.index(settings.policy) if settings.policy in names else len(names)
    ui.show_select_dialog("the policy to follow", options, handle_selection, selected_index)


def select_world_override(ui: AnyScreen, key: str) -> None:
    """Select the step reward or the slip, and show the true values that it changes."""
    session, setting_key = ui.session, _OVERRIDE_BY_KEY[key]
    label = SETTINGS[setting_key].label
    if setting_key not in session.selection.setting_keys:
        raise InputError(f"only a grid has a {label} to change.")
    session.lane.require_editable()
    session.set_mode("settings")
    session.selection.select_setting(setting_key)
    session.selection.show_view(TRUE_VALUES)
    message = f"← and → change the {label}. The arrows are the optimal policy."
    if session.lane.algorithm.is_on_policy:
        message = f"← and → change the {label}. For the optimal policy, choose Q-learning with a."
    session.status.show_message(message, "notice")


def _get_step_reward_label(ui: AnyScreen) -> str:
    """Return the footer's label, for the worlds whose panel always shows the step reward."""
    is_common = ui.session.selection.settings.get_setting("step-reward").is_common
    return "step reward" if is_common else ""


def choose_world(ui: AnyScreen, key: str) -> None:
    ui.open_screen(WorldPicker(ui), lambda command: command())


def add_lane(ui: AnyScreen, key: str) -> None:
    """Restart with a copy of the selected lane added, differing in the selected setting."""
    session, editor = ui.session, _LaneSettingsEditor(ui.session)
    if len(editor.variants) == MAX_LANES:
        raise InputError(f"a race has at most {MAX_LANES} lanes. X removes the chosen one.")
    editor.resolve_overrides(session.run.world)
    variant = editor.find_differing_variant(editor.variants[session.selection.lane_index])
    if variant is None:
        label = editor.get_setting(editor.setting_key).label
        raise InputError(f"every {label} is in the race. Choose another setting to differ in.")
    message = "A race from the start."
    if session.shares_steps:
        message = "A race from the start, on the same steps."
    if not session.playback.is_playing:
        message = message.replace(".", ": press space.")
    session.restart_variants([*editor.variants, variant], message)
    session.select_lane(len(editor.variants))


def _is_race(session: Session) -> bool:
    return len(session.run.lanes) > 1


def _get_shared_steps_label(ui: AnyScreen) -> str:
    return "own steps" if ui.session.shares_steps else "same steps"


def toggle_shared_steps(ui: AnyScreen, key: str) -> None:
    session, world = ui.session, ui.session.run.world
    if session.shares_steps:
        session.restart(
            world, unshare_transitions(session.variants), "Each lane takes its own steps."
        )
    else:
        message = "Lane 1 acts, and all learn from its steps."
        session.restart(world, require_shared_steps(session.variants), message)


def remove_lane(ui: AnyScreen, key: str) -> None:
    session = ui.session
    remaining = [
        variant
        for index, variant in enumerate(session.variants)
        if index != session.selection.lane_index
    ]
    session.restart_variants(remaining, "Restarted without that lane.")


def select_lane(ui: AnyScreen, key: str) -> None:
    if int(key) <= len(ui.session.run.lanes):
        ui.session.select_lane(int(key) - 1)


ACTIONS = (
    Action(
        "settings.choose",
        "up down",
        "Choose a setting",
        select_setting,
        key_label="↑↓",
        contexts=("settings",),
    ),
    Action(
        "settings.adjust",
        "right left",
        "Change the chosen setting",
        adjust_setting,
        key_label="←→",
        contexts=("settings",),
    ),
    Action(
        "settings.type",
        "enter",
        "Type the chosen setting's value",
        prompt_for_selected_setting,
        contexts=("settings",),
    ),
    Action("settings.algorithm", "a", "Next algorithm, keeping what was learned", cycle_algorithm),
    Action(
        "settings.policy",
        "p",
        "Choose the policy to follow: its own, random, optimal, a file, or painted",
        choose_policy,
        keywords="evaluate prediction arrows",
    ),
    Action(
        "settings.step-reward",
        "$",
        "Change the step reward, and watch the true values",
        select_world_override,
        footer_label=_get_step_reward_label,
        footer_rank={"settings": 2},
        keywords="living reward optimal policy",
    ),
    Action(
        "settings.slip",
        "%",
        "Change the slip, and watch the true values",
        select_world_override,
        keywords="noise optimal policy",
    ),
    Action(
        "settings.world",
        "w",
        "Choose another world",
        choose_world,
        footer_label="world",
        footer_rank={"settings": 5},
    ),
    Action(
        "settings.race",
        "x",
        "Race a copy that differs in the chosen setting",
        add_lane,
        footer_label=lambda ui: "" if ui.session.run.world.table.is_estimated else "race",
        footer_rank={"settings": 2},
        keywords="compare versus",
    ),
    Action(
        "settings.same-steps",
        "y",
        "Restart with all lanes learning from the same steps, or from their own",
        toggle_shared_steps,
        footer_label=_get_shared_steps_label,
        footer_rank={"race": 3},
        is_enabled=_is_race,
    ),
    Action(
        "settings.remove-lane",
        "X",
        "Take the chosen lane out of the race",
        remove_lane,
        is_enabled=_is_race,
        footer_label="remove",
        footer_rank={"race": 4},
    ),
    Action(
        "settings.lane",
        "1 2 3 4",
        "Choose a lane of the race",
        select_lane,
        key_label="1-4",
        footer_key_label=lambda session: f"1-{len(session.run.lanes)}",
        footer_label="lane",
        footer_rank={"race": 2, "phases": 4, "lesson": 5, "drive": 2},
        is_enabled=_is_race,
    ),
)
