"""The Python API: the command line's experiments as functions for scripts and notebooks."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
lazy from gymnasium import Env
lazy from matplotlib.figure import Figure

from tdtui.algorithms import Algorithm
from tdtui.errors import InputError, make_unknown_name_error
from tdtui.experiments import export
from tdtui.experiments.experiment import Experiment
from tdtui.experiments.figure_reports import build_figure_report
from tdtui.experiments.figures import find_figure
from tdtui.experiments.report import Report, build_run_report
from tdtui.experiments.result import Result
from tdtui.experiments.world_solution import WorldSolution, solve_world
from tdtui.filesystem import expand_user_path
from tdtui.learning.user_rules.loading import load_rules_in_settings, register_rule_functions
from tdtui.planning.solution import SweepSolution, solve_by_sweeps
from tdtui.rendering.export.figure_export import (
    create_figure,
    find_font_warnings,
    is_matplotlib_installed,
    render_figure,
    write_figure,
)
from tdtui.rendering.export.terminal_report import render_report
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import get_plain_text
from tdtui.settings import describe_unused_settings, list_rule_keys, resolve_keywords
from tdtui.worlds import description
from tdtui.worlds.grid import World
from tdtui.worlds.load import load_world
from tdtui.worlds.mdp import MDP, select_stage
from tdtui.worlds.policy_grid import PolicyGrid
from tdtui.worlds.tabular import TabularMDP
from tdtui.worlds.variant_builder import build_variants

type File = str | os.PathLike[str]
type WorldSource = World | TabularMDP | Env[Any, Any] | File

# Keywords of `run` that were added after rule files could have parameters of the same names.
_NEWER_RUN_OPTIONS = frozenset({"steps", "label", "curves"})


class Results:
    """A `Result` for each variant, by index or label. Its repr is the command's output."""

    def __init__(self, report: Report) -> None:
        self._report, self._results = report, report.results

    def __len__(self) -> int:
        return len(self._results)

    def __iter__(self) -> Iterator[Result]:
        return iter(self._results)

    def __getitem__(self, index_or_label: int | str) -> Result:
        if not isinstance(index_or_label, str):
            return self._results[index_or_label]
        for result in self._results:
            if result.label == index_or_label:
                return result
        raise make_unknown_name_error(
            "variant", index_or_label, (result.label for result in self._results)
        )

    def __repr__(self) -> str:
        lines = render_report(self._report, DisplayOptions(colour_count=0), 100)
        return "\n".join(get_plain_text(line).rstrip() for line in lines)

    def _repr_png_(self) -> bytes | None:
        """Render the plot for a notebook. Return None, for text output, without matplotlib."""
        if not is_matplotlib_installed():
            return None
        figure = self.plot()
        _emit_warnings(find_font_warnings(figure))
        return render_figure(figure, "png", dpi=100)

    def to_data(self) -> dict[str, Any]:
        """Return the data that `--json` prints."""
        return export.serialize_report(self._report)

    def rows(self, per_seed: bool = False) -> list[dict[str, object]]:
        """Return the rows that `--csv` writes, in a form that `pandas.DataFrame` accepts."""
        header, *rows = export.iter_csv_rows(self._report, per_seed)
        return [dict(zip(map(str, header), row, strict=True)) for row in rows]

    def to_csv(self, path: File, per_seed: bool = False) -> None:
        """Write the CSV file to `path`. Only an earlier results table is overwritten."""
        export.write_csv(self._report, expand_user_path(path), per_seed)

    def plot(self) -> Figure:
        """Return a new matplotlib figure of the results."""
        return create_figure(self._report)

    def save_plot(self, path: File) -> None:
        """Write the plot to `path` as PNG, SVG or PDF, according to its extension."""
        _emit_warnings(write_figure(self._report, expand_user_path(path)))


def run(
    world: WorldSource = "cliff",
    *,
    episodes: int | None = None,
    runs: int = 1,
    sweep: str | None = None,
    smooth: int | None = None,
    measure: str | Iterable[str] = (),
    same_steps: bool = False,
    actions: Iterable[str] | None = None,
    **settings: object,
) -> Results:
    """Run an experiment on `world`, as `tdtui run` does.

    Each keyword in `settings` takes a value, or a list of values to compare. λ is `lam`.
    `actions` names the columns of a Q-table in `policy`, in order.
    The keywords `steps`, `label` and `curves` are as the command's options, unless a rule under
    `algo` has a parameter of that name.
    """
    loaded_world, world_warnings = _resolve_world(world)
    values_by_name = {name: _to_list(value) for name, value in settings.items()}
    if isinstance(policy := settings.get("policy"), np.ndarray):  # one Q-table, not its rows
        values_by_name["policy"] = [policy]
    elif callable(policy):
        del values_by_name["policy"]
        values_by_name["algo"] = _register_with_policy(values_by_name.get("algo", []), policy)
    values_by_key = resolve_keywords(load_rules_in_settings(values_by_name))
    options: dict[str, Any] = {}
    for name in _NEWER_RUN_OPTIONS - list_rule_keys(values_by_key.get("algo", ())):
        values_by_key.pop(name, None)
        options[name] = settings.get(name)
    variants = build_variants(loaded_world, values_by_key, same_steps, _to_list(actions or ()))
    experiment = Experiment(
        loaded_world,
        variants,
        episodes,
        runs,
        smoothing_window=smooth,
        measures=_to_list(measure),
        step_count=options.get("steps"),
        labels=() if options.get("label") is None else _to_list(options["label"]),
    )
    _emit_warnings([*world_warnings, *describe_unused_settings(values_by_key, variants)])
    report = build_run_report(experiment, sweep=sweep, shows_curves=bool(options.get("curves")))
    _emit_warnings(filter(None, [report.warning]))
    return Results(report)


def figure(name: str, *, runs: int | None = None) -> Results:
    """Reproduce a published experiment, as `tdtui figure` does."""
    return Results(build_figure_report(find_figure(name), runs))


def solve(
    world: WorldSource = "cliff",
    *,
    gamma: float | None = None,
    epsilon: float = 0.0,
    policy: File | PolicyGrid | np.ndarray | None = None,
    actions: Iterable[str] | None = None,
    max_steps: int | None = None,
    slip: float | None = None,
    step_reward: float | None = None,
    at_step: int = 0,
    sweeps: int | None = None,
    in_place: bool = False,
) -> WorldSolution | SweepSolution:
    """Compute the optimal values of `world`, or those of the best ε-greedy policy or `policy`.

    In a world that changes, solve the map after `at_step` steps. With `sweeps`, stop after that
    many sweeps from zero: of value iteration, or of evaluating `policy`.
    """
    if in_place and sweeps is None:
        raise InputError("in_place needs sweeps.")
    loaded_world, world_warnings = _resolve_world(world)
    arguments = {"gamma": gamma, "epsilon": epsilon, "policy": policy, "max-steps": max_steps}
    arguments |= {"slip": slip, "step-reward": step_reward}
    [settings] = build_variants(
        loaded_world,
        {name: [value] for name, value in arguments.items() if value is not None},
        action_order=_to_list(actions or ()),
    )
    _emit_warnings(world_warnings)
    stage = select_stage(loaded_world, at_step)
    if sweeps is None:
        return solve_world(stage, settings)
    solution = solve_by_sweeps(stage, settings, sweeps, policy is not None, in_place)
    _emit_warnings(filter(None, [solution.warning]))
    return solution


def _register_with_policy(rules: list[Any], policy: Callable[..., Any]) -> list[Algorithm]:
    """Register each update function in `rules` together with the function `policy`."""
    if not rules or not all(map(callable, rules)):
        raise InputError("policy can be a function only if algo is a function too.")
    return [register_rule_functions(rule, policy) for rule in rules]


def _to_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _resolve_world(world: WorldSource) -> tuple[MDP, list[str]]:
    """Load `world` if it is not loaded. Return it with its parse and reachability warnings."""
    loaded_world = world if isinstance(world, World | TabularMDP) else load_world(world)
    problems = description.describe_reachability_problems(loaded_world)
    return loaded_world, [*loaded_world.parse_warnings, *problems]


def _emit_warnings(messages: Iterable[str]) -> None:
    """Issue each of `messages` as a warning, attributed to the caller of the API function."""
    for message in messages:
        warnings.warn(message, stacklevel=3)
