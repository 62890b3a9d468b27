"""Actions of the planning screen, which loads lazily to speed up startup."""

from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from tdtui.planning.settings import METHOD, SWEEP_COUNT, PlanSettings
from tdtui.rendering.board import find_adjacent_state
from tdtui.rendering.panels.labels import format_state_label
from tdtui.rendering.views import is_drawn_as_slices
from tdtui.settings import Settings
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import ARROW_KEYS, PLAN_CONTEXTS, Action
from tdtui.ui.session import Session
from tdtui.ui.speeds import AUTO
from tdtui.worlds.variant_builder import build_variants
lazy from tdtui.rendering.slicing import infer_slicing
lazy from tdtui.ui.dialogs.file_browser import open_text_file_browser
lazy from tdtui.ui.plan.screen import PlanScreen
lazy from tdtui.ui.plan.session import PlanSession

_PlanAction = partial(Action, contexts=PLAN_CONTEXTS)
_SETTINGS_CONTEXTS, _CURSOR_CONTEXTS = ("plan",), ("plan-cursor",)

# By session: its last plan, and the selected lane's settings when that was opened.
_saved_plans: WeakKeyDictionary[Session, tuple[PlanSession, Settings]] = WeakKeyDictionary()


def show_plan(ui: AnyScreen, plan: PlanSession) -> None:
    _saved_plans[ui.session] = plan, ui.session.lane.settings
    ui.open_screen(PlanScreen(ui.session, plan))


def open_plan(ui: AnyScreen, key: str) -> None:
    """Plan in the selected lane's world. Resume the last plan if that lane is unchanged."""
    session, lane = ui.session, ui.session.lane
    plan, settings = _saved_plans.get(session, (None, None))
    if plan is None or plan.world != lane.world or settings != lane.settings:
        actor = lane.settings.actor
        epsilon = 0.0 if actor.policy == "own" else actor.effective_epsilon
        variant = replace(actor, gamma=lane.settings.gamma, epsilon=epsilon)
        plan = PlanSession(lane.world, PlanSettings.from_variant(variant), AUTO, session.clock)
    show_plan(ui, plan)
    if lane.contradiction:
        caveat = "This plans by the map's rules, which the trace contradicts."
        session.status.show_message(caveat, "notice")
    elif lane.solver_request.estimated_states:
        session.status.show_message("This plans on a model estimated from the trace.", "notice")


def close_plan(ui: PlanScreen, key: str) -> None:
    ui.plan.pause()
    if ui.is_active:
        ui.dismiss()


def toggle_playback(ui: PlanScreen, key: str) -> None:
    ui.plan.pause() if ui.plan.is_active else ui.plan.play()


def adjust_speed(ui: PlanScreen, key: str) -> None:
    speed = ui.plan.speed
    if key == "*":
        speed.speed = AUTO
    else:
        speed.adjust_speed(1 if key == "+" else -1)
    if not ui.plan.is_playing:
        ui.session.status.show_message(f"Speed: {speed.label}. space plays.", "hint")


def prompt_for_sweep(ui: PlanScreen, key: str) -> None:
    description = f"Type {SWEEP_COUNT.valid_values_text}."
    ui.show_input_dialog(
        "jump to a sweep",
        description,
        SWEEP_COUNT.parse,
        lambda count: ui.plan.seek_sweep(int(count)),
    )


def select_setting(ui: PlanScreen, key: str) -> None:
    ui.plan.select_adjacent_setting(1 if key == "down" else -1)


def prompt_for_selected_setting(ui: PlanScreen, key: str) -> None:
    if ui.plan.setting_key == "policy":
        choose_policy(ui, key)
    else:
        ui.plan.prompt_for_value(ui, ui.plan.setting_key)


def cycle_method(ui: PlanScreen, key: str) -> None:
    ui.plan.change_setting("method", METHOD.get_adjacent_value(ui.plan.settings.method, 1))


def choose_policy(ui: PlanScreen, key: str) -> None:
    """Prompt for the policy to evaluate, or for the one that policy iteration starts from."""
    plan, names = ui.plan, ("random", "optimal")

    def read_policy(path: str) -> str:
        return build_variants(plan.world, {"policy": [path]})[0].policy

    def set_policy(policy: str) -> None:
        plan.change_setting("policy", policy)
        if plan.settings.method == "value-iteration":
            plan.change_setting("method", "policy-evaluation")

    def handle_selection(index: int) -> None:
        if index < len(names):
            set_policy(names[index])
        else:
            open_text_file_browser(ui, "a policy", read_policy, set_policy)

    options = [
        ("random", "Every action equally often"),
        ("optimal", "The optimal actions"),
        ("a file…", "Arrows on a map, or a table of action values"),
    ]
    ui.show_select_dialog("the policy to evaluate", options, handle_selection)


def toggle_cursor(ui: PlanScreen, key: str) -> None:
    if ui.plan.has_cursor:
        ui.plan.has_cursor = False
    else:
        ui.plan.show_cursor(ui.plan.inspected_state)


def move_cursor(ui: PlanScreen, key: str) -> None:
    ui.plan.show_cursor(find_adjacent_state(ui.plan.world, ui.plan.cursor_state, key))


def show_adjacent_slice(ui: PlanScreen, key: str) -> None:
    if slicing := infer_slicing(ui.plan.world):
        offset = 1 if key == "]" else -1
        ui.plan.show_cursor(slicing.find_state_in_adjacent_slice(ui.plan.inspected_state, offset))


def prompt_for_state(ui: PlanScreen, key: str) -> None:
    world = ui.plan.world
    description = f"Its name, such as {format_state_label(world, ui.plan.inspected_state)}."
    ui.show_input_dialog("find a state", description, world.find_state, ui.plan.show_cursor)


def expand_next_action(ui: PlanScreen, key: str) -> None:
    if panel := ui.renderer and ui.renderer.backup_panel:
        actions = ui.plan.planner.problem.table.is_available[ui.plan.inspected_state].nonzero()[0]
        index = actions.tolist().index(panel.selected.action) + (1 if key == "o" else -1)
        ui.plan.selected_action = actions.item(index % len(actions))


def _get_outcomes_label(ui: PlanScreen) -> str:
    panel = ui.renderer and ui.renderer.backup_panel
    return "outcomes" if panel and panel.has_hidden_outcomes else ""


def _get_stage_label(ui: PlanScreen) -> str:
    return "stage" if ui.plan.settings.method == "policy-iteration" else ""


ACTIONS = (
    Action(
        "plan.open",
        "M",
        "Plan with the model: Bellman backups, step by step",
        open_plan,
        keywords="dynamic programming value iteration policy iteration evaluation sweep",
    ),
    _PlanAction(
        "plan.pause",
        "space",
        "Play or pause",
        toggle_playback,
        footer_label=lambda ui: "pause" if ui.plan.is_active else "play ",
        footer_rank=1,
    ),
    _PlanAction(
        "plan.step",
        "s",
        "Back up one state",
        lambda ui, key: ui.plan.step_backups(1),
        footer_label="state",
        footer_rank=1,
    ),
    _PlanAction(
        "plan.sweep",
        "n",
        "Finish the sweep",
        lambda ui, key: ui.plan.step_sweep(1),
        footer_label="sweep",
        footer_rank=1,
    ),
    _PlanAction(
        "plan.stage",
        "m",
        "Finish the evaluation or the improvement",
        lambda ui, key: ui.plan.finish_stage(),
        footer_label=_get_stage_label,
        footer_rank=3,
    ),
    _PlanAction(
        "plan.step-back",
        "S",
        "Go back one state",
        lambda ui, key: ui.plan.step_backups(-1),
        footer_label="back",
        footer_rank=5,
    ),
    _PlanAction(
        "plan.sweep-back", "N", "Go back to a sweep's start", lambda ui, key: ui.plan.step_sweep(-1)
    ),
    _PlanAction("plan.jump", "j", "Jump to a sweep", prompt_for_sweep),
    _PlanAction(
        "plan.restart", "r < home", "Go back to the start", lambda ui, key: ui.plan.restart()
    ),
    _PlanAction(
        "plan.end",
        "> end c",
        "Continue at full speed to convergence",
        lambda ui, key: ui.plan.seek_end(),
        footer_label="converge",
        footer_rank=6,
    ),
    _PlanAction("plan.speed", "+ -", "Play faster or slower", adjust_speed, key_label="+-"),
    _PlanAction("plan.auto", "*", "Let the speed set itself again (auto)", adjust_speed),
    _PlanAction(
        "plan.outcomes",
        "o O",
        "Show the outcomes of the next action, or of the one before",
        expand_next_action,
        footer_label=_get_outcomes_label,
        footer_rank=2,
    ),
    Action(
        "plan.choose",
        "down up",
        "Choose a setting",
        select_setting,
        contexts=_SETTINGS_CONTEXTS,
        key_label="↑↓",
    ),
    Action(
        "plan.adjust",
        "right left",
        "Change the chosen setting",
        lambda ui, key: ui.plan.adjust_setting(1 if key == "right" else -1),
        contexts=_SETTINGS_CONTEXTS,
        key_label="←→",
    ),
    Action(
        "plan.type",
        "enter",
        "Type the chosen setting's value",
        prompt_for_selected_setting,
        contexts=_SETTINGS_CONTEXTS,
    ),
    _PlanAction(
        "plan.method",
        "a",
        "Next method",
        cycle_method,
        keywords="value policy iteration evaluation",
    ),
    _PlanAction("plan.policy", "p", "Choose the policy to evaluate", choose_policy),
    Action(
        "plan.show-cursor",
        "tab shift+tab",
        "Show any state's backup with the cursor",
        toggle_cursor,
        contexts=_SETTINGS_CONTEXTS,
        footer_label="cursor",
        footer_rank=4,
    ),
    Action(
        "plan.cursor",
        ARROW_KEYS,
        "Move the cursor",
        move_cursor,
        contexts=_CURSOR_CONTEXTS,
        key_label="↑↓←→",
    ),
    _PlanAction("plan.find-state", "/", "Move the cursor to a named state", prompt_for_state),
    _PlanAction(
        "plan.slice",
        "] [",
        "Move the cursor to the next or previous slice",
        show_adjacent_slice,
        key_label="[]",
        footer_label="slice",
        footer_rank=3,
        is_enabled=lambda session: is_drawn_as_slices(session.run.world),
    ),
    Action(
        "plan.hide-cursor",
        "tab shift+tab escape",
        "Back to the settings",
        toggle_cursor,
        contexts=_CURSOR_CONTEXTS,
        footer_label="settings",
        footer_rank=2,
    ),
    _PlanAction(
        "plan.leave",
        "escape M",
        "Back to the learning agent, as you left it",
        close_plan,
        key_label="esc",
        footer_label="leave",
        footer_rank=2,
    ),
)
