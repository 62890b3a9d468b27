from pathlib import Path

import pytest

from tdtui.errors import InputError
from tdtui.worlds import description
from tdtui.worlds.formats.reward_text import format_reward, parse_reward
from tdtui.worlds.grid import RandomReward
from tdtui.worlds.load import load_world
from tdtui.worlds.parser import parse_world


def parse_world_with_step_reward(step, header='map = "S.G"'):
    return parse_world(f"{header}\n[rewards]\nstep = {step}", Path("w.toml"), {})


@pytest.mark.parametrize(
    ("toml", "text", "reward"),
    [
        ("-1", "-1", -1),
        ("[-12, 10]", "-12 or 10", RandomReward((-12, 10), (0.5, 0.5))),
        (
            '{ values = [0, 4.5], chances = ["2/3", "1/3"] }',
            "0 (2/3) or 4.5 (1/3)",
            RandomReward((0, 4.5), (2 / 3, 1 / 3)),
        ),
        ("{ values = [7, 9], chances = [1, 0] }", "7", 7),
    ],
)
def test_reward_parses_from_toml_and_text(toml, text, reward):
    assert parse_world_with_step_reward(toml).rewards.step == parse_reward(text) == reward
    assert format_reward(reward) == text


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[]", "1 to 20 values"),
        (str(list(range(21))), "1 to 20 values"),
        ("[1, nan]", "must be a number"),
        ("[[1, 0.5], [2, 0.5]]", "must be a number"),
        ("{ mean = 0, sd = 1 }", "write a random reward as"),
        ("{ values = [1, 2], chances = [1] }", "2 values, but chances has 1 number"),
        ("{ values = [1, 2], chances = [0.5, 0.4] }", "add up to 1, not 0.9"),
        ("{ values = [1, 2], chances = [90, 10] }", "from 0 to 1"),
    ],
)
def test_invalid_random_reward_error_reports_line(toml, message):
    with pytest.raises(InputError, match=f"line 3, .*{message}"):
        parse_world_with_step_reward(toml)


@pytest.mark.parametrize("text", ["", "1 or", "1,5", "1 (0.5) or 2", "inf"])
def test_parse_reward_rejects_malformed_text(text):
    with pytest.raises(InputError):
        parse_reward(text)


def test_parser_rejects_too_many_outcomes():
    rows = ["S" + "." * 255] * 256
    with pytest.raises(InputError, match="over 8,000,000 outcomes"):
        parse_world_with_step_reward(list(range(20)), f"slip = 0.1\nmap = {rows}")


def test_random_reward_has_one_outcome_per_value():
    world = load_world("noisy")
    table = world.table
    up = table.get_outcome_range(world.to_state((2, 0)), 0)
    assert table.outcomes.reward[up].tolist() == [-12, 10]
    assert table.outcomes.probability[up].tolist() == [0.5, 0.5]
    assert table.mean_reward[up].tolist() == [-1, -1]
    assert table.outcomes.reward[table.get_outcome_range(world.to_state((1, 2)), 0)].tolist() == [5]
    assert table.has_random_rewards and not table.has_random_moves
    assert not load_world("frozen-lake").table.has_random_rewards
    assert "A step's reward is −12 or +10 at random" in " ".join(
        description.describe_dynamics(world)
    )
