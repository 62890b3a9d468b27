"""Loading a world, a saved run or a recording into a session."""

from pathlib import Path

from tdtui.settings import (
    WORLD_OVERRIDE_KEYS,
    Settings,
    find_differing_settings,
    make_default_settings,
)
from tdtui.timeline.run import Run
from tdtui.ui.session import Session
from tdtui.worlds.description import describe_parse_result, describe_reachability_problems
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import EffectiveSettings


def describe_loaded_world(world: MDP) -> str:
    """Summarize what was parsed from the file of `world`, and any reachability problems."""
    return " ".join([*describe_parse_result(world), *describe_reachability_problems(world)])


def switch_world(session: Session, world: MDP, message: str | None = None) -> None:
    """Restart `session` in `world`, and show `message` or else a summary of the world."""
    session.restart_variants(
        transfer_settings(session, world),
        describe_loaded_world(world) if message is None else message,
        world,
    )


def transfer_settings(session: Session, world: MDP) -> list[Settings]:
    """Return the settings of `session`, with the defaults of `world` replacing the old defaults."""
    variants, old_defaults = session.variants, make_default_settings(session.run.world)
    differing_keys = find_differing_settings(variants)

    def transfer_variant(variant: Settings) -> Settings:
        defaults = old_defaults.replace_values({"algo": variant.algo})  # a rule can define defaults
        overrides = {
            key: variant[key]
            for key in EffectiveSettings(world, variant).used_keys
            if key in differing_keys
            # An override was chosen for the old world, so only a race in it carries over.
            or (variant[key] != defaults[key] and key not in WORLD_OVERRIDE_KEYS)
        }
        if variant.algo != old_defaults.algo:
            overrides["algo"] = variant.algo
        # A policy file fits one map.
        if variant.policy not in variant.get_setting("policy").choices:
            del overrides["policy"]
        return make_default_settings(world).replace_values(overrides)

    return list(dict.fromkeys(map(transfer_variant, variants)))


def open_run(session: Session, run: Run, path: Path) -> None:
    """Replace the run of `session` with `run`, which was loaded from `path`."""
    session.playback.pause()
    session.replace_run(run, f"Opened {path.name}.")
    report_opened_file(session, path)


def report_opened_file(session: Session, path: Path) -> None:
    """Show the verdict on a recording, or mark a saved run as stored at `path`."""
    if session.recording:
        verdict = session.recording.verdict
        if session.recording.contradiction:
            session.status.show_message(
                f"{session.recording.no_reference_reason} ! gives the verdict.", "error"
            )
        else:
            session.status.show_message(
                f"{verdict.summary} ! says more.",
                "error" if verdict.step or verdict.environment_faults else "notice",
            )
    else:
        session.mark_saved(path)
