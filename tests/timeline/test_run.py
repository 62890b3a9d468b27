import pytest
from support.lockstep import Lockstep, capture_state, make_run

from tdtui.errors import InputError
from tdtui.learning.learner import UNLIMITED_STEPS, Learner
from tdtui.settings import MAX_EPISODES, make_default_settings
from tdtui.timeline import checkpoints, race
from tdtui.timeline.breakpoints import Breakpoint
from tdtui.timeline.edits import Change, Drive, EditWorld, Freeze, SetValue
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import Run, StopEvent
from tdtui.timeline.search import find_recent_updates, rewind_to_breakpoint
from tdtui.worlds.editing import make_blank_world

UP, RIGHT = 0, 1


def test_driven_fall_updates_value():
    run = make_run("q-learning")
    run.apply(Drive(RIGHT))
    assert (run.tick, run.lanes[0].values[36, RIGHT], run.has_manual_edits) == (1, -50, True)
    finish(run.seek(0))
    assert run.apply(Freeze(True)) == 1
    assert not run.has_manual_edits


@pytest.mark.parametrize(
    "edit",
    [
        Change("alpha", 7),
        Change("alpha", 0.1, lane=1),
        Drive(4),
        SetValue(37, UP, 1.0),
        SetValue(36, UP, float("nan")),
        EditWorld(make_blank_world(), lane=0),
    ],
)
def test_rejected_edit_keeps_future_ticks(edit):
    run = make_run("sarsa")
    run.forward(50)
    finish(run.seek(10))
    with pytest.raises(InputError):
        run.apply(edit)
    assert (run.frontier_tick, run.edits) == (50, [])


def test_no_op_change_keeps_future_ticks():
    run = make_run("sarsa")
    run.forward(50)
    finish(run.seek(10))
    assert (run.apply(Change("alpha", 0.5)), run.frontier_tick) == (0, 50)


def test_race_stops_on_divergence_and_resumes_after_change():
    run = make_run("sarsa", "sarsa-lambda", trace="accumulating", lam=1, alpha=1)
    reference = Lockstep(run.world, run.initial_variants)
    while not reference.lanes[1].has_diverged:
        reference.step()
    assert run.forward(10**6) == run.forward(1) == StopEvent("diverged", 1)
    assert (run.tick, capture_state(run.lanes)) == (reference.tick, capture_state(reference.lanes))
    run.apply(Drive(UP))
    assert run.edits == []
    run.apply(Change("algo", "sarsa"))
    run.forward(1)
    finish(run.seek(0))
    finish(run.seek(reference.tick + 1))
    assert run.tick == reference.tick + 1


def test_run_stops_at_episode_limit(monkeypatch):
    monkeypatch.setattr(race, "MAX_EPISODES", 7)
    run = make_run("sarsa", "q-learning", max_steps=5)
    assert (run.forward(100, 7), run.forward(1), run.tick) == (
        StopEvent("limit"),
        StopEvent("limit"),
        35,
    )


class FiniteLearner(Learner):
    """A learner that has no steps after its 100th, like a recorded trace."""

    def advance(self, step_count=UNLIMITED_STEPS, target_episode_count=MAX_EPISODES):
        super().advance(min(step_count, 100 - self.step_count), target_episode_count)


def test_run_stops_when_lane_is_exhausted():
    world = make_blank_world(3, 3)
    run = Run([FiniteLearner(world, make_default_settings(world))])
    assert (run.forward(500), run.forward(1), run.tick) == (StopEvent("end"), StopEvent("end"), 100)
    finish(run.seek(10))
    finish(run.seek(10**9))
    finish(run.seek_episode(10**6))
    assert run.tick == 100


def test_cancelled_seek_leaves_run_unchanged():
    run = make_run("sarsa", "q-learning")
    run.forward(2_000)
    run.add_breakpoint(Breakpoint("error", value=1e6))
    initial_state = capture_state(run.lanes)
    for job in (
        run.seek(777),
        run.seek_episode(3),
        rewind_to_breakpoint(run),
        find_recent_updates(run, 0, 36, 9),
    ):
        assert 0 <= next(job) <= 1
        job.close()
        assert (run.tick, capture_state(run.lanes)) == (2_000, initial_state)


def test_job_restarts_after_edit():
    run = make_run("sarsa")
    run.forward(500)
    job = find_recent_updates(run, 0, 36, 1)
    next(job)
    run.apply(SetValue(36, UP, 5.0))
    assert finish(job)[0].new == 5


def test_checkpoints_of_largest_world_fit_memory_budget(monkeypatch):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_BUDGET_BYTES", 30_000_000)
    world = make_blank_world(256, 256)
    run = Run.of(world, [make_default_settings(world)])
    store = run.history.checkpoints
    for _ in range(30):
        run.forward(100)
        store.add(run.history.present)
    table_bytes = sum(
        checkpoint.lanes[0].values.nbytes + checkpoint.lanes[0].visits.nbytes
        for checkpoint in store.races
    )
    assert 20_000_000 < table_bytes <= 30_000_000
    assert (store.races[0].tick, store.races[-1].tick) == (0, 3_000)


def test_samples_are_independent_of_tick_batching():
    batched_run, incremental_run = (make_run("sarsa", "q-learning", max_steps=4) for _ in range(2))
    batched_run.forward(700)
    for _ in range(100):
        incremental_run.forward(7)
    expected, actual = (
        [(sample.episode_count, sample.values.tobytes()) for sample in run.get_samples(1)]
        for run in (batched_run, incremental_run)
    )
    assert expected == actual
    assert 40 < len(expected) < batched_run.episode_count / 2


def test_waiting_lane_ignores_drive_edit():
    run, undriven = (make_run("q-learning", "q-learning") for _ in range(2))
    for compared_run in (run, undriven):
        compared_run.apply(Change("max-steps", 1, lane=0))
        compared_run.apply(Change("max-steps", 2, lane=1))
        compared_run.forward(1)
    run.apply(Drive(RIGHT))
    undriven.forward(1)
    assert capture_state(run.lanes[:1]) == capture_state(undriven.lanes[:1])


def test_edit_discards_only_later_samples():
    run, reference_run = make_run("q-learning", max_steps=5), make_run("q-learning", max_steps=5)
    run.forward(50)
    finish(run.seek(10))
    reference_run.forward(10)
    for compared_run in (run, reference_run):
        compared_run.apply(Change("alpha", 1))
        compared_run.forward(40)
    sums = [
        [sample.values.sum() for sample in compared_run.get_samples(0)]
        for compared_run in (run, reference_run)
    ]
    assert sums[0] == sums[1] and len(set(sums[0])) == 11
