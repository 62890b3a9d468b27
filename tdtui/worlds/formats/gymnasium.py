"""Turn a Gymnasium environment into a world, from the environment's own transition table."""

import ast
import inspect
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
lazy from gymnasium.envs.registration import load_env_creator, registry
lazy from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, frozen_lake
lazy from gymnasium.wrappers import TimeLimit

from tdtui.errors import InputError, make_missing_extra_error, make_unknown_name_error
from tdtui.formatting import format_repr, sanitize_line
from tdtui.worlds.definition import REWARD_ATTRIBUTE_BY_KEY
from tdtui.worlds.formats.mdp_gymnasium import convert_table_env, describe_step_mismatch
from tdtui.worlds.grid import CLIFF, FLOOR, GOAL, MOVE_OFFSETS, START, Transition, World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.parser import load_builtin_world, require_grid
from tdtui.worlds.tabular import TabularMDP
from tdtui.worlds.validation import validate_defaults, validate_world

GYM_GRID_IDS = ("CliffWalking-v1", "CliffWalkingSlippery-v1", "FrozenLake-v1", "FrozenLake8x8-v1")
CLIFF_ACTIONS = ("up", "right", "down", "left")
LAKE_ACTIONS = ("left", "down", "right", "up")


def load_gym_world(
    name: str, gym_args: Mapping[str, object] | Sequence[str] | None
) -> World | TabularMDP:
    """Make the Gymnasium environment `name`, ID or MODULE:ID, and convert it to a world.

    `gym_args` holds keyword arguments for `gymnasium.make`, as a mapping or KEY=VALUE strings.
    """
    try:
        import gymnasium
    except ImportError:
        raise make_missing_extra_error("gym", f"gym:{sanitize_line(name)}") from None
    arguments = (
        dict(gym_args)
        if isinstance(gym_args, Mapping)
        else dict(map(_parse_argument, gym_args or ()))
    )
    with _run_environment_code(allow_local_imports=":" in name):
        try:
            _check_arguments(name, arguments)
            env = gymnasium.make(name, **arguments)  # type: ignore[arg-type]
        except InputError as error:
            raise InputError(f"gym:{sanitize_line(name)}: {error}") from None
        except (Exception, SystemExit) as error:  # third-party code may raise any exception
            raise _make_creation_error(name, error, bool(arguments)) from None
        with closing(env):
            return convert_gym_env(env, name, arguments)


@contextmanager
def _run_environment_code(allow_local_imports: bool) -> Iterator[None]:
    """Keep an environment's output off stdout, which may be JSON, and silence its warnings.

    With `allow_local_imports`, the current directory is searched after the installed packages.
    """
    extra_paths = [str(Path.cwd())] if allow_local_imports else []
    with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
        sys.path += extra_paths
        try:
            yield
        finally:
            for path in extra_paths:
                del sys.path[-1 - sys.path[::-1].index(path)]


def _make_creation_error(name: str, error: BaseException, has_arguments: bool) -> InputError:
    """Build the error for an exception from `gymnasium.make(name)`."""
    cause = sanitize_line(str(error).split(" was raised from")[0])[:200].rstrip(".?")
    module = name.rpartition(":")[0]
    if module and cause.startswith(f"No module named '{module.partition('.')[0]}"):
        cause = f"there is no module {format_repr(module)}, installed or in the current directory"
        advice = "Write gym:MODULE:ID with no .py or directories."
    elif has_arguments:
        advice = "Check each --gym-arg."
    elif module:
        cause = f"{type(error).__name__}: {cause}"
        advice = f"Importing {sanitize_line(module)} must register the id."
    else:
        advice = f"Try {', '.join(GYM_GRID_IDS)} or Taxi-v4, or gym:MODULE:ID for your own."
    return InputError(f"Gymnasium cannot make {format_repr(name)}: {cause}. {advice}")


def convert_gym_env(
    env: Any, name: str = "", arguments: Mapping[str, object] | None = None
) -> World | TabularMDP:
    """Convert `env`, with its wrappers, to the world gym:`name`. This may reset and step `env`.

    `name` defaults to the id or class of `env`. `arguments` are those that it was made with.
    """
    base = env.unwrapped
    name = sanitize_line(name or (env.spec.id if env.spec else type(base).__name__))
    try:
        world = _convert_dynamics(env)
        defaults = dict(world.defaults)
        if limit := _find_time_limit(env):
            defaults["max-steps"] = limit
        elif not isinstance(world, World) or world.transitions is not None:
            defaults.pop("max-steps", None)
        description = "From Gymnasium's own table"
        if arguments:
            description += ", with " + ", ".join(
                f"{key}={format_repr(value)}" for key, value in arguments.items()
            )
        # One of tdtui's own environments has its whole world, of which P may be only one stage.
        is_own = getattr(base, "world", None) is world
        mismatches = () if is_own else describe_step_mismatch(env)
        world = replace(
            world,
            name=f"gym:{name}",
            title=name.rpartition(":")[2],
            description=sanitize_line(description),
            defaults=validate_defaults(defaults),
            parse_warnings=(*world.parse_warnings, *mismatches),
        )
        return validate_world(world) if isinstance(world, World) else world
    except InputError as error:
        raise InputError(f"gym:{name}: {error}") from None


def _find_time_limit(env: Any) -> int | None:
    """Return the lowest step limit among the TimeLimit wrappers of `env`."""
    limits = []
    while env is not env.unwrapped:
        if isinstance(env, TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


def _parse_argument(argument: str) -> tuple[str, object]:
    """Parse `argument`, KEY=VALUE, with the value as a Python literal, a fraction or a string."""
    key, equals, text = argument.partition("=")
    key = key.replace("-", "_")
    if not equals or not key.isidentifier():
        raise InputError(
            f"--gym-arg takes KEY=VALUE, such as is_slippery=False, not {format_repr(argument)}."
        )
    if text.lower() in ("true", "false", "none"):
        text = text.capitalize()
    elif key == "desc":  # a shell removes the quotes of ["SF","FG"]
        return key, re.findall(r"""[^][(),/\s"']+""", text.upper())
    try:
        return key, float(Fraction(text)) if "/" in text else ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, ArithmeticError, RecursionError, MemoryError:
        return key, text


def _check_arguments(name: str, arguments: dict[str, object]) -> None:
    """Reject `arguments` that Gymnasium accepts silently (is_slippery=no) or explains poorly."""
    limit = arguments.get("max_episode_steps")
    if limit is not None and (type(limit) is not int or not (limit > 0 or limit == -1)):
        raise InputError(
            f"max_episode_steps must be a whole number above 0, not {format_repr(limit)}."
        )
    if (slippery := arguments.get("is_slippery", True)) not in (True, False):
        raise InputError(f"is_slippery must be True or False, not {format_repr(slippery)}.")
    if name not in GYM_GRID_IDS or name not in registry:
        return
    parameters = inspect.signature(load_env_creator(str(registry[name].entry_point))).parameters
    for key in arguments.keys() - {*parameters, "max_episode_steps"}:
        raise make_unknown_name_error("argument", key, [*parameters, "max_episode_steps"])
    if (map_name := arguments.get("map_name")) not in (None, *frozen_lake.MAPS):
        raise make_unknown_name_error("map_name", str(map_name), frozen_lake.MAPS)
    rate = arguments.get("success_rate", 1)
    if not isinstance(rate, int | float) or not 0 <= rate <= 1:
        raise InputError(f"success_rate must be from 0 to 1, not {format_repr(rate)}.")


def _convert_dynamics(env: Any) -> World | TabularMDP:
    """Convert `env` to a grid if it is FrozenLake or CliffWalking, and otherwise by its table."""
    base = env.unwrapped
    if isinstance(world := getattr(base, "world", None), World | TabularMDP):  # tdtui's own
        return world
    try:
        if isinstance(base, FrozenLakeEnv):
            desc = [b"".join(row).decode("ascii", "replace") for row in np.asarray(base.desc)]
            return convert_gym_table(desc, base.P)
        if isinstance(base, CliffWalkingEnv):
            cells = [[CLIFF if cliff else FLOOR for cliff in row] for row in base._cliff]
            row, column = divmod(int(base.start_state_index), len(cells[0]))
            cells[row][column], cells[-1][-1] = START, GOAL
            grid = replace(_load_builtin_grid("cliff"), rows=tuple(map("".join, cells)))
            return validate_world(_attach_transitions(grid, base.P, CLIFF_ACTIONS))
    except InputError, LookupError:
        if type(base) in (FrozenLakeEnv, CliffWalkingEnv):  # a subclass may have any table
            raise
    return convert_table_env(env)


def get_gym_action_order(world: MDP) -> Sequence[str] | None:
    """Return the actions of `world` as its Gymnasium environment numbers them, if it has one."""
    if not world.name.startswith("gym:"):
        return None
    if not isinstance(world, World) or "tdtui/" in world.name:
        return world.actions
    if world.transitions is None:  # it was edited
        return None
    return CLIFF_ACTIONS if CLIFF in "".join(world.rows) else LAKE_ACTIONS


def _load_builtin_grid(name: str) -> World:
    return require_grid(load_builtin_world(name), "Gymnasium's map")


def convert_gym_table(desc: Sequence[str] | None, P: Any) -> World:
    """Build a world from Gymnasium's `P` and a lake's rows `desc` (None for the cliff), without
    importing Gymnasium.
    """
    try:
        if desc is None:
            return validate_world(
                _attach_transitions(_load_builtin_grid("cliff"), P, CLIFF_ACTIONS)
            )
        if set("".join(desc)) - set("SFHG") or len(set(map(len, desc))) != 1:
            raise InputError("desc must be rows of S, F, H and G, all of one length.")
        rows = tuple(row.replace("F", FLOOR) for row in desc)
        lake = validate_world(replace(_load_builtin_grid("frozen-lake"), rows=rows))
        return validate_world(_attach_transitions(lake, P, LAKE_ACTIONS))
    except InputError:
        raise
    except LookupError, TypeError, ValueError, OverflowError:
        raise InputError(
            "the transition table P must list four actions for each cell of the grid."
        ) from None


def _attach_transitions(world: World, P: Any, gym_actions: tuple[str, ...]) -> World:
    """Return `world` with `P` as its explicit table, and the slip and rewards that `P` implies.

    `gym_actions` names the actions of `P` in order.
    """
    cells = "".join(world.rows)
    observed_rewards: dict[str, float] = {}  # by cell symbol
    slip = 0.0

    def convert_outcomes(state: int, action: int) -> tuple[Transition, ...]:
        """Convert `P[state][action]` to transitions, and record its slip and rewards."""
        nonlocal slip
        gym_outcomes = P[state][action]
        # With slip, both environments list the outcomes of action − 1, action and action + 1.
        # Each item is (index in gym_outcomes, offset from action), the intended move first.
        turns = {1: [(0, 0)], 3: [(1, 0), (0, -1), (2, 1)]}.get(len(gym_outcomes))
        if turns is None:
            raise InputError(
                f"P[{state}][{action}] must have 1 or 3 outcomes, not {len(gym_outcomes)}."
            )
        outcomes = []
        for index, turn in turns:
            probability, next_state, reward, terminated = gym_outcomes[index]
            row, column = world.cell(state)
            down, right = MOVE_OFFSETS[gym_actions[(action + turn) % 4]]
            bumped = not (0 <= row + down < world.height and 0 <= column + right < world.width)
            landing = state if bumped else world.to_state((row + down, column + right))
            if bool(terminated) != (cells[landing] in world.terminal_symbols):
                raise InputError(
                    f"P[{state}][{action}] has terminated={bool(terminated)} for the cell "
                    f"{world.cell(landing)}, which contradicts the map."
                )
            observed_rewards[cells[landing]] = _parse_reward(reward)
            slip = slip if turn else 1 - float(probability)
            if probability:
                values = (
                    float(probability),
                    int(next_state),
                    _parse_reward(reward),
                    landing,
                    turn != 0,
                    bumped,
                )
                outcomes.append(Transition(*values))
        return tuple(outcomes)

    transitions = tuple(
        tuple(convert_outcomes(state, gym_actions.index(action)) for action in world.actions)
        if world.cell_kinds[symbol].is_actionable
        else ()
        for state, symbol in enumerate(cells)
    )
    reward_attributes = {
        REWARD_ATTRIBUTE_BY_KEY[key]: reward
        for symbol, reward in observed_rewards.items()
        if (key := world.cell_kinds[symbol].reward_key)
    }
    return replace(
        world,
        transitions=transitions,
        slip=float(Fraction(slip).limit_denominator(10**9)),
        rewards=replace(world.rewards, **reward_attributes),
    )


def _parse_reward(reward: Any) -> float:
    try:
        return float(reward)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"a reward must be a number, not {format_repr(reward)}.") from None
