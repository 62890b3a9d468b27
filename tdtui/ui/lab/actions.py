"""Actions of the lab screen, which loads lazily to speed up startup."""

from collections.abc import Callable
from functools import partial

from tdtui.algorithms import ALGORITHMS
from tdtui.errors import InputError
from tdtui.experiments.measures import MEASURES
from tdtui.timeline.user_rule_metadata import describe_missing_rule, is_rule_missing
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import Action
lazy from tdtui.ui.dialogs.action_order import prepare_policy_file
lazy from tdtui.ui.lab.screen import LabScreen

_CONTEXTS = ("lab",)


def open_lab(ui: AnyScreen, key: str) -> None:
    """Open the lab, or raise `InputError` if the run cannot be reproduced with other seeds."""
    if ui.session.recording:
        ui.session.recording.require_reproducible()
    for lane in ui.session.run.lanes:
        if is_rule_missing(lane.algorithm):
            raise InputError(describe_missing_rule(lane.algorithm))
    ui.open_screen(LabScreen(ui.session))


def select_setting(ui: LabScreen, key: str) -> None:
    ui.plan.select_adjacent_setting(1 if key == "down" else -1)
    ui.describe_setting()


def adjust_setting(ui: LabScreen, key: str) -> None:
    ui.plan.adjust_setting(1 if key == "right" else -1)


def prompt_for_selected_setting(ui: LabScreen, key: str) -> None:
    if ui.plan.setting_key == "policy":
        _choose_policy(ui)
    else:
        ui.plan.prompt_for_value(ui, ui.plan.setting_key)


def _choose_policy(ui: LabScreen) -> None:
    """Open a list of the plan's policies, whose last entry prompts for a policy file."""
    plan, setting = ui.plan, ui.plan.get_setting("policy")
    set_policy = partial(plan.change_setting, "policy")

    def prepare_file(path: str) -> Callable[[], object]:
        return prepare_policy_file(ui, plan.world, set_policy, lambda _: None, path.strip())

    def handle_selection(index: int) -> None:
        if index < len(setting.choices):
            set_policy(setting.choices[index])
        else:
            ui.show_input_dialog(
                "policy",
                "The path of a policy file or a Q-table.",
                prepare_file,
                lambda command: command(),
            )

    options = [(setting.format_value(choice), "") for choice in setting.choices]
    options.append(("a file…", "Arrows on a map, or a Q-table"))
    selected_index = setting.choices.index(str(plan["policy"]))
    ui.show_select_dialog(setting.label, options, handle_selection, selected_index)


def select_variant(ui: LabScreen, key: str) -> None:
    ui.plan.select_variant(int(key) - 1)


def cycle_variant(ui: LabScreen, key: str) -> None:
    direction = 1 if key == "tab" else -1
    ui.plan.select_variant((ui.plan.variant_index + direction) % len(ui.plan.variants))


def cycle_measure(ui: LabScreen, key: str) -> None:
    names, direction = ui.plan.measures, 1 if key == "g" else -1
    ui.plan.selected_measure = names[(names.index(ui.plan.measure) + direction) % len(names)]


def open_seed(ui: LabScreen, key: str) -> None:
    ui.open_seed()


def choose_algorithm(ui: LabScreen, key: str) -> None:
    """Open a list in which a selection adds an algorithm or removes its variants."""
    available = [algorithm for algorithm in ALGORITHMS.values() if not is_rule_missing(algorithm)]
    used_names = {variant.algo for variant in ui.plan.variants}
    options = [
        (f"✓ {algorithm.title}", "drop it")
        if algorithm.name in used_names
        else (f"+ {algorithm.title}", algorithm.description)
        for algorithm in available
    ]
    selected_index = next(
        (index for index, algorithm in enumerate(available) if algorithm.name not in used_names), 0
    )
    ui.show_select_dialog(
        "algorithms",
        options,
        lambda index: ui.plan.toggle_algorithm(available[index].name),
        selected_index,
    )


def add_variant(ui: LabScreen, key: str) -> None:
    ui.plan.add_variant()


def remove_variant(ui: LabScreen, key: str) -> None:
    ui.plan.remove_variant()


def toggle_shared_steps(ui: LabScreen, key: str) -> None:
    ui.plan.toggle_shared_steps()


def close_lab(ui: LabScreen, key: str) -> None:
    ui.close_lab()


ACTIONS = (
    Action(
        "lab.choose",
        "down up",
        "Choose a setting",
        select_setting,
        contexts=_CONTEXTS,
        key_label="↑↓",
    ),
    Action(
        "lab.adjust",
        "right left",
        "Change it for all; if variants differ in it, for the chosen one",
        adjust_setting,
        contexts=_CONTEXTS,
        key_label="←→",
    ),
    Action(
        "lab.type",
        "enter",
        "Type its value",
        prompt_for_selected_setting,
        contexts=_CONTEXTS,
        footer_label="type",
        footer_rank=6,
    ),
    Action(
        "lab.variant",
        "1 2 3 4 5 6 7 8",
        "Choose a variant",
        select_variant,
        contexts=_CONTEXTS,
        key_label="1-8",
    ),
    Action(
        "lab.next-variant",
        "tab shift+tab",
        "Choose the next variant",
        cycle_variant,
        contexts=_CONTEXTS,
        footer_label="variant",
        footer_rank=4,
    ),
    Action(
        "lab.measure",
        "g G",
        "Show the next measure, or the one before",
        cycle_measure,
        contexts=_CONTEXTS,
        key_label="g G",
        footer_label="measure",
        footer_rank=1,
        keywords=" ".join(measure.heading for measure in MEASURES.values()),
    ),
    Action(
        "lab.open-seed",
        "o",
        "Open its best, median or worst seed in the debugger",
        open_seed,
        contexts=_CONTEXTS,
        footer_label="open a seed",
        footer_rank=1,
    ),
    Action(
        "lab.algorithm",
        "a",
        "Add or drop an algorithm",
        choose_algorithm,
        contexts=_CONTEXTS,
        footer_label="algorithms",
        footer_rank=3,
    ),
    Action(
        "lab.add-variant",
        "x",
        "Add a rival that differs in the chosen setting",
        add_variant,
        contexts=_CONTEXTS,
        footer_label="rival",
        footer_rank=3,
    ),
    Action(
        "lab.remove-variant",
        "X",
        "Drop the chosen variant",
        remove_variant,
        contexts=_CONTEXTS,
        footer_label="drop",
        footer_rank=5,
    ),
    Action(
        "lab.same-steps",
        "y",
        "Have all learn from the first variant's steps, or from their own",
        toggle_shared_steps,
        contexts=_CONTEXTS,
        footer_label=lambda ui: "own steps" if ui.plan.shares_steps else "same steps",
        footer_rank=5,
    ),
    Action(
        "lab.leave",
        "escape l",
        "Back to the run, as you left it",
        close_lab,
        contexts=_CONTEXTS,
        key_label="esc",
        footer_label="back",
        footer_rank=0,
    ),
)
