"""Lessons in the app, driven by key presses."""

import pytest
from support.app_driver import launch_app, run_async_test
from support.lessons import CLIFF_START, LESSON_HEADER

from tdtui.lessons.catalogue import BUILTIN_LESSONS
from tdtui.lessons.parser import load_lesson, parse_lesson
from tdtui.ui.lessons.picker import begin_lesson


async def open_lesson(driver, name):
    await driver.press("L" + " down" * BUILTIN_LESSONS.index(name) + " enter")
    return await attach_to_lesson(driver)


async def attach_to_lesson(driver):
    """Wait for the lesson's page, point `driver` at the lesson's session, and return that."""
    await driver.wait_until_idle()
    driver.session = driver.app.main_screen.session
    await driver.wait_until_idle()
    return driver.session


async def open_page(driver, index):
    driver.app.main_screen.run_and_redraw(lambda: driver.session.open_page(index))
    await driver.wait_until_idle()


def page_contains(driver, text):
    """Return whether the page panel contains `text`, ignoring markup and whitespace."""
    box = driver.app.main_screen.renderer.regions["page"]
    rows = [strip.crop(box.x, box.right).text for strip in driver.strips[box.y : box.bottom]]
    return "".join(text.replace("*", "").replace("`", "").split()) in "".join("".join(rows).split())


async def enter_response(driver, page, response):
    """Press the keys that enter `response`: a choice index, a cell or a number."""
    if page.choices:
        await driver.press("down " * (response + 1))
    elif isinstance(response, tuple):
        await driver.press("up")
        (row, column), (to_row, to_column) = driver.session.selection.cursor, response
        keys = ["down"] * (to_row - row) + ["up"] * (row - to_row)
        keys += ["right"] * (to_column - column) + ["left"] * (column - to_column)
        await driver.press(" ".join(keys))
    else:
        await driver.press(" ".join(f"{response:.3g}"))


@pytest.mark.usefixtures("auto_compilation")
@pytest.mark.parametrize("name", BUILTIN_LESSONS)
@run_async_test
async def test_lesson_fits_80x24_and_grades_correct_and_incorrect_answers(name):
    async with launch_app() as driver:
        outer = driver.session
        session = await open_lesson(driver, name)
        for index in range(len(session.lesson.pages)):
            page = session.evaluated_page
            assert session.page_index == index
            renderer = driver.app.main_screen.renderer
            grid_region = renderer.regions["lane0"]
            assert not any(board.is_scrollable for board in renderer.lanes.boards)
            assert all(
                page_contains(driver, text) for text in (page.text, page.prompt, *page.choices)
            )
            if page.answer is not None:
                wrong = max(
                    (entry for entry in page.feedback_by_response if entry[0] != page.answer),
                    key=lambda entry: len(entry[1]),
                )
                for response, feedback in (wrong, (page.answer, "✓ Right")):
                    if session.page_stage == "explaining":
                        await driver.press("backspace")
                    await enter_response(driver, page, response)
                    await driver.press("enter")
                    await driver.press("enter" if session.page_stage == "running" else "")
                    answers = map(page.format_response, (response, page.answer))
                    for text in (page.prompt, *answers, feedback, page.closing_text):
                        assert page_contains(driver, text)
            while session.has_next_stage:
                await driver.press("enter")
            assert session.run.tick == page.final_run.tick and page_contains(
                driver, page.closing_text
            )
            assert renderer.regions["lane0"] == grid_region
            if page.page.panel not in ("", "values"):
                assert {"step", "curves"} & renderer.regions.keys()
            await driver.press("enter")
        assert driver.app.main_screen.session is outer
        assert f"{session.lesson.title} ✓" in driver.text


@run_async_test
async def test_until_question_completes_when_its_condition_holds():
    async with launch_app() as driver:
        session = await open_lesson(driver, "safe-or-short")
        while session.page_index < 3:
            await driver.press("enter")
        await driver.press("d up")
        assert page_contains(driver, "Press d to drive")
        await driver.press("right")
        assert page_contains(driver, "SARSA cannot update it yet")


@run_async_test
async def test_equation_has_blanks_until_the_question_is_answered():
    async with launch_app() as driver:
        await open_lesson(driver, "first-steps")
        await open_page(driver, 3)
        assert page_contains(driver, "target = 0 + 0.9 × ___ = ___")
        assert "2.25" not in driver.text
        await driver.press("4")
        assert page_contains(driver, "(target − 0) = 4")
        await driver.press("enter enter")
        for text in ("target = 0 + 0.9 × 5 = 4.5", "You said: 4.", "Answer: 2.25."):
            assert page_contains(driver, text)


@run_async_test
async def test_safe_or_short_shows_both_targets_of_one_transition():
    async def read_text_at_each_size():
        texts = []
        for size in (80, 24), (120, 40):
            await driver.pilot.resize_terminal(*size)
            texts.append(driver.text)
        return texts

    async with launch_app() as driver:
        await open_lesson(driver, "safe-or-short")
        await open_page(driver, 4)
        assert not any("−114.93" in text for text in await read_text_at_each_size())
        await driver.press("enter enter")
        for text in await read_text_at_each_size():
            assert all(part in text for part in ("(2,0) →", "= −114.93", "= −12.00"))


@run_async_test
async def test_chart_hides_true_values_until_the_question_is_answered():
    async with launch_app(size=(120, 40)) as driver:
        await open_lesson(driver, "prediction")
        await driver.wait_for_solver()
        _, heading_row = driver.find("State values")
        assert "true" not in driver.strips[heading_row].text
        await driver.press("enter")
        await driver.wait_until(lambda: "true" in driver.strips[heading_row].text)


@pytest.mark.parametrize(
    "keys", ['view = "errors"', 'show = "step"', 'show = "cell"\npoint = ["start"]', ""]
)
@pytest.mark.parametrize("size", [(60, 20), (200, 50)])
@run_async_test
async def test_short_page_is_displayed_at_any_size(size, keys):
    lesson = parse_lesson(f'{LESSON_HEADER}{CLIFF_START}{keys}\ntext = "One line."', "t.toml")
    async with launch_app(size=size) as driver:
        begin_lesson(driver.app.main_screen, lesson)
        await attach_to_lesson(driver)
        assert page_contains(driver, "One line.")
        assert "show" in keys or driver.app.main_screen.renderer.regions["page"].height <= 3


@run_async_test
async def test_script_plays_before_the_explanation():
    async with launch_app() as driver:
        session = await open_lesson(driver, "safe-or-short")
        await driver.press("enter enter")
        driver.advance_frames(0.5)
        assert 0 < driver.read_counter("step") < session.evaluated_page.final_run.tick
        while session.playback.is_playing:
            driver.advance_frames(0.5, fps=4)
        await driver.wait_until_idle()
        assert driver.read_counter("episode") == 500 and page_contains(driver, "the long way round")


@run_async_test
async def test_page_state_is_restored_and_progress_persists_across_launches():
    async with launch_app() as driver:
        await driver.press("s s s")
        outer = driver.session
        await open_lesson(driver, "wind")
        await driver.press("n x")
        assert "A crosswind" not in driver.text and "back to the lesson" in driver.text
        await driver.press("L")
        assert page_contains(driver, "Where will it land?") and driver.read_counter("step") == 3
        await driver.press("enter enter enter escape")
        assert driver.app.main_screen.session is outer
        assert "Cliff Walking" in driver.text and driver.read_counter("step") == 3
    async with launch_app() as driver:
        await open_lesson(driver, "wind")
        assert "Stuck in a corner" in driver.text


@run_async_test
async def test_quit_confirms_unsaved_work_of_the_outer_session():
    async with launch_app() as driver:
        await driver.press("d up d")
        await open_lesson(driver, "wind")
        await driver.press("q")
        assert "lose what you drove" in driver.text


@run_async_test
async def test_enter_scrolls_an_overflowing_page():
    page_text = " ".join(f"word{i}" for i in range(400))
    header = 'format = "tdtui lesson"\nversion = 1\ntitle = "[b]T"\n[[page]]\ntitle = "P"\n'
    lesson = parse_lesson(f'{header}start = {{ world = "cliff" }}\ntext = "{page_text}"', "t.toml")
    async with launch_app() as driver:
        begin_lesson(driver.app.main_screen, lesson)
        await attach_to_lesson(driver)
        displayed_text = driver.text
        while "enter more" in driver.text:
            await driver.press("enter")
            displayed_text += driver.text
        assert set(page_text.split()) <= set(displayed_text.split())


@run_async_test
async def test_fraction_is_accepted_and_enter_does_not_cancel_page_preparation():
    async with launch_app() as driver:
        session = await open_lesson(driver, "prediction")
        await driver.press("1 slash 2 enter")
        assert page_contains(driver, "Right: 0.5")
        session.open_page(4)
        assert session.is_preparing
        driver.app.main_screen.handle_key_press("enter")
        await driver.wait_until_idle()
        assert session.page_index == 4 and session.page_stage == "asking"


@run_async_test
async def test_lesson_can_be_closed_before_its_first_render():
    async with launch_app() as driver:
        outer_screen = driver.app.main_screen
        begin_lesson(outer_screen, load_lesson("wind"))
        driver.app.screen.handle_key_press("escape")
        await driver.wait_until_idle()
        assert driver.app.screen is driver.app.main_screen is outer_screen
