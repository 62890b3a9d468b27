"""A saved run before, during and after the rebuild of its history."""

import random
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.lockstep import make_run

from tdtui.algorithms import ALGORITHMS
from tdtui.learning.learner import Learner
from tdtui.settings import share_transitions, variants
from tdtui.timeline import snapshot
from tdtui.timeline.edits import Change, ClearMemory, Drive, EditWorld, Freeze, SetValue
from tdtui.timeline.jobs import finish
from tdtui.timeline.replay import differs, rebuild, replay
from tdtui.timeline.run import Run
from tdtui.timeline.saved import open_run, open_saved, save_run
from tdtui.worlds.load import load_world
from tdtui.worlds.policy_grid import PolicyGrid

RELEASED_RUNS_DIRECTORY = Path(__file__).with_name("released")
BUILT_IN_ALGORITHMS = list(ALGORITHMS)


def capture_visible_state(run):
    """Return the state of `run` that a user can observe."""
    return run.tick, [
        (
            lane.settings,
            lane.state,
            lane.values.tobytes(),
            lane.visits.tobytes(),
            lane.action_preferences.tobytes(),
            lane.get_totals("return")[: lane.episode_count + 1].tolist(),
        )
        for lane in run.lanes
    ]


def capture_visible_state_at(run, tick):
    other = run.copy()
    finish(other.seek(tick))
    return capture_visible_state(other)


def list_edits(run):
    return [(logged.tick, logged.edit) for logged in run.all_edits]


@pytest.fixture
def reopen(tmp_path):
    def save_and_open(run):
        save_run(run, tmp_path / "a.tdrun", overwrite=True)
        return open_saved(tmp_path / "a.tdrun")

    return save_and_open


def make_random_run(rng):
    world = load_world(rng.choice(["cliff", "frozen-lake", "random-walk", "noisy"]))
    policy_text = PolicyGrid.from_action_mask("mine", world, np.ones(world.table.shape, bool)).text
    policy = rng.choice(["own", "own", "random", "optimal", policy_text])
    overrides = {"algo": rng.sample(BUILT_IN_ALGORITHMS, rng.randint(1, 3)), "policy": [policy]}
    run_variants = variants(world, overrides | {"max-steps": [25], "gamma": [0.9], "alpha": [0.1]})
    return Run.of(world, share_transitions(run_variants) if rng.random() < 0.4 else run_variants)


def apply_random_actions(rng, *runs):
    """Apply the same random steps and edits to each of `runs`."""
    for _ in range(4):
        ticks, first = rng.choice([0, 1, 7, 40]), runs[0]
        edit = rng.choice(
            [
                Drive(rng.randrange(2)),
                Drive(rng.randrange(2)),
                Change("epsilon", rng.choice([0.2, 0.5])),
                Change("algo", rng.choice(BUILT_IN_ALGORITHMS), 0),
                Freeze(rng.random() < 0.5),
                SetValue(int(first.world.table.outcomes.start_states[0]), 0, -3.0),
                None,
                None,
            ]
        )
        for run in runs:
            run.forward(ticks)
            if edit:
                run.apply(edit)


@pytest.mark.parametrize("seed", range(40))
def test_opened_run_matches_original_whenever_rebuilt(reopen, seed):
    rng = random.Random(seed)
    never_saved = make_random_run(rng)
    apply_random_actions(rng, never_saved)
    run = never_saved.copy()
    for _ in range(3):
        run = reopen(run)
        assert run.earliest_tick == run.tick and capture_visible_state(
            run
        ) == capture_visible_state(never_saved)
        job = rebuild(run)
        for _ in range(rng.choice([0, 2, 1000])):
            next(job, None)
        if rng.random() < 0.8:
            apply_random_actions(rng, run, never_saved)
        assert capture_visible_state(run) == capture_visible_state(never_saved)
    finish(job)
    assert (run.earliest_tick, run.notice, list_edits(run)) == (0, None, list_edits(never_saved))
    assert capture_visible_state(run) == capture_visible_state(never_saved)
    for tick in rng.choices(range(run.tick + 1), k=4):
        assert capture_visible_state_at(run, tick) == capture_visible_state_at(never_saved, tick)


def test_open_saved_does_not_advance_learners(monkeypatch):
    monkeypatch.delattr(Learner, "advance")
    run = open_saved(RELEASED_RUNS_DIRECTORY / "with-memory.tdrun")
    assert run.tick == 1802 and run.lanes[3].values.any()


def test_future_ticks_are_available_before_rebuild(reopen):
    saved = make_run("sarsa", "dyna-q")
    saved.forward(300)
    saved.apply(Drive(0))
    saved.forward(300)
    final_state = capture_visible_state(saved)
    finish(saved.seek(100))
    run = reopen(reopen(saved))
    assert (run.tick, run.frontier_tick, capture_visible_state_at(run, 601)) == (
        100,
        601,
        final_state,
    )
    assert run.copy().apply(Drive(1)) == 501
    finish(rebuild(run))
    assert (run.tick, run.notice, capture_visible_state_at(run, 601)) == (100, None, final_state)
    assert run.lanes[0].record is not None


@pytest.mark.parametrize("saves_first", [False, True])
def test_rebuild_preserves_steps_taken_in_version_1_run(reopen, saves_first):
    run = open_saved(RELEASED_RUNS_DIRECTORY / "with-memory.tdrun")
    run.forward(20)
    run.apply(Drive(2))
    intermediate_state = capture_visible_state(run)
    run.forward(20)
    final_state = capture_visible_state(run)
    run = reopen(run) if saves_first else run
    finish(rebuild(run))
    assert (run.earliest_tick, run.has_manual_edits, capture_visible_state(run)) == (
        0,
        not saves_first,
        final_state,
    )
    assert list_edits(run)[-2:] == [(1802, ClearMemory()), (1823, Drive(2))]
    run = reopen(run)
    finish(rebuild(run))
    assert (run.earliest_tick, run.notice, capture_visible_state_at(run, 1823)) == (
        0,
        None,
        intermediate_state,
    )


def test_mismatched_saved_run_keeps_values_and_edits_and_replays(reopen):
    path = RELEASED_RUNS_DIRECTORY / "monte-carlo.tdrun"
    expected_edits = [(1, Drive(0)), (200, Change("epsilon", 0.3)), (300, SetValue(27, 0, -7.5))]
    expected_edits.append((500, Change("alpha", 0.05)))
    run = finish(open_run(path))
    with zipfile.ZipFile(path) as archive:
        assert run.lanes[0].values.astype("<f8").tobytes() == archive.read("present/0/Q")
    assert differs(run) and "no longer gives its saved values" in run.notice
    assert (run.tick, run.earliest_tick, run.frontier_tick, list_edits(run)) == (
        410,
        410,
        600,
        expected_edits,
    )

    run.forward(110)
    run.apply(Drive(0))
    expected_edits.append((521, Drive(0)))
    restored = reopen(run)
    finish(rebuild(restored))
    assert (differs(restored), restored.earliest_tick, list_edits(restored)) == (
        True,
        410,
        expected_edits,
    )
    assert capture_visible_state(restored) == capture_visible_state(run)

    expected_run = make_run("n-step-sarsa", n="inf", max_steps=40, alpha=0.1)
    for tick, edit in expected_edits:
        finish(expected_run.seek(tick - 1 if isinstance(edit, Drive) else tick))
        expected_run.apply(edit)
    replayed = finish(replay(restored))
    assert (replayed.earliest_tick, differs(replayed), list_edits(replayed)) == (
        0,
        False,
        expected_edits,
    )
    assert (
        capture_visible_state(replayed)
        == capture_visible_state(expected_run)
        != capture_visible_state(restored)
    )


def test_subsampled_totals_are_exact_after_rebuild(reopen, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_EXACT_EPISODES", 10)
    saved = make_run("q-learning", max_steps=20)
    saved.forward(1000)
    run = reopen(saved)
    assert capture_visible_state(run) != capture_visible_state(saved)
    for compared_run in (run, saved):
        compared_run.forward(200)
    run = reopen(run)
    finish(rebuild(run))
    assert (run.earliest_tick, capture_visible_state(run)) == (0, capture_visible_state(saved))
    assert [sample.episode_count for sample in run.get_samples(0)][:3] == [0, 1, 2]
    assert run.get_samples(0)[-1].episode_count >= run.episode_count - 3


def test_history_replays_with_other_variants_to_the_same_episode():
    run, other = make_run("sarsa"), make_run("q-learning")
    wider_world = replace(run.world, rows=tuple(row + "." for row in run.world.rows))
    for compared_run in (run, other):
        compared_run.forward(100)
        compared_run.apply(EditWorld(wider_world))
        finish(compared_run.seek_episode(12))
    restored = finish(replay(run, other.initial_variants, target_episode_count=12))
    assert (
        capture_visible_state(restored) == capture_visible_state(other)
        and restored.tick != run.tick
    )


def test_copy_keeps_future_ticks_after_original_is_edited():
    run = make_run("sarsa", "q-learning", max_steps=30)
    run.forward(900)
    final_state = capture_visible_state(run)
    finish(run.seek(100))
    copied = run.copy()
    run.apply(Change("epsilon", 1.0))
    run.forward(900)
    assert (
        capture_visible_state_at(copied, 900) == final_state != capture_visible_state_at(run, 900)
    )
    copied.drop_checkpoints()
    assert (
        len(copied.history.checkpoints.races) == 1
        and capture_visible_state_at(copied, 900) == final_state
    )
