import json

import pytest

from tdtui.cli import main


@pytest.fixture
def solve(capsys):
    def run_command(*arguments, status=0):
        assert main(["solve", *map(str, arguments)]) == status
        stdout, stderr = capsys.readouterr()
        return stderr if status else json.loads(stdout) if "--json" in arguments else stdout

    return run_command


@pytest.fixture
def write_map(tmp_path):
    def write_file(text):
        (tmp_path / "map.txt").write_text(text, "utf-8")
        return tmp_path / "map.txt"

    return write_file


def test_cliff_values_match_known_solution(solve):
    solution = solve("cliff", "--json")
    assert (solution["start_value"], solution["path_steps"]) == (-13, 13)
    assert solution["values"][2] == list(range(-12, 0))
    assert solution["values"][3] == [-13, *[None] * 10, 0]
    assert solution["q"][3][0] == [-13, -113, -14, -14]


def test_epsilon_gives_values_of_best_epsilon_greedy_policy(solve):
    solution = solve("cliff", "--epsilon", 0.1, "--json")
    assert (round(solution["start_value"], 4), solution["path_steps"]) == (-20.7077, 15)
    assert solution["values"][3][0] == solution["start_value"]


def test_gamma_defaults_to_world_value(solve):
    assert solve("maze", "--json")["start_value"] == pytest.approx(0.95**13)
    assert solve("maze", "--gamma", 0.5, "--json")["start_value"] == pytest.approx(0.5**13)


def test_json_omits_path_for_stochastic_world(solve):
    assert "path_steps" not in solve("frozen-lake", "--json")


def test_walls_and_enclosed_cells_are_null_and_starts_are_averaged(solve, write_map):
    world = write_map("SSG#.\n")
    solution = solve(world, "--json")
    assert (solution["start_value"], solution["path_steps"]) == (-1.5, 2)
    assert solution["values"] == [[-2, -1, 0, None, None]]
    assert "No finite value at γ 1 in 1 cell" in solve(world)


def test_unreachable_goal_is_solvable_only_with_discount(solve, write_map):
    world = write_map("S#G\n")
    assert "no finite answer at γ 1" in solve(world, status=2)
    solution = solve(world, "--gamma", 0.5, "--json")
    assert (solution["start_value"], solution["path_steps"]) == (-2, None)


def test_out_of_range_gamma_is_rejected(solve):
    assert "gamma must be a number from 0 to 1" in solve("cliff", "--gamma", 2, status=2)


def test_text_output_distinguishes_value_from_return(solve):
    text = solve("forbidden", "--epsilon", 0.1)
    for part in ("best ε-greedy policy, ε 0.1", "11 steps", "−9.0006", "−14.66", "→"):
        assert part in text


def test_ascii_option_transliterates_output(solve):
    text = solve("windy", "--epsilon", 0.1, "--ascii")
    assert text.isascii()
    assert "epsilon 0.1" in text


def test_return_lowered_by_step_limit_is_explained(solve):
    assert "because of the step limit" in solve("frozen-lake", "--gamma", 1)
    assert "because of the step limit" not in solve("cliff")


def test_output_has_expected_and_best_return_within_step_limit(solve):
    solution = solve("frozen-lake", "--gamma", 1, "--json")
    assert solution["best_return"] == pytest.approx(0.74419, abs=5e-6)
    assert 0.73 < solution["expected_return"] < solution["best_return"] < solution["start_value"]
    assert "best possible    0.7442" in solve("frozen-lake", "--gamma", 1)
    assert "best possible    0.7442" in solve("frozen-lake", "--policy", "random")
    assert "best possible" not in solve("frozen-lake")
    assert "best possible" not in solve("frozen-lake", "--policy", "optimal")
    assert solve("frozen-lake", "--json")["best_return"] == solution["best_return"]
    assert "best possible" not in solve("cliff")


def test_distant_goal_is_reached_by_shortest_path(solve, write_map):
    solution = solve(write_map("S" + "." * 200 + "G\n"), "--gamma", 0.5, "--json")
    assert solution["expected_return"] == solution["best_return"] == -solution["path_steps"] == -201


def test_step_limit_below_shortest_path_is_reported(solve):
    assert "No policy can reach a goal" in solve("maze", "--max-steps", 13)
    assert "No policy" not in solve("maze", "--max-steps", 14)


def test_tiny_start_value_is_not_rounded_to_zero(solve):
    assert "1e−13" in solve("maze", "--gamma", 0.1).partition("start value")[2]


def test_fixed_policy_is_evaluated(solve, write_map):
    policy_path = write_map(">>>>>>>>>>>v\n^^^^^^^^^^^v\n^^^^^^^^^^^v\n^CCCCCCCCCCG\n")
    solution = solve("cliff", "--policy", policy_path, "--json")
    assert (solution["start_value"], solution["path_steps"], solution["policy"]) == (
        -17,
        17,
        "map.txt",
    )
    exploring = solve("cliff", "--policy", policy_path, "--epsilon", 0.1, "--json")
    assert exploring["start_value"] == pytest.approx(-22.2728, abs=5e-5)
    optimal = solve("cliff", "--policy", "optimal", "--epsilon", 0.1, "--json")
    assert optimal["expected_return"] == pytest.approx(-50.80, abs=0.005)


def test_random_policy_has_values_and_no_path(solve):
    solution = solve("cliff", "--policy", "random", "--json")
    assert solution["start_value"] == pytest.approx(-65_375.13, abs=0.005)
    assert solution["path_steps"] is None
    [row] = solve("random-walk", "--json")["values"]
    assert row[1:6] == pytest.approx([1 / 6, 2 / 6, 3 / 6, 4 / 6, 5 / 6])


def test_non_terminating_policy_error_names_cell(solve, write_map):
    policy_path = write_map(">>>>^>>>>>>v\n^^^^^^^^^^^v\n^^^^^^^^^^^v\n^CCCCCCCCCCG\n")
    assert "(0,4)" in solve("cliff", "--policy", policy_path, status=2)
