"""The header, the task line, the timeline, the footer, the settings panel and the help."""

import re

import pytest
from support.app_driver import launch_app, make_run, run_async_test

from tdtui.rendering.panels.bars import MAX_FOOTER_ENTRIES, render_header
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import TextStyler, get_plain_text
from tdtui.ui.main.task_line import list_task_wordings

ARM_FALL_BREAKPOINT = "b enter"


def read_region(driver, name):
    region = driver.app.main_screen.renderer.regions[name]
    strips = driver.strips[region.y : region.bottom]
    return "\n".join(strip.text[region.x : region.right] for strip in strips)


def list_footer_entries(driver):
    return re.split(" {2,}", driver.strips[-1].text.strip())


@pytest.mark.parametrize("size", [(80, 24), (200, 50)], ids=str)
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", {"space play", "s step", "S back", "v view", "x race", "w world", "L lesson"}),
        ("space", {"space pause", "x race", "L lesson", "q quit"}),
        ("x", {"1-2 lane", "y same steps", "l lab", "q quit"}),
        ("x x", {"1-3 lane"}),
        ("tab", {"enter why", "tab settings"}),
        ("m", {"m next phase", "s finish step"}),
        ("s tab enter", {"enter go there", "esc back"}),
        ("d", {"↑↓←→ drive", "d stop driving"}),
        ("g", {"g next curve", "esc close"}),
        ("e", {"esc done", "ctrl+s save"}),
        ("e p", {"esc done"}),
        ("l", {"esc back"}),
        ("L enter", {"esc leave"}),
        (ARM_FALL_BREAKPOINT, {"c continue", "C run back", "x race", "q quit"}),
        (f"x {ARM_FALL_BREAKPOINT}", {"c continue", "C run back"}),
        (f"tab {ARM_FALL_BREAKPOINT}", {"c continue", "C run back", "enter why"}),
    ],
)
@run_async_test
async def test_footer_follows_the_mode_within_the_entry_limit(keys, expected, size):
    async with launch_app(size=size) as driver:
        await driver.press(keys)
        entries = list_footer_entries(driver)
        assert len(entries) <= MAX_FOOTER_ENTRIES == 9
        assert {"? help", *expected} <= set(entries)
        assert ("c continue" in entries) == bool(driver.session.run.breakpoints)


@pytest.mark.parametrize("width", [60, 80, 200])
def test_header_counters_precede_any_similar_text_in_the_title(width):
    styler, title = TextStyler(DisplayOptions()), "Step 5, episode 2"
    counters = {"episode": 301, "step": 8188}
    line = render_header(styler, width, ["SARSA"], title, "", "paused", counters, ["episode=9"])
    text = get_plain_text(line)
    assert len(text) == width
    assert re.findall(r"(?i)(?:episode|step) +([\d,]+)", text) == ["301", "8,188"]


@run_async_test
async def test_header_shows_the_speed_only_while_playing_or_just_changed():
    async with launch_app(speed=2) as driver:
        for keys, shows_speed in [("", False), ("+", True), ("s", False), ("space", True)]:
            await driver.press(keys)
            assert ("/s" in read_region(driver, "status")) == shows_speed


@pytest.mark.parametrize(("size", "is_named"), [((80, 24), True), ((120, 40), False)])
@run_async_test
async def test_header_names_a_view_only_without_the_tabs(size, is_named):
    async with launch_app(size=size) as driver:
        await driver.press("I")
        assert ("visits" in read_region(driver, "status")) == is_named


def test_task_states_the_rewards_of_the_world():
    assert list_task_wordings(make_run("cliff").lanes[0])[0] == (
        "Reach the goal. Each step has reward −1; "
        "the cliff has −100 and returns the agent to the start."
    )


@run_async_test
async def test_timeline_marks_hits_and_edits_and_drops_the_hits_of_a_discarded_history():
    async with launch_app() as driver:
        await driver.press(f"{ARM_FALL_BREAKPOINT} c s s down right s s s")
        assert "◆ fall" in read_region(driver, "status")
        assert re.search("◆.*┃.*●", read_region(driver, "timeline"))
        await driver.press("< right")
        await driver.jump("500")
        assert "◆" not in read_region(driver, "timeline")


@run_async_test
async def test_settings_panel_shows_four_settings_and_three_sliders_at_80x24():
    async with launch_app(epsilon=0.05) as driver:
        heading, *rows = read_region(driver, "settings").splitlines()
        assert re.search(r"↓ \d+ more", heading)
        names = ["algorithm", "α step size", "γ discount", "ε exploration"]
        assert [row[:13].strip() for row in rows] == names
        assert all("●" in row for row in rows[1:])
        assert rows[-1].endswith(" 0.05")  # a track that touched it would read as a minus sign


@run_async_test
async def test_help_opens_on_ten_keys():
    async with launch_app() as driver:
        await driver.press("?")
        keys = [strip.text[2:8].strip() for strip in driver.strips[2:12]]
        assert keys == ["space", "s S", "m", "+ -", "↑↓←→", "tab", "v", "x", "b d", "w L M"]
        assert "Playback" not in driver.text
