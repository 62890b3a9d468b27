"""A screenshot does not name the directory of the user's files."""

from pathlib import Path

from support.app_driver import launch_app, make_run, run_async_test

from tdtui.ui.file_loading import describe_loaded_world


@run_async_test
async def test_screenshot_omits_only_messages_with_absolute_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    directory = tmp_path / "zqmarker"
    directory.mkdir()
    (directory / "pond.txt").write_text("S.G")
    async with launch_app(make_run(str(directory / "pond.txt")), size=(240, 30)) as driver:
        for message in (
            describe_loaded_world(driver.session.run.world),
            f"Saved {directory}/a.tdrun.",
        ):
            driver.session.status.show_message(message)
            driver.app.main_screen.redraw()
            await driver.wait_until_idle()
            await driver.press("P")
    assert "Read&#160;pond.txt" in Path("pond-step-0.svg").read_text()
    assert "zqmarker" not in Path("pond-step-0-2.svg").read_text()
