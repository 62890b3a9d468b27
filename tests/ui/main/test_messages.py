"""The message line says only what is true, on one line of 80 columns."""

import itertools
import re

import pytest
from support.app_driver import FakeClock, launch_app, make_run, run_async_test

from tdtui.rendering.board.legend import describe_path
from tdtui.solver.path import find_greedy_path
from tdtui.timeline.edits import Change, Drive, Freeze, SetValue
from tdtui.ui.main import messages, result_messages
from tdtui.ui.session import Session
from tdtui.worlds.grid import Wind, World

MAX_MESSAGE_WIDTH = 78


def describe_last_step(run):
    lane = run.lanes[0]
    wordings = messages.describe_last_step(lane, lane.record)
    return next(wording for wording in wordings if len(wording) <= MAX_MESSAGE_WIDTH)


def drive(run, moves):
    for move in moves.split():
        run.apply(Drive(run.world.actions.index(move)))


async def record_messages(driver):
    """Play until auto speed pauses, and return the message of each quarter of a second."""
    await driver.press("space")
    texts = []
    while driver.session.playback.is_playing:
        driver.advance_frames(0.25, fps=4)
        (line,) = driver.app.main_screen.panes.lines_by_pane["narrator"]
        texts.append(line[1].text)
    return texts


@pytest.mark.parametrize("world", ["cliff", "windy"])
@run_async_test
async def test_opening_messages_stay_three_seconds_and_quote_no_statistic(world):
    async with launch_app(world=world) as driver:
        texts = await record_messages(driver)
    durations = [len(list(group)) / 4 for _, group in itertools.groupby(texts)]
    assert min(durations[:-1]) >= 3
    assert set(re.findall(r"\d+", " ".join(texts))) <= {"1", "100"}  # the world's rewards


@pytest.mark.parametrize(
    ("keys", "expected_offer", "expected_labels"),
    [("", "x races Q-learning.", "SARSA Q-learning"), ("down down down", "another ε", "ε .* ε")],
)
@run_async_test
async def test_final_message_offers_the_race_that_x_starts(keys, expected_offer, expected_labels):
    async with launch_app() as driver:
        await driver.press(keys)
        assert expected_offer in (await record_messages(driver))[-1]
        await driver.press("x")
        assert re.search(expected_labels, " ".join(driver.session.labels))


@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        ("right", "The agent was driven right and the wind pushed it:"),
        ("right right", "The agent was driven right:"),
        ("right up", "The agent was driven up and bumped:"),
        ("right down", "The agent was driven down and the wind pushed it back"),
    ],
)
def test_caption_reports_a_push_only_if_the_wind_changed_the_outcome(moves, expected):
    world = World("breeze", ("....", "S..G"), winds=(Wind("up", "column", (1,) * 4),))
    run = make_run(world, algo="q-learning")
    drive(run, moves)
    assert messages.describe_last_step(run.lanes[0], run.lanes[0].record)[0].startswith(expected)


def test_caption_attributes_a_delayed_update_to_the_earlier_step():
    run = make_run()
    drive(run, "up right")
    assert re.search("previous step.*↑ at \\(3,0\\) drops", describe_last_step(run))

    run = make_run(algo="n-step-sarsa", n=3)
    run.forward(2)
    run.forward(1)
    assert "an earlier step's return" in describe_last_step(run)


def test_caption_counts_the_updates_at_the_end_of_a_monte_carlo_episode():
    run = make_run("random-walk", algo="monte-carlo")
    drive(run, "right right right")
    assert "3 waiting steps are updated" in describe_last_step(run)


def test_caption_blames_exploration_only_if_the_target_uses_the_next_action():
    run = make_run(algo="q-lambda", epsilon=0.5)
    for _ in range(300):
        run.forward(1)
        assert "will explore" not in describe_last_step(run)


def test_caption_and_legend_agree_that_a_learned_path_loops():
    run = make_run()
    run.forward(10**6, 500)
    while (path := find_greedy_path(run.world.table, run.lanes[0].values)).outcome != "loops":
        run.forward(1)
    assert describe_path(run.world, path).startswith("greedy path loops")
    assert (
        "greedy path loops for now" in result_messages.explain_missing_path(run.lanes[0], path)[0]
    )


@pytest.mark.parametrize(
    "edit", [Change("epsilon", 0.2), Drive(0), SetValue(0, 0, 1.0, 0), Freeze(True)]
)
def test_discard_notice_survives_the_next_command_and_message(edit):
    session = Session(make_run(), clock=FakeClock())
    session.run.forward(6001)
    for _ in session.run.seek(1):
        pass
    session.apply_edit(edit)
    session.status.clear_message()
    session.status.show_message("Other.")
    assert (
        session.status.message.text
        == "Discarded 6,000 later steps. u brings back the old run. Other."
    )
    session.undo_history.undo()
    assert session.status.message.text.startswith("Brought back")


@pytest.mark.parametrize("keys", ["down right right", "d up up", "f", "e up # up #"])
@run_async_test
async def test_discard_notice_outlasts_repeated_keys_and_then_expires(keys):
    async with launch_app() as driver:
        await driver.press(f"n n home {keys}")
        assert driver.status_text.startswith("Discarded")
        driver.session.clock.now += 5
        await driver.press("v")
        assert "Discarded" not in driver.status_text


def test_caption_explains_a_cell_that_shows_another_action():
    run = make_run()
    for _ in range(3):
        run.forward(1)
    assert describe_last_step(run).endswith("drops. The cell shows its best action, still 0.")


@run_async_test
async def test_first_fall_message_names_its_step():
    async with launch_app() as driver:
        assert "first fall, at step 1," in " ".join(await record_messages(driver))


def test_n_step_return_bootstraps_from_a_subscripted_pair():
    run = make_run(algo="n-step-sarsa", n=4)
    for _ in range(4):
        run.forward(1)
    assert run.lanes[0].record.updates[0].terms[-1].symbol == "Q(S₄,A₄)"


@run_async_test
async def test_header_and_caption_agree_during_the_path_animation():
    async with launch_app() as driver:
        await driver.press("space")
        while "Learning is paused" not in driver.status_text:
            assert driver.session.playback.is_playing
            driver.advance_frames(0.25, fps=4)
        assert "learning paused" in driver.strips[0].text
