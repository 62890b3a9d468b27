"""Properties that hold for randomly generated worlds and for corrupted files."""

import json
import random
import re
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from tdtui.errors import InputError
from tdtui.worlds import description
from tdtui.worlds.formats.legend import parse_legend
from tdtui.worlds.formats.serialization import deserialize_world, serialize_world
from tdtui.worlds.formats.writer import describe_overwrite_loss, format_world_file, save_world
from tdtui.worlds.grid import MOVE_OFFSETS, RandomReward, Rewards, Symbol, Wind, World
from tdtui.worlds.load import load_world
from tdtui.worlds.parser import parse_world
from tdtui.worlds.validation import WIND_DIRECTIONS, validate_world

TITLES = ["River", 'a "b" \\ c # d', "崖, 1; 2", "[/]", "=SUM(A1)", "'=x"]


def generate_rows(rng, letters=""):
    height, width = rng.randint(1, 5), rng.randint(1, 5)
    cells = rng.choices("......SG#CHX" + letters, k=height * width)
    cells[rng.randrange(len(cells))] = "S"
    return tuple("".join(cells[row * width :][:width]) for row in range(height))


def generate_world(rng):
    def generate_reward():
        uneven = RandomReward((rng.random(), 5), (1 / 3, 2 / 3))
        even = RandomReward((-1, 0, rng.randint(1, 9)), (1 / 3,) * 3)
        return rng.choice([rng.randint(-9, 9), rng.uniform(-100, 100), 1e-7, uneven, even])

    def generate_probability():
        return rng.choice([0, 0, 1, 2 / 3, rng.random()])

    letters = rng.sample("TF1'~É=", rng.randint(0, 3))
    rows = generate_rows(rng, "".join(letters))
    line_counts = {"row": len(rows), "column": len(rows[0])}
    world = World(
        "w",
        rows,
        title=rng.choice(TITLES),
        description=rng.choice(["", *TITLES]),
        move_count=rng.choice([2, 4, 8]),
        can_stay=rng.random() < 0.5,
        winds=tuple(
            Wind(
                rng.choice(WIND_DIRECTIONS),
                axis,
                tuple(rng.choices(range(-1, 3), k=line_counts[axis])),
            )
            for axis in rng.choices(list(line_counts), k=rng.randint(0, 2))
        ),
        gusts=generate_probability(),
        slip=generate_probability(),
        rewards=Rewards(*(generate_reward() for _ in range(rng.randint(0, 7)))),
        symbols=tuple(
            Symbol(letter, generate_reward(), rng.random() < 0.5, rng.choice(["", *TITLES]))
            for letter in letters
        ),
        is_goal_terminal=rng.random() < 0.7,
        defaults=dict(rng.sample([("alpha", 0.3), ("n", "inf"), ("algo", "dyna-q")], 2)),
    )
    return validate_world(world)


def test_world_round_trips_through_toml_and_json(tmp_path):
    rng, path = random.Random(0), tmp_path / "w.toml"
    for _ in range(150):
        world = generate_world(rng)
        save_world(world, path)
        assert replace(load_world(path), name="w") == world
        assert describe_overwrite_loss(path) is None
        assert deserialize_world(json.loads(json.dumps(serialize_world(world)))) == world


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".tsv"])
def test_bare_map_round_trips_through_text_formats(tmp_path, suffix):
    rng, path = random.Random(1), tmp_path / f"w{suffix}"
    for _ in range(80):
        rows = generate_rows(rng)
        # One column has no delimiter to mark it as a sheet, so its title cannot be quoted.
        world = World(str(path), rows, rng.choice(["w", *(TITLES if rows[0][1:] else ["River"])]))
        save_world(world, path)
        assert load_world(path) == world
        assert describe_overwrite_loss(path) is None


def compute_expected_outcomes(world, state, action):
    """Return {(next state, reward): probability} by the manual's rules, without vectorizing."""
    (row, column), move, rewards = world.cell(state), np.array(MOVE_OFFSETS[action]), world.rewards
    wind = np.zeros(2, int)
    for source in world.winds:
        wind += (
            np.array(MOVE_OFFSETS[source.direction])
            * source.strengths[row if source.axis == "row" else column]
        )
    side, probabilities = np.array([-move[1], move[0]]), Counter()
    reward_by_symbol = {
        "G": rewards.goal,
        "X": rewards.forbidden,
        "C": rewards.cliff,
        "H": rewards.hole,
    }
    reward_by_symbol |= {symbol.letter: symbol.reward for symbol in world.symbols}
    cells = "".join(world.rows)
    for moved, p in ((move, 1 - world.slip), (side, world.slip / 2), (-side, world.slip / 2)):
        for gust, q in ((0, 1 - world.gusts), (1, world.gusts / 2), (-1, world.gusts / 2)):
            r, c = (row, column) + moved + wind + gust * np.sign(wind)
            inside = min(max(r, 0), world.height - 1), min(max(c, 0), world.width - 1)
            is_blocked = cells[world.to_state(inside)] == "#"
            landing = state if is_blocked else world.to_state(inside)
            reward = reward_by_symbol.get(cells[landing], rewards.step)
            if cells[landing] not in {"C", *world.terminal_symbols}:
                reward = rewards.edge if inside != (r, c) and rewards.edge is not None else reward
                reward = rewards.wall if is_blocked and rewards.wall is not None else reward
            starts = [s for s, kind in enumerate(cells) if kind == "S"]
            targets = starts if cells[landing] == "C" else [landing]
            draws = [(reward, 1)]
            if isinstance(reward, RandomReward):
                draws = zip(reward.values, reward.probabilities, strict=True)
            for (value, probability), target in product(draws, targets):
                probabilities[target, value] += p * q * probability / len(targets)
    return dict(+probabilities)


def test_table_is_normalized_and_matches_reference():
    rng = random.Random(2)
    for _ in range(200):
        world = generate_world(rng)
        table, outcomes = world.table, world.table.outcomes
        assert np.bincount(table.pair_index, outcomes.probability) == pytest.approx(1)
        for S in rng.choices(np.flatnonzero(table.is_actionable).tolist(), k=5):
            A, probabilities = rng.randrange(len(world.actions)), Counter()
            for i in table.get_outcome_range(S, A):
                probabilities[outcomes.next_state[i], outcomes.reward[i]] += outcomes.probability[i]
            assert dict(probabilities) == pytest.approx(
                compute_expected_outcomes(world, S, world.actions[A])
            )
        assert all(
            line.endswith(".")
            for line in description.describe_dynamics(world)
            + description.describe_reachability_problems(world)
        )


NOISE = [
    *["0.5", "2", "[1, 2]", '"x"', "false", "{ values = [1, 2], chances = [1, 0] }"],
    *"SG.#CHXf01,;\t \n\n\"'\\=[]{}-\x00\x1b\x0c\u2028\u3000ｓßİ🌊",
    *['"""', "\n\n", ",,,\n", "inf", "nan", "true", "1e999", "9" * 30, "1979-05-27 07:32:00"],
    *[
        "[wind]\n",
        "[[wind]]\n",
        "[[rewards]]\n",
        "\n[legend]\nwall = ",
        "a.b",
        "sep=;\n",
        "[]",
        "{}",
    ],
]
JSON_VALUES = [
    None,
    True,
    -1,
    0.5,
    10**400,
    float("nan"),
    "",
    "x",
    [],
    [[]],
    [1, "a"],
    {},
    {"a": 1},
]


def corrupt_text(rng, text):
    for _ in range(rng.randint(1, 3)):
        noise = rng.choice(NOISE)
        if (values := list(re.finditer(r"(?<== ).*", text))) and rng.random() < 0.5:
            start, end = rng.choice(values).span()
        else:
            start = rng.randint(0, len(text))
            end = start + rng.choice([0, 0, 1, 1, 5, 500])
        text = text[:start] + noise + text[end:]
    return text


@pytest.mark.parametrize("name", ["w.toml", "w.txt", "w.csv", "w.tsv"])
def test_fuzzed_text_raises_only_input_error(name):
    rng, path, results = random.Random(3), Path(name), Counter()
    legends = [[], [], ["floor=space"], ["wall=1", "hole=-1", "floor=,"], ['wall="', "start=ß"]]
    originals = []
    for _ in range(150):
        bare = World("w", generate_rows(rng), rng.choice(["", "River"]))
        originals.append(format_world_file(generate_world(rng) if name == "w.toml" else bare, path))
    for original in originals * 10:
        text = corrupt_text(rng, original)
        try:
            world = parse_world(text, path, parse_legend(rng.choice(legends)))
        except InputError as error:
            assert re.match(rf"{name}, line \d+, column \d+: ", str(error)), text
            assert str(error).isprintable(), text
            results["rejected"] += 1
        else:
            assert validate_world(world) == world
            results["read"] += 1
    assert min(results["read"], results["rejected"]) > 20


def test_fuzzed_json_raises_only_input_error():
    rng, rejected_count = random.Random(4), 0
    lake = load_world("gym:FrozenLake-v1", gym_args=["desc=SF,HG"])
    for _ in range(1500):
        data = part = serialize_world(rng.choice([lake, generate_world(rng)]))
        while True:
            key = rng.choice(list(part) if isinstance(part, dict) else range(len(part)))
            if not (isinstance(part[key], dict | list) and part[key] and rng.random() < 0.85):
                break
            part = part[key]
        part[key] = rng.choice(JSON_VALUES)
        try:
            table = deserialize_world(data).table
        except InputError:
            rejected_count += 1
        else:
            assert np.bincount(table.pair_index, table.outcomes.probability) == pytest.approx(1)
    assert rejected_count > 1000
