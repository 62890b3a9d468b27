"""The planning screen, and the arithmetic of its backup panel."""

import re
from contextlib import asynccontextmanager
from fractions import Fraction

import pytest
from support.app_driver import FakeClock, launch_app, run_async_test

import tdtui
from tdtui.planning.backup import describe_backup
from tdtui.planning.settings import PlanSettings
from tdtui.rendering.panels.backup import BackupPanel
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import TextStyler, get_plain_text
from tdtui.settings import make_default_settings
from tdtui.ui.plan.messages import describe_progress
from tdtui.ui.plan.session import PlanSession
from tdtui.ui.speeds import AUTO

TERM = re.compile(r"([\d./]+)(?: × )?\( *(\S+?) ?\+ *(?:([\d.]+) ?× *)?(\S+)\)")
TOTAL = re.compile(r"\) ([=≈]) *(\S+)")


@asynccontextmanager
async def open_plan(**options):
    async with launch_app(**options) as driver:
        await driver.press("M")
        driver.plan = driver.app.screen.plan
        yield driver


def make_plan(name, method="value-iteration", speed=AUTO, **values):
    world = tdtui.load_world(name)
    variant = make_default_settings(world).replace_values(values)
    return PlanSession(world, PlanSettings.from_variant(variant, method), speed, FakeClock())


def finish_seek(plan):
    while plan.is_seeking:
        plan.advance_frame()


def parse_number(text):
    return Fraction(text.replace("−", "-"))


@run_async_test
async def test_keys_step_by_state_and_by_sweep_and_leave_the_run_intact():
    async with launch_app(world="four-by-three") as driver:
        await driver.press("s s M")
        assert driver.read_counter("sweep") == 0 and "Next backup of (0,0)" in driver.text
        await driver.press("n s s s")
        assert (driver.read_counter("sweep"), driver.read_counter("state")) == (2, 3)
        assert "Backup of (0,2)" in driver.text and "V ← max Q = 0.752" in driver.text
        assert len(TERM.findall(driver.text)) == 12
        await driver.press("S")
        assert "Backup of (0,1)" in driver.text
        await driver.press("n n N")
        assert (driver.read_counter("sweep"), driver.read_counter("state")) == (2, 11)
        await driver.press("escape")
        assert driver.read_counter("step") == 2
        await driver.press("M")
        assert driver.read_counter("sweep") == 2


@run_async_test
async def test_changed_settings_give_the_numbers_of_solve():
    async with open_plan(world="four-by-three") as driver:
        await driver.press("n n n down right down left down right down left")
        finish_seek(driver.plan)
        options = {"gamma": 0.99, "slip": 0.3, "step_reward": -0.06, "in_place": True}
        expected = tdtui.solve("four-by-three", sweeps=3, **options)
        assert (driver.plan.planner.values == expected.V).all()
        assert driver.read_counter("sweep") == 3


@run_async_test
async def test_click_shows_a_backup_and_lights_its_successors():
    async with open_plan(world="cliff", size=(120, 40)) as driver:
        await driver.press("n")
        x, y = driver.find("start")
        await driver.click(x, y - 5)
        assert "Backup of (2,0)" in driver.text
        pink = driver.session.display.palette.next_state
        board_rows = driver.strips[: driver.find("successor")[1]]
        lit = [part for row in board_rows for part in row if part.style.bgcolor.name == pink]
        assert [part.text.strip() for part in lit] == ["0"] * 4  # as read before this sweep
        await driver.press("down right")
        assert "No agent acts from (3,1)" in driver.text


@run_async_test
async def test_kings_moves_with_slip_fit_a_small_terminal():
    async with open_plan(world="windy-king", slip=0.2) as driver:
        await driver.press("n n")
        assert len(re.findall(r"[↑→↓←↗↘↙↖] −2\.000", driver.text)) >= 8
        labels = set()
        for _ in range(8):
            await driver.press("o")
            assert len(TERM.findall(driver.text)) >= 2
            labels.add(re.search(r"(\S)  \(\d,\d\)", driver.text)[1])
        assert len(labels) == 8


@run_async_test
async def test_policy_iteration_names_its_stages_and_its_end():
    async with open_plan(world="student") as driver:
        await driver.press("a")
        for expected in ("evaluation 1", "improvement 1", "evaluation 2"):
            await driver.press("m")
            await driver.wait_until(lambda: not driver.plan.is_seeking)
            assert expected in driver.strips[0].text
        await driver.press(">")
        await driver.wait_until(lambda: "the policy is stable. Start value 6." in driver.text)


def test_playback_stops_at_convergence_and_a_change_converges_again():
    plan = make_plan("cliff")
    plan.play()
    for _ in range(2_000):
        plan._clock.now += 0.05
        plan.advance_frame()
    assert (plan.is_playing, plan.planner.sweep_count) == (False, 15)
    plan.change_setting("slip", 0.1)
    finish_seek(plan)
    assert plan.planner.is_finished and plan.planner.sweep_count > 15


@pytest.mark.parametrize("size", [(42, 15), (54, 16), (52, 6)])
@pytest.mark.parametrize("name", ["four-by-three", "frozen-lake", "noisy", "student"])
def test_backup_rows_add_up_as_displayed(name, size):
    plan, exact_count, rounded_count = make_plan(name), 0, 0
    plan.seek_sweep(7)
    finish_seek(plan)
    planner, styler = plan.planner, TextStyler(DisplayOptions())
    for state in planner.problem.states.tolist():
        panel = BackupPanel(styler, plan.world, describe_backup(planner, state), size, 10)
        total = 0
        assert len(panel.lines) <= size[1]
        for text in map(get_plain_text, panel.lines):
            if term := TERM.search(text):
                p, reward, gamma, value = (parse_number(part or "1") for part in term.groups())
                total += p * (reward + gamma * value)
            if result := TOTAL.search(text):
                unit = 10.0 ** -len(result[2].partition(".")[2])
                is_exact = result[1] == "="
                assert abs(total - parse_number(result[2])) <= unit * (0.501 if is_exact else 1)
                total, exact_count, rounded_count = 0, exact_count + is_exact, rounded_count + 1
    assert exact_count >= 0.8 * rounded_count > 0


def test_first_message_says_that_value_iteration_ignores_the_default_policy():
    assert "optimal values" in describe_progress(make_plan("corners"))[0][-1]
    assert "optimal" not in describe_progress(make_plan("corners", "policy-evaluation"))[0][0]
    assert "optimal" not in describe_progress(make_plan("cliff"))[0][0]


def test_message_explains_the_backup_of_an_unreachable_state():
    plan = make_plan("gym:Taxi-v4")
    for is_unreachable in (True, False):  # the passenger of state 0 is at the destination
        plan.step_backups(1)
        finish_seek(plan)
        assert describe_progress(plan)[0][0].startswith("No episode") == is_unreachable
