"""The Update panel: its arithmetic holds as displayed, for the transition that it names."""

import itertools
import re

import pytest
from support.app_driver import launch_app, run_async_test

from tdtui.algorithms import ALGORITHMS
from tdtui.learning.learner import Learner
from tdtui.learning.step_record import Step
from tdtui.rendering.panels.labels import build_outcome_step, format_state_label, render_events
from tdtui.rendering.panels.update import render_step
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import TextStyler, get_plain_text
from tdtui.settings import Settings
from tdtui.worlds.grid import World
from tdtui.worlds.load import load_world

RIGHT = 1
STYLER = TextStyler(DisplayOptions())
CORRIDOR = World("corridor", ("S....G",))
# Width, height and whether in phases. Their count is coprime to the tests' episode length.
LAYOUTS = (32, 4, False), (34, 4, False), (51, 10, False), (66, 13, False), (66, 13, True)
NUMERIC_EXPRESSION = re.compile(r"[-−+·()\[\]\d. ]+")


def render_text(lane, width=51, height=10, phases=None):
    return [get_plain_text(line) for line in render_step(STYLER, lane, width, height, None, phases)]


def evaluate_expression(text):
    text = text.translate(str.maketrans("−·[]", "-*()"))
    return eval(re.sub(r"(?<=\d)\(", "*(", text), {"__builtins__": {}})


def assert_equation_holds(expression, result):
    """Assert that `expression` rounds to `result`, at the precision of `result`."""
    unit = 10 ** -len(result.partition(".")[2])
    error = abs(evaluate_expression(expression) - evaluate_expression(result))
    assert error <= 0.5001 * unit, f"{expression} = {result}"


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize(
    ("world", "alpha", "gamma", "q0"),
    [("cliff", 0.5, 1, 0), ("windy", 0.1, 0.9, 0), ("frozen-lake", 0.3, 0.99, 0.5)],
)
def test_displayed_operands_give_the_displayed_result(algo, world, alpha, gamma, q0):
    settings = Settings(algo, alpha=alpha, gamma=gamma, q0=q0, max_steps=12, planning=2, seed=7)
    lane, exact_count, approximate_count = Learner(load_world(world), settings), 0, 0
    layouts = itertools.cycle(LAYOUTS)  # one for each update
    for _ in range(300):
        lane.advance(1)
        if not lane.record.updates:
            continue
        width, height, shows_phases = next(layouts)
        if shows_phases:
            for line in render_text(lane, width, height, lane.record.phases):
                parts = line.split(" = ")
                if len(parts) == 3 and NUMERIC_EXPRESSION.fullmatch(parts[1]):
                    assert_equation_holds(*parts[1:])
            continue
        lines = render_text(lane, width, height)
        assert len(lines) <= height and max(map(len, lines)) <= width, lines
        numbers, result = [line for line in lines if line][2:4]
        if match := re.match(r" *= (\S+)", result):
            assert_equation_holds(numbers.lstrip(" ="), match[1])
            exact_count += 1
        else:
            assert result.lstrip().startswith("≈")
            approximate_count += 1
    assert approximate_count <= 0.1 * exact_count and exact_count


def test_error_below_the_displayed_precision_is_zero_and_has_no_bar():
    lane = Learner(CORRIDOR, Settings("q-learning", gamma=1, q0=10))
    lane.values[1] += 1.9e-8
    lane.learn_from_step(Step(0, RIGHT, 0, 1, 0, 1))
    for phases in (None, lane.record.phases):
        text = "\n".join(render_text(lane, phases=phases))
        assert "δ = 0" in text and "e−" not in text and "●" not in text


@pytest.mark.parametrize("algo", ["n-step-sarsa", "n-step-td", "monte-carlo"])
def test_delayed_update_names_the_updated_state(algo):
    lane = Learner(load_world("cliff"), Settings(algo, max_steps=20))
    for _ in range(60):
        lane.advance(1)
        if lane.record.updates:
            heading = render_text(lane, 34, 4)[0]
            assert heading.startswith(format_state_label(lane.world, lane.record.updates[0].state))
            assert "rewards" in heading


@run_async_test
async def test_value_table_shows_whole_action_names_where_they_fit():
    pytest.importorskip("gymnasium")
    async with launch_app(world="gym:Taxi-v4", size=(120, 40)) as driver:
        await driver.press("s")
        assert re.search("old Q +south +north +east +west +pickup +dropoff", driver.text)


@run_async_test
async def test_driven_sarsa_shows_the_transition_that_it_updates():
    async with launch_app() as driver:
        await driver.press("d up right")
        assert "Update of an earlier step" in driver.text
        assert "(3,0) ↑  reward −1  next (2,0) →" in driver.text


@run_async_test
async def test_driven_race_shows_both_targets_for_the_same_transition():
    async with launch_app(algo=["sarsa", "q-learning"]) as driver:
        await driver.press("d up right down")
        for _ in range(2):  # the second time, after a replay
            for expected in (
                "Targets of an earlier step",
                "(2,0) →  reward −1  next (2,1) ↓",
                "SARSA  R + γ·Q(S′,A′)",
                "Q-learning  R + γ·max Q(S′,·)",
            ):
                assert expected in driver.text
            assert driver.text.count("= −1 + 1·0.00 = −1.00") == 2
            await driver.press("d < >")


@run_async_test
async def test_cell_panel_shows_every_action_value_in_five_lines():
    async with launch_app(q0=-3) as driver:
        await driver.press("tab")
        assert driver.text.count(" −3.00") >= 4


@pytest.mark.parametrize(("cell", "expected"), [((3, 4), " pushed"), ((0, 4), "")])
def test_push_is_reported_only_if_the_wind_moved_the_agent(cell, expected):
    world = load_world("windy")
    state = world.to_state(cell)
    step = build_outcome_step(world, state, RIGHT, world.table.get_outcome_range(state, RIGHT)[0])
    assert get_plain_text(render_events(STYLER, world, step)) == expected
