"""Actions for playing, stepping and restarting a run."""

from tdtui.settings import SETTINGS
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import MAIN_CONTEXTS, Action


def _get_playback_label(ui: AnyScreen) -> str:
    return "pause" if ui.session.playback.is_playing else "play "  # of equal width


def _get_step_label(ui: AnyScreen) -> str:
    return "finish step" if ui.session.playback.is_mid_step else "step"


def _get_phase_label(ui: AnyScreen) -> str:
    return "next phase" if ui.session.playback.phased_step else "phase"


def toggle_playback(ui: AnyScreen, key: str) -> None:
    if ui.session.playback.is_playing:
        ui.session.playback.pause()
    else:
        ui.session.playback.play()


def take_step(ui: AnyScreen, key: str) -> None:
    ui.session.playback.take_step()


def advance_phase(ui: AnyScreen, key: str) -> None:
    ui.session.playback.advance_phase()


def finish_episode(ui: AnyScreen, key: str) -> None:
    ui.session.navigator.finish_episode()


def adjust_speed(ui: AnyScreen, key: str) -> None:
    ui.session.speed_controller.adjust_speed(1 if key == "+" else -1)
    ui.session.playback.show_speedup_hint()


def enable_auto_speed(ui: AnyScreen, key: str) -> None:
    ui.session.speed_controller.enable_auto_speed(ui.session.run)


def restart_run(ui: AnyScreen, key: str) -> None:
    session = ui.session
    if session.recording:
        session.navigator.seek_step(0)
    else:
        session.restart_variants(session.variants, "Restarted.")


def restart_with_new_seed(ui: AnyScreen, key: str) -> None:
    seeds = [variant.seed for variant in ui.session.variants]
    # The offset keeps distinct seeds distinct, and reuses none of them.
    offset, seed_setting = max(seeds) - min(seeds) + 1, SETTINGS["seed"]
    variants = [
        variant.replace_values({"seed": seed_setting.get_adjacent_value(variant.seed, offset)})
        for variant in ui.session.variants
    ]
    ui.session.restart_variants(variants, f"Restarted with seed {variants[0].seed}.")


ACTIONS = (
    Action(
        "playback.pause",
        "space",
        "Play or pause",
        toggle_playback,
        contexts=MAIN_CONTEXTS,
        footer_label=_get_playback_label,
        footer_rank={
            "settings": 1,
            "race": 1,
            "phases": 1,
            "lesson": 1,
            "grid": 1,
            "drive": 1,
            "edit": 1,
            "policy": 1,
        },
    ),
    Action(
        "playback.step",
        "s",
        "Take one step",
        take_step,
        footer_label=_get_step_label,
        footer_rank={"settings": 2, "race": 2, "phases": 2, "lesson": 2, "grid": 3, "drive": 3},
    ),
    Action(
        "playback.phase",
        "m",
        "Take one phase of a step",
        advance_phase,
        footer_label=_get_phase_label,
        footer_rank={"phases": 1, "lesson": 4, "drive": 5},
    ),
    Action("playback.episode", "n", "Go to the next episode", finish_episode),
    Action(
        "playback.speed",
        "+ -",
        "Play faster or slower",
        adjust_speed,
        key_label="+-",
        contexts=MAIN_CONTEXTS,
    ),
    Action("playback.auto", "*", "Let the speed set itself again (auto)", enable_auto_speed),
    Action("playback.restart", "r", "Restart with these settings", restart_run),
    Action("playback.new-seed", "R", "Restart with a new seed", restart_with_new_seed),
)
