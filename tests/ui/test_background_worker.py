from threading import Event

from support.app_driver import launch_app, run_async_test

from tdtui.ui.background_worker import BackgroundWorker


@run_async_test
async def test_replaced_job_is_cancelled_and_delivers_no_result():
    started, saw_cancellation, results = Event(), Event(), []

    def wait_for_cancellation(cancelled):
        started.set()
        if cancelled.wait(30):
            saw_cancellation.set()
        yield "stale"

    async with launch_app() as driver:
        worker = BackgroundWorker(
            driver.app.main_screen, results.append, lambda: results.append("done")
        )
        worker.start(wait_for_cancellation)
        while not started.is_set():
            await driver.pilot.pause(0.01)
        worker.start(lambda cancelled: [1, 2])
        while worker.is_busy:
            await driver.pilot.pause(0.01)
        assert saw_cancellation.wait(5)
        await driver.pilot.pause()
        assert results == [1, 2, "done"]
