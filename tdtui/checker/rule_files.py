"""Run a user's rule in a subprocess, on worlds that expose defects, and check its traces."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tdtui.checker.declared_settings import SUPPORTED_ALGORITHMS, DeclaredSettings
from tdtui.checker.diagnose import diagnose_trace
from tdtui.checker.parsing.trace import read_trace
from tdtui.checker.recorder import Recorder
from tdtui.checker.reporting.verdict import Verdict
from tdtui.errors import InputError
from tdtui.learning.learner import Learner
from tdtui.learning.user_rules.loading import load_rule
from tdtui.learning.user_rules.user_rule import get_user_rule
from tdtui.settings import Settings
from tdtui.subprocesses import Subprocess
from tdtui.worlds.grid import Rewards, World

RULE_CHECK_TIMEOUT_SECONDS = 20
_TRIAL_STEP_COUNT = 1_000
_RULE_ARGUMENT_KEYS = ("alpha", "gamma", "epsilon", "lambda")

# The book's worlds hide defects: they have γ 1, no slip and no truncation. Every setting differs
# between these two, so that a hard-coded value is detected too.
_TRIALS = (
    (
        World("a slippery cliff", ("....", "....", "SCCG"), slip=0.2, rewards=Rewards(goal=5.0)),
        {"alpha": 0.3, "gamma": 0.9, "epsilon": 0.3, "lambda": 0.7, "max-steps": 25},
    ),
    (
        World("a lake", ("S..", ".H.", "..G"), slip=0.4, rewards=Rewards(0.0, 1.5, hole=-2.5)),
        {"alpha": 0.2, "gamma": 0.8, "epsilon": 0.4, "lambda": 0.5, "max-steps": 8, "q0": 0.5},
    ),
)


def check_rule_file(
    name: str, declared_settings: DeclaredSettings, rule_parameters: Mapping[str, str]
) -> Verdict:
    """Return the worst verdict on the rule `name`.

    `rule_parameters` holds values for the parameters that the rule defines.
    """
    verdict = _check_trials(name, declared_settings, rule_parameters)
    other_settings = {
        key: value for key, value in declared_settings.items() if key not in _RULE_ARGUMENT_KEYS
    }
    if (
        verdict.kind != "wrong"
        and declared_settings.get("algo") in SUPPORTED_ALGORITHMS
        and other_settings != declared_settings
    ):
        # A declared value can hide a defect, as --gamma 1 hides a missing gamma.
        repeated = _check_trials(name, other_settings, rule_parameters)
        if repeated.kind == "wrong":
            return repeated
    return verdict


def _check_trials(
    name: str, declared_settings: DeclaredSettings, rule_parameters: Mapping[str, str]
) -> Verdict:
    """Run the rule `name` in each trial world, and return the worst verdict."""
    with TemporaryDirectory() as directory:
        overrides = {
            key: value for key, value in declared_settings.items() if key != "algo"
        } | dict(rule_parameters)
        trials = _run_in_subprocess(name, overrides, Path(directory))
        verdicts = [_check_trial(name, trial, declared_settings) for trial in trials]
    # A rule that omits R changes nothing in a table of zeros, so prefer any other cause.
    verdicts.sort(key=lambda verdict: verdict.cause == "never-updates")
    return min(verdicts, key=lambda verdict: ("wrong", "undecided", "ok").index(verdict.kind))


def _check_trial(name: str, trial: dict[str, Any], declared_settings: DeclaredSettings) -> Verdict:
    """Diagnose the trace of `trial`, which is one item from `_record_trials`."""
    trace = replace(read_trace(trial["path"]), name=name)
    strict = declared_settings.get("algo") in SUPPORTED_ALGORITHMS
    settings = trial["supplied_settings"] if strict else trial["settings"]
    verdict = diagnose_trace(trace, {**settings, **declared_settings}, strict).verdict
    # How well it learns in these few steps says nothing about the rule.
    findings = (
        finding for finding in verdict.findings if finding.name in ("no-future", "reshaped-reward")
    )
    remark = f"This is from a trial on {trial['world']}, with a limit of {trial['limit']:,} steps."
    return replace(verdict, findings=tuple(findings), remarks=(remark,))


def _run_in_subprocess(
    name: str, overrides: dict[str, Any], directory: Path
) -> list[dict[str, Any]]:
    """Run `_list_trials` in a subprocess. Raise InputError if it times out or exits."""
    try:
        with Subprocess() as process:
            return process.call(
                _list_trials, name, overrides, directory, timeout=RULE_CHECK_TIMEOUT_SECONDS
            )
    except TimeoutError:
        raise InputError(
            f"{name} was stopped after {RULE_CHECK_TIMEOUT_SECONDS} s. Look for an endless loop."
        ) from None
    except ChildProcessError:
        raise InputError(f"{name} exited Python before the check had finished.") from None


def _record_trials(
    name: str, overrides: dict[str, Any], directory: Path
) -> Iterator[dict[str, Any]]:
    """Record the rule `name` in each trial world, with `overrides` applied to the settings.

    Yield the path of each trace in `directory`, with the settings to check it against.
    """
    algorithm = load_rule(name)
    rule = get_user_rule(algorithm)
    assert rule
    policy = "random" if algorithm.value_kind == "V" else "own"
    # Without --algo, check only the settings that the rule takes, and γ, which every target needs.
    is_used = {
        "alpha": "alpha" in rule.argument_names,
        "gamma": True,
        "lambda": "lam" in rule.argument_names,
    }
    is_used["epsilon"] = not algorithm.has_policy

    for world, values in _TRIALS:
        settings = Settings().replace_values(
            {"algo": algorithm.name, "policy": policy} | values | overrides
        )
        learner, path = Learner(world, settings), directory / f"{world.name}.trace"
        table = learner.values.copy()
        table[~world.table.is_actionable] = 0  # as the rule sees a terminal state
        with Recorder(table if algorithm.value_kind == "Q" else table[:, 0], path) as recorder:
            while learner.step_count < _TRIAL_STEP_COUNT and not learner.has_diverged:
                if learner.episode_step_count == 0:
                    recorder.reset(learner.state)
                if rule.nondeterminism_reason:  # no replay could find the line of a NaN
                    learner.advance(1)
                else:
                    learner.advance_unrecorded()
                if learner.rule_error:
                    raise learner.rule_error
                step = learner.last_step
                recorder.step(step.A, step.R, step.S2, step.is_terminated, step.is_truncated)
                table[world.table.is_actionable] = learner.values[world.table.is_actionable]
        used_settings = {key: settings[key] for key in is_used if is_used[key]}
        supplied_keys = ("alpha", "alpha-decay", "lambda", "n")
        yield {
            "path": str(path),
            "settings": used_settings,
            "supplied_settings": used_settings | {key: settings[key] for key in supplied_keys},
            "world": world.name,
            "limit": settings.max_steps,
        }


def _list_trials(name: str, overrides: dict[str, Any], directory: Path) -> list[dict[str, Any]]:
    """Record every trial of the rule `name` in `directory`. This runs in the subprocess."""
    try:
        return list(_record_trials(name, overrides, directory))
    except InputError as error:
        raise InputError(str(error)) from None  # a subclass may not survive pickling
