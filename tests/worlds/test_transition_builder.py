from collections import defaultdict

import numpy as np
import pytest
from support.small_worlds import BUILTIN_GRIDS

from tdtui.errors import InputError
from tdtui.worlds import description
from tdtui.worlds.grid import Rewards, Symbol, Wind, World
from tdtui.worlds.load import load_world
from tdtui.worlds.transitions import (
    BLOWN,
    BUMPED,
    FELL,
    GUST,
    LULL,
    REACHED_GOAL,
    SLIPPED,
    TERMINAL,
)
from tdtui.worlds.validation import validate_world

GYM_IDS = ("CliffWalking-v1", "CliffWalkingSlippery-v1", "FrozenLake-v1", "FrozenLake8x8-v1")


def get_outcomes(world, cell, action):
    """Return {(next cell, reward, terminated): probability} for `action` in `cell`."""
    outcomes, probabilities = world.table.outcomes, defaultdict(float)
    for i in world.table.get_outcome_range(world.to_state(cell), world.actions.index(action)):
        terminated = bool(outcomes.events[i] & TERMINAL)
        key = world.cell(outcomes.next_state[i]), outcomes.reward[i], terminated
        probabilities[key] += outcomes.probability[i]
    return dict(probabilities)


def get_events(world, cell, action):
    outcome_range = world.table.get_outcome_range(world.to_state(cell), world.actions.index(action))
    return world.table.outcomes.events[outcome_range].tolist()


def run_value_iteration(world, gamma):
    table, V = world.table, np.zeros(world.size)
    _, p, S2, R, events, _, _ = table.outcomes
    while True:
        target = R + gamma * V[S2] * (events & TERMINAL == 0)
        V, previous_V = (
            np.bincount(table.pair_index, p * target).reshape(table.shape).max(axis=1),
            V,
        )
        if abs(V - previous_V).max() < 1e-9:
            return V


def find_cells(world, letter):
    return {world.cell(state) for state, kind in enumerate("".join(world.rows)) if kind == letter}


@pytest.mark.parametrize("name", [*BUILTIN_GRIDS, *(f"gym:{name}" for name in GYM_IDS)])
def test_builtin_table_satisfies_invariants(name):
    world = load_world(name)
    table, kind = world.table, np.array(list("".join(world.rows)))
    outcomes, acting = table.outcomes, table.is_actionable[table.pair_index // len(world.actions)]
    assert world.name == name and world.title and world.description
    assert table.shape == (world.size, len(world.actions))
    assert np.bincount(table.pair_index, outcomes.probability) == pytest.approx(1)
    assert (outcomes.probability > 0).all()
    assert not np.isin(kind[outcomes.next_state[acting]], ["#", "C"]).any()
    # With exits, the events of a terminal cell belong to the step that leaves it.
    event_kind = kind[
        table.pair_index // table.shape[1] if world.has_exits else outcomes.landing_state
    ]
    is_terminal = np.isin(event_kind, list(world.terminal_symbols))
    assert ((outcomes.events & TERMINAL > 0) == is_terminal)[acting].all()
    assert ((outcomes.events & REACHED_GOAL > 0) == (event_kind == "G"))[acting].all()
    assert (outcomes.events[~acting] == TERMINAL).all() and not outcomes.reward[~acting].any()
    assert not (outcomes.events[table.nominal_outcome] & (SLIPPED | LULL | GUST)).any()
    assert table.is_actionable[outcomes.start_states].all()
    assert description.describe_reachability_problems(world) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cliff", -13),
        ("windy", -14),
        ("noisy", 1.4344),
        ("windy-king", -6),
        ("windy-king-stay", -6),
        ("windy-stochastic", -9.9646),
        ("forbidden", -6.5132),
        ("maze", 0.5133),
        ("frozen-lake", 0.5420),
        ("gym:FrozenLake-v1", 0.5420),
        ("gym:CliffWalkingSlippery-v1", -64.7092),
    ],
)
def test_builtin_table_gives_known_start_value(name, value):
    world = load_world(name)
    V = run_value_iteration(world, world.defaults["gamma"])
    assert V[world.table.outcomes.start_states[0]] == pytest.approx(value, abs=3e-4)


def test_continuing_world_matches_zhao_values():
    published = [
        [5.8, 5.6, 6.2, 6.5, 5.8],
        [6.5, 7.2, 8.0, 7.2, 6.5],
        [7.2, 8.0, 10.0, 8.0, 7.2],
        [8.0, 10.0, 10.0, 10.0, 8.0],
        [7.2, 9.0, 10.0, 9.0, 8.1],
    ]
    V = run_value_iteration(load_world("forbidden-continuing"), 0.9)
    assert pytest.approx(np.ravel(published), abs=0.051) == V


def test_builtin_layouts_actions_and_defaults_match_sources():
    maze, forbidden = load_world("maze"), load_world("forbidden")
    assert find_cells(maze, "#") == {(1, 2), (2, 2), (3, 2), (4, 5), (0, 7), (1, 7), (2, 7)}
    assert find_cells(forbidden, "X") == {(1, 1), (1, 2), (2, 2), (3, 1), (3, 3), (4, 1)}
    assert forbidden.actions == ("up", "right", "down", "left", "stay")
    diagonals = ("up-right", "down-right", "down-left", "up-left")
    assert load_world("windy-king-stay").actions[4:] == (*diagonals, "stay")
    assert maze.defaults == {"alpha": 0.1, "gamma": 0.95, "epsilon": 0.1}
    assert load_world("cliff").defaults == {"alpha": 0.5, "gamma": 1, "epsilon": 0.1}
    for name in ("frozen-lake", "forbidden-continuing"):
        assert load_world(name).defaults["max-steps"] == 100


@pytest.mark.parametrize(
    ("name", "cell", "action", "outcome"),
    [
        ("cliff", (2, 5), "down", ((3, 0), -100, False)),
        ("cliff", (2, 11), "down", ((3, 11), -1, True)),
        ("windy", (3, 8), "left", ((2, 7), -1, False)),
        ("windy", (6, 3), "down", ((6, 3), -1, False)),
        ("windy", (0, 3), "down", ((0, 3), -1, False)),
        ("windy", (3, 2), "right", ((3, 3), -1, False)),
        ("windy", (4, 8), "left", ((3, 7), 0, True)),
        ("windy", (4, 7), "up", ((1, 7), -1, False)),  # over the goal, not onto it
        ("windy-king", (0, 0), "up-right", ((0, 1), -1, False)),
        ("windy-king-stay", (5, 7), "stay", ((3, 7), 0, True)),
        ("forbidden", (0, 0), "up", ((0, 0), -10, False)),
        ("forbidden", (0, 1), "down", ((1, 1), -10, False)),
        ("forbidden", (1, 1), "stay", ((1, 1), -10, False)),
        ("forbidden", (1, 1), "up", ((0, 1), -1, False)),
        ("forbidden", (4, 1), "down", ((4, 1), -10, False)),  # edge or forbidden, never both
        ("forbidden", (4, 2), "up", ((3, 2), 0, True)),
        ("forbidden-continuing", (3, 2), "stay", ((3, 2), 1, False)),
        ("maze", (2, 1), "right", ((2, 1), 0, False)),
        ("maze", (1, 8), "up", ((0, 8), 1, True)),
    ],
)
def test_deterministic_action_has_expected_outcome(name, cell, action, outcome):
    assert get_outcomes(load_world(name), cell, action) == {outcome: 1}


def test_gusts_apply_only_in_windy_cells():
    world = load_world("windy-stochastic")
    thirds = {((row, 7), -1, False): 1 / 3 for row in (0, 1, 2)}
    assert get_outcomes(world, (3, 6), "right") == pytest.approx(thirds)
    assert get_outcomes(world, (3, 1), "right") == {((3, 2), -1, False): 1}
    assert get_events(world, (3, 3), "right") == [BLOWN, LULL, BLOWN | GUST]


def test_slip_is_perpendicular_to_action():
    world = load_world("frozen-lake")
    expected = [((3, 3), 1, True), ((2, 2), 0, False), ((3, 2), 0, False)]
    assert get_outcomes(world, (3, 2), "right") == pytest.approx(dict.fromkeys(expected, 1 / 3))
    assert get_events(world, (1, 0), "right") == [TERMINAL | FELL, SLIPPED, SLIPPED]


def test_only_landing_cell_determines_outcome():
    world = World("w", ("S#.#",), winds=(Wind("right", "row", (1,)),), rewards=Rewards(wall=-5))
    assert get_outcomes(world, (0, 0), "right") == {((0, 2), -1, False): 1}
    assert get_outcomes(world, (0, 2), "up") == {((0, 2), -5, False): 1}
    assert get_events(world, (0, 2), "right") == [BUMPED | BLOWN]


def test_cliff_resets_uniformly_over_starts():
    expected = {((0, 0), -100, False): 0.5, ((0, 2), -100, False): 0.5}
    assert get_outcomes(World("w", ("SCSG",)), (0, 0), "right") == expected


def test_too_many_reset_outcomes_are_rejected():
    with pytest.raises(InputError, match="fewer starts"):
        validate_world(World("w", ("SC" * 50,) * 100))


def test_custom_symbols_set_reward_and_termination():
    world = World("w", ("TSM",), symbols=(Symbol("T", 5, True), Symbol("M", -3, name="mud")))
    assert get_outcomes(world, (0, 1), "left") == {((0, 0), 5, True): 1}
    assert get_outcomes(world, (0, 1), "right") == {((0, 2), -3, False): 1}
    assert description.describe_reachability_problems(world) == []
    assert "The cell (T) gives reward +5 and is terminal." in description.describe_dynamics(world)
    assert any(
        rule.startswith("Mud (M) gives reward −3") for rule in description.describe_dynamics(world)
    )


@pytest.mark.parametrize(
    ("row", "goal_symbols"),
    [("PST", "T"), ("PS.", "P"), ("GST", "G"), ("HST", "T"), ("HSP", ""), ("~S.", "")],
)
def test_highest_reward_terminal_symbol_replaces_missing_goal(row, goal_symbols):
    symbols = Symbol("T", 5, True), Symbol("P", -200, True), Symbol("~", 9)
    outcomes = World("own", (row,), symbols=symbols).table.outcomes
    assert {
        row[state] for state in outcomes.landing_state[outcomes.events & REACHED_GOAL > 0]
    } == set(goal_symbols)
