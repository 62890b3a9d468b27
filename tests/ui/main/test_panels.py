"""The contents and click targets of the main screen's panels."""

import itertools
import re

import pytest
from support.app_driver import launch_app, run_async_test

from tdtui.rendering.styles import DisplayOptions
from tdtui.worlds.load import BUILTIN_WORLDS


def get_panel_text(driver, name):
    region = driver.app.main_screen.renderer.regions[name]
    rows = driver.strips[region.y : region.bottom]
    return "\n".join(strip.text[region.x : region.right] for strip in rows)


@pytest.mark.parametrize("world", BUILTIN_WORLDS)
@run_async_test
async def test_builtin_world_and_panels_fit_without_truncation(world):
    async with launch_app(world=world) as driver:
        await driver.jump("e 12")
        await driver.press("s s")
        for size in (80, 24), (120, 40):
            await driver.pilot.resize_terminal(*size)
            await driver.wait_for_solver()
            assert not driver.app.main_screen.renderer.lanes.boards[0].is_scrollable
            kind = driver.session.lane.algorithm.value_kind
            for expected in ("Update", f" ← {kind}", " + α[", "α step size"):
                assert expected in driver.text
            assert "…" not in driver.text


@run_async_test
async def test_tabs_select_the_view_by_key_and_by_click():
    async with launch_app(algo="sarsa-lambda", size=(120, 30)) as driver:

        def list_highlighted_tabs():
            return [s.text[3:].strip() for s in driver.strips[1] if s.style.bgcolor != background]

        background = next(iter(driver.strips[1])).style.bgcolor
        assert "Reach the goal." in driver.strips[1].text
        assert list_highlighted_tabs() == []
        await driver.press("T")
        assert list_highlighted_tabs() == ["true values"]
        await driver.click(*driver.find("visits"))
        assert list_highlighted_tabs() == ["visits"]


@run_async_test
async def test_formula_terms_have_the_colours_of_their_source_values():
    async with launch_app(algo="q-learning", size=(120, 40)) as driver:
        await driver.jump("e 6")
        await driver.press("d")
        before = driver.session.lane.values.copy()
        await driver.press("up")
        old, best = (f"{x:.2f}".replace("-", "−") for x in (before[36, 0], before[24].max()))
        assert all(
            f"{q:.2f}"[1:] in get_panel_text(driver, "step") for q in (*before[36], *before[24])
        )
        segments = [s for line in driver.app.main_screen.panes.lines_by_pane["step"] for s in line]

        def get_foreground(text):
            return next(s.style.color for s in segments if s.text == text)

        def list_foregrounds(text):
            return [s.style.color for s in segments if s.text.strip() == text]

        current_colour, next_colour = get_foreground("Q(S,A)"), get_foreground("max Q(S′,·)")
        new = f"{driver.session.lane.values[36, 0]:.2f}".replace("-", "−")
        assert current_colour != next_colour
        assert list_foregrounds(old) == [current_colour] * 3  # twice in the sum, once in the table
        assert list_foregrounds(new) == [current_colour]
        assert list_foregrounds(best) == [next_colour] * 2


@run_async_test
async def test_settings_clicks_set_a_slider_and_show_uncommon_settings():
    async with launch_app(size=(120, 40)) as driver:
        x, y = driver.find("ε exploration")
        row = driver.strips[y].text
        await driver.click(re.compile(r"─ ").search(row, x).start(), y)
        assert driver.session.lane.settings.epsilon == 1
        assert "step limit" not in driver.text
        await driver.click(*driver.find(" more "))
        assert "step limit" in driver.text


@run_async_test
async def test_errors_view_describes_a_suboptimal_action():
    async with launch_app(algo="q-learning", size=(120, 40)) as driver:
        await driver.press("d up d E")  # up now looks worse than the untried moves
        await driver.wait_for_solver()
        text = " ".join(get_panel_text(driver, "step").replace("│", " ").split())
        assert "From (3,0) it expects 0.00 by going right, which it has never tried." in text
        assert "Wrong: going up is truly 100.00 better." in text
        assert "↑ −0.50 −13.00 +12.50" in text
        assert "→ 0.00 −113.00 +113.00" in text


@run_async_test
async def test_race_has_one_chart_that_names_each_lane_with_its_recent_mean():
    async with launch_app(algo=["sarsa", "q-learning"]) as driver:
        await driver.jump("e 501")
        for size in (80, 24), (120, 40), (200, 50):
            await driver.pilot.resize_terminal(*size)
            await driver.wait_for_solver()
            chart = get_panel_text(driver, "curves")
            assert re.search("[⠁-⣿]", chart) and "longer path" not in chart
            for label, lane in zip(driver.session.labels, driver.session.run.lanes, strict=True):
                totals = lane.get_totals("return")
                assert f"{label} −{(totals[400] - totals[500]) / 100:.1f}" in chart


@run_async_test
async def test_errors_view_adds_the_value_error_curve():
    async with launch_app(size=(120, 40)) as driver:
        await driver.jump("e 30")
        await driver.press("E")
        await driver.wait_for_solver()
        assert re.search("(?s)[Rr]eturn.*RMS value error", get_panel_text(driver, "curves"))


@run_async_test
async def test_primary_curve_is_length_for_the_maze_and_error_for_prediction():
    async with launch_app(world="maze") as driver:
        assert get_panel_text(driver, "curves").startswith("Mean steps")
    async with launch_app(
        world="random-walk", algo=["td", "monte-carlo"], size=(120, 40)
    ) as driver:
        await driver.jump("e 20")
        await driver.press("y")
        await driver.jump("e 101")  # between two samples
        await driver.wait_for_solver()
        assert "random policy" in driver.text
        assert "TD(0)'s steps" in driver.text
        assert "╌╌ true" in get_panel_text(driver, "estimates")
        values = driver.session.run.lanes[0].values[1:6, 0]
        error = (sum((v - i / 6) ** 2 for i, v in enumerate(values, 1)) / 5) ** 0.5
        numbers = [float(text) for text in re.findall(r"0\.\d+", get_panel_text(driver, "curves"))]
        assert any(
            number == pytest.approx(error, abs=0.0006 if error < 0.0995 else 0.006)
            for number in numbers
        )


@pytest.mark.parametrize(
    "display",
    [
        DisplayOptions(is_dark=False),
        DisplayOptions(colour_count=256),
        DisplayOptions(colour_count=16),
        DisplayOptions(colour_count=0),
    ],
    ids=str,
)
@run_async_test
async def test_text_colour_differs_from_its_background(display):
    async with launch_app(
        display=display, algo=["sarsa", "expected-sarsa"], size=(120, 40)
    ) as driver:
        await driver.jump("e 12")
        await driver.press("s s")
        for name in driver.app.main_screen.renderer.regions:
            for text, style, _ in itertools.chain(
                *driver.app.main_screen.panes.lines_by_pane[name]
            ):
                assert not text.strip() or style.reverse or style.color != style.bgcolor, text


class FakePage:
    beside, term, highlighted_states = "step", "reward", (0,)
    hides_panel, inspected_state = False, None

    def measure_height(self, width, has_spacing):
        return 2 + -(-200 // width)

    def draw(self, styler, width, height):
        return styler.draw_panel([styler("Title")], [[styler(" Read me")]], width, height)

    def click(self, x, y):
        self.clicked = x, y


@run_async_test
async def test_side_page_replaces_panels_highlights_a_term_and_receives_clicks():
    async with launch_app() as driver:
        page = driver.app.main_screen.page = FakePage()
        await driver.press("s")
        assert "Settings" not in driver.text
        assert "cliff −100" in driver.text
        segments = itertools.chain(*driver.app.main_screen.panes.lines_by_pane["step"])
        term = next(s for s in segments if s.text == "R")
        assert term.style.bgcolor.name == driver.session.display.palette.negative
        await driver.click(*driver.find("Read me"))
        assert page.clicked == (1, 1)


@pytest.mark.parametrize("name", ["curves", "timeline"])
@run_async_test
async def test_click_in_the_middle_of_a_curve_or_the_timeline_seeks_into_the_past(name):
    async with launch_app(size=(120, 40)) as driver:
        await driver.jump("e 100")
        last_tick = driver.read_counter("step")
        x, y = driver.app.main_screen.renderer.regions[name].center
        await driver.click(int(x), int(y))
        assert 0 < driver.read_counter("step") < last_tick


@run_async_test
async def test_true_values_of_the_random_policy_have_no_greedy_path():
    async with launch_app(world="corners") as driver:
        await driver.press("T")
        await driver.wait_for_solver()
        assert "−14" in driver.text and "greedy path" not in driver.text


@pytest.mark.parametrize(("is_ascii", "expected"), [(False, "−0.04"), (True, "-0.04")])
@run_async_test
async def test_step_reward_has_a_minus_sign(is_ascii, expected):
    display = DisplayOptions(is_ascii=is_ascii)
    async with launch_app(world="four-by-three", display=display) as driver:
        await driver.press("$")
        assert re.search(f"step reward.* {expected}", get_panel_text(driver, "settings"))
