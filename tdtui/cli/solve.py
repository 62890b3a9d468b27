"""`tdtui solve`: the exact values of the optimal policy, or of a specified one."""

import argparse
import math
from dataclasses import replace

lazy import numpy as np
lazy from rich.console import Console
lazy from rich.segment import Segment
lazy from rich.style import Style

from tdtui.cli import options
from tdtui.errors import InputError
from tdtui.formatting import (
    format_count,
    format_decimal,
    format_significant,
    sanitize_text,
    transliterate_symbols,
)
from tdtui.planning.settings import METHOD
from tdtui.settings import WORLD_OVERRIDE_KEYS, Settings
from tdtui.worlds.grid import Cell, World
from tdtui.worlds.mdp import MDP, describe_stage, select_stage
from tdtui.worlds.overrides import get_effective_world
lazy from tdtui.experiments.world_solution import WorldSolution, solve_world
lazy from tdtui.planning.solution import SweepSolution, solve_by_sweeps
lazy from tdtui.rendering.board import render_printed_grid
lazy from tdtui.rendering.styles import Line, detect_display_options, print_lines
lazy from tdtui.rendering.text_layout import wrap_text
lazy from tdtui.rendering.views import build_value_layer, is_drawn_as_table
lazy from tdtui.solver.path import GreedyPath
lazy from tdtui.solver.step_limit import describe_unreachable_goal
lazy from tdtui.worlds.transitions import FloatArray

_DISPLAY_PRECISION = 1e-4  # a smaller difference is lost in the four decimals shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_world_arguments(parser)
    options.add_setting_arguments(
        parser,
        ("gamma", "epsilon", "max-steps", "policy", *WORLD_OVERRIDE_KEYS),
        allow_multiple=False,
    )
    parser.add_argument(
        "--at-step",
        type=int,
        default=0,
        metavar="N",
        help="in a world that changes, solve the map after N steps (default: 0)",
    )
    parser.add_argument(
        "--sweeps",
        metavar="K",
        help="stop after K sweeps from 0: of value iteration, or with --policy of evaluation",
    )
    options.add_in_place_argument(parser)
    options.add_action_order_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the values as JSON")
    options.add_ascii_argument(parser)
    parser.epilog = (
        "With --epsilon, solves for the best ε-greedy policy, which SARSA learns. "
        "With --policy, gives that policy's values. Here ε is 0 unless you give it."
    )
    parser.set_defaults(epsilon=["0"])


def main(args: argparse.Namespace) -> int:
    world = options.load_world_from_args(args)
    (settings,) = options.build_variants_from_args(args, world)
    stage_name = describe_stage(world, args.at_step)
    world = select_stage(get_effective_world(world, settings), args.at_step)
    solution: WorldSolution | SweepSolution
    if args.sweeps is not None:
        solution = solve_by_sweeps(world, settings, args.sweeps, bool(args.policy), args.in_place)
    elif args.in_place:
        raise InputError("--in-place needs --sweeps K.")
    else:
        solution = solve_world(world, settings)
    if args.json:
        stage = {"at_step": args.at_step, "map": stage_name} if stage_name else {}
        options.print_json(_serialize_solution(world, settings, solution) | stage)
    else:
        _print_solution(world, settings, solution, args.ascii)
        if stage_name:
            print(f"This is {stage_name}. --at-step N solves another.")
    return 0


def _serialize_solution(
    world: MDP, settings: Settings, solution: WorldSolution | SweepSolution
) -> dict[str, object]:
    """Return the data that --json prints. Walls and non-finite values become null."""
    table, is_grid = world.table, isinstance(world, World)
    shape = (world.height, world.width) if isinstance(world, World) else (world.state_count,)
    is_occupiable = table.is_actionable | table.is_terminal
    has_action = is_occupiable[:, None] if is_grid else table.is_available

    def to_nested_lists(values: FloatArray) -> object:
        cells = np.where(np.isnan(values), np.array(None), values)
        return cells.reshape(shape + values.shape[1:]).tolist()

    return {
        "world": world.base_name,
        "gamma": settings.gamma,
        "epsilon": settings.epsilon,
        **({"policy": solution.policy_name} if solution.policy_name else {}),
        **settings.world_overrides,
        "start_value": solution.start_value,
        **_serialize_summary(world, solution),
        **({} if is_grid else {"states": [*map(world.format_state, range(world.state_count))]}),
        "values": to_nested_lists(np.where(is_occupiable, solution.V, math.nan)),
        "actions": world.actions,
        "q": to_nested_lists(np.where(has_action, solution.Q, math.nan)),
    }


def _serialize_summary(world: MDP, solution: WorldSolution | SweepSolution) -> dict[str, object]:
    if isinstance(solution, SweepSolution):
        return {
            "method": solution.settings.method,
            "sweeps": solution.sweeps,
            "in_place": solution.settings.is_in_place,
            "max_change": solution.max_change,
            **({"warning": solution.warning} if solution.warning else {}),
        }
    data: dict[str, object] = {
        "max_steps": solution.max_steps,
        "expected_return": solution.expected_return,
        "best_return": solution.best_return,
    }
    if not world.table.has_random_moves:
        data["path_steps"] = solution.path.steps if _has_path(solution) else None
        data["path_end"] = _get_final_state(world, solution)
    return data


def _get_final_state(world: MDP, solution: WorldSolution) -> Cell | str | None:
    """Return the cell or the name of the state where the path terminates, if it does."""
    if not _has_path(solution) or solution.path.outcome not in ("goal", "ends"):
        return None
    state = solution.path.end_state
    return world.cell(state) if isinstance(world, World) else world.format_state(state)


def _has_path(solution: WorldSolution) -> bool:
    """Return whether `solution` has a path. A policy that is uniform over all actions has none."""
    return not (solution.policy_name and solution.is_uniform)


def _print_solution(
    world: MDP, settings: Settings, solution: WorldSolution | SweepSolution, ascii_only: bool
) -> None:
    """Print a title, the grid of `solution`'s values and arrows, and its summary lines."""
    console = Console()
    display = detect_display_options(console, ascii_only)

    def wrap_paragraph(text: str, style: Style | None = None) -> list[Line]:
        text = sanitize_text(transliterate_symbols(text) if display.is_ascii else text)
        return [[Segment(row, style)] for row in wrap_text(text, console.width)]

    layer = build_value_layer(world, solution.V[:, None], arrows=solution.chosen.astype(float))
    layer = replace(layer, arrows=np.where(np.isnan(solution.V), 0, layer.arrows))
    if is_drawn_as_table(world):  # it has room for every Q
        layer = replace(layer, pairs=build_value_layer(world, solution.Q).pairs)
    path: GreedyPath | None = None
    if isinstance(solution, SweepSolution):
        kind, summary = _describe_sweeps(solution), _format_sweep_summary_lines(solution)
        if settings.policy != "own" and not solution.policy_name:
            summary.append(
                f"To evaluate this world's default policy instead, add --policy {settings.policy}."
            )
    else:
        kind = _describe_solution_kind(settings, solution)
        summary = _format_summary_lines(world, settings, solution)
        path = solution.path if _has_path(solution) else None
    grid = render_printed_grid(world, layer, path, display, console.width)
    summary_lines = [line for text in summary for line in wrap_paragraph(text)]
    title = f"{world.title or world.base_name} · {kind} · γ {settings.gamma:.12g}"
    title = " · ".join([title, *map(settings.describe_setting, settings.world_overrides)])
    print_lines(
        console, display, [*wrap_paragraph(title, Style(bold=True)), [], *grid, [], *summary_lines]
    )


def _describe_sweeps(solution: SweepSolution) -> str:
    """Return the title's phrase for `solution`, such as `3 sweeps of value iteration`."""
    settings, name = solution.settings, solution.policy_name
    parts = [f"{format_count(solution.sweeps, 'sweep')} of {METHOD.format_value(settings.method)}"]
    parts += ["in place"] * settings.is_in_place + [f"policy {name}"] * bool(name)
    if settings.uses_epsilon and settings.variant.epsilon:
        parts.append(settings.variant.describe_setting("epsilon"))
    return ", ".join(parts)


def _format_sweep_summary_lines(solution: SweepSolution) -> list[str]:
    lines = [f"start value      {format_decimal(solution.start_value, 4, noise=0)}"]
    if solution.sweeps:
        change = format_significant(solution.max_change, noise=0)
        lines.append(f"largest change   {change}, in the last sweep")
    return [*lines, solution.warning] if solution.warning else lines


def _describe_solution_kind(settings: Settings, solution: WorldSolution) -> str:
    """Return the title's phrase for what was solved, such as `optimal values`."""
    name = solution.policy_name
    epsilon_suffix = f", ε {settings.epsilon:.12g}" if settings.effective_epsilon else ""
    if settings.policy in ("random", "optimal"):
        return f"values of the {name} policy{epsilon_suffix}"
    if name:
        return f"values of {name}{epsilon_suffix}"
    return f"best ε-greedy policy{epsilon_suffix}" if epsilon_suffix else "optimal values"


def _format_summary_lines(world: MDP, settings: Settings, solution: WorldSolution) -> list[str]:
    """Return the lines printed below the grid: the start value, the returns and any caveats."""
    table, expected_return = world.table, solution.expected_return
    # A discounted optimum maximises another quantity, so its return is not compared with the best.
    is_comparable = settings.gamma == 1 or solution.policy_name not in ("", "optimal")
    best_return = solution.best_return if is_comparable else None
    start_count = len(table.outcomes.start_states)
    starts_suffix = f", the mean of {start_count:,} starts" if start_count > 1 else ""
    limit = format_count(settings.max_steps, "step")
    summary_lines = [
        f"start value      {format_decimal(solution.start_value, 4, noise=0)}{starts_suffix}",
        f"expected return  {format_decimal(expected_return, 4)}, undiscounted, within {limit}",
    ]
    if best_return is not None and best_return - expected_return > _DISPLAY_PRECISION:
        summary_lines.append(
            f"best possible    {format_decimal(best_return, 4)}, by any policy within that limit"
        )
    if settings.gamma == 1 and abs(expected_return - solution.start_value) > _DISPLAY_PRECISION:
        summary_lines.append("Value and return differ because of the step limit.")
    if warning := describe_unreachable_goal(table, settings.max_steps, policy=solution.policy):
        summary_lines.append(warning)
    if table.has_random_moves and solution.path.outcome == "loops" and not solution.policy_name:
        event = "a slip or a gust" if isinstance(world, World) else "a less likely outcome"
        summary_lines.append(f"The loop is no fault: the best policy can wait for {event}.")
    if settings.effective_epsilon and not is_drawn_as_table(world):
        summary_lines.append(
            "Cells show Σπ·Q, which allows for exploring. The app's cells show max Q."
        )
    if undefined_count := int(np.isnan(solution.V).sum()):
        count_text = format_count(undefined_count, "cell" if isinstance(world, World) else "state")
        summary_lines.append(f"No finite value at γ 1 in {count_text}, left blank.")
    return summary_lines
