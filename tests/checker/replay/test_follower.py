"""Reading a trace while it is being written."""

import time
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from support.recorded_agents import KeyAndDoor, record_q_learning
from support.synthetic_agents import AgentConfig

from tdtui import Recorder
from tdtui.checker.parsing.trace import read_trace
from tdtui.checker.replay.follower import TraceFollower
from tdtui.checker.replay.learner import TraceLearner, open_trace
from tdtui.checker.replay.recording import TraceOptions
from tdtui.worlds.load import load_world

TIMEOUT_SECONDS = 60


def follow(path, world=None, clock=time.monotonic):
    return closing(TraceFollower(path, TraceOptions(world, None, {}), clock))


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := predicate()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def replay_by_name(learner):
    """Return the final values by state name, and the totals of the episodes."""
    learner.advance()
    values = {learner.world.format_state(S): row for S, row in enumerate(learner.values.tolist())}
    totals = [learner.get_totals(name)[: learner.episode_count + 1] for name in ("return", "falls")]
    return values, np.array(totals).tolist()


@pytest.mark.parametrize("kind", ["dict", "taxi", "cube", "mapped"])
def test_appended_steps_equal_those_of_the_whole_trace(kind, path, tmp_path):
    whole, world = tmp_path / "whole.trace", load_world("cliff") if kind == "mapped" else None
    if kind == "dict":
        record_q_learning(KeyAndDoor(), whole, 4, 10)
    elif kind == "taxi":
        record_q_learning(gymnasium.make("Taxi-v4"), whole, 6, 4)
    else:
        AgentConfig(table="cube", q0="random", size=(4, 12), episodes=30).train(whole)
    data = whole.read_bytes()
    first_size = len(b"".join(data.splitlines(keepends=True)[:120]))
    # With a clock below 0, no later diagnosis is due.
    with follow(path, world, clock=lambda: -1) as follower:
        for stop in [*range(first_size, len(data), 997), len(data)]:  # in the middle of lines
            with path.open("ab") as file:
                file.write(data[file.tell() : stop])
            followed = follower.poll()
    assert (followed.script_state, followed.error) == ("finished", "")
    assert followed.recording.checked_step_count < 120
    assert replay_by_name(TraceLearner(followed.recording)) == replay_by_name(
        open_trace(whole, world)
    )


def test_later_steps_are_diagnosed(path, tmp_path):
    data = AgentConfig(defect="terminal-bootstrapped", q0=1.0).train(tmp_path / "a").read_bytes()
    path.write_bytes(b"".join(data.splitlines(keepends=True)[:4]))
    with follow(path) as follower:
        assert follower.poll().recording.verdict.step is None
        path.write_bytes(data)
        wait_until(lambda: follower.poll().recording.verdict.step)
        followed = follower.poll()
    assert (followed.restart_count, followed.recording.verdict.cause) == (
        0,
        "terminal-bootstrapped",
    )


def test_missing_file_crash_and_restart_are_survived(path):
    with follow(path, clock=lambda: -1) as follower:
        assert follower.poll().recording is None
        with pytest.raises(ZeroDivisionError), Recorder(np.zeros((3, 2)), path) as recorder:
            recorder.reset(0)
            recorder.step(0, -1, 1)
            recorder.step(1, -1, 2)
            raise ZeroDivisionError
        crashed = follower.poll()
        assert (crashed.script_state, len(crashed.recording.steps)) == ("crashed", 1)

        path.unlink()
        assert follower.poll().recording is crashed.recording
        record_q_learning(KeyAndDoor(), path, 4, 2)  # longer than the old trace
        restarted = follower.poll()
    assert (restarted.restart_count, restarted.script_state) == (1, "finished")
    assert len(restarted.recording.steps) == len(read_trace(path).S)


def test_invalid_line_is_reported_and_earlier_steps_stay(path):
    record_q_learning(KeyAndDoor(), path, 4, 1)
    line_count = len(path.read_text().splitlines())
    with follow(path) as follower:
        recording = follower.poll().recording
        with path.open("a") as file:
            file.write("not JSON\n")
        followed = follower.poll()
    assert followed.recording is recording
    assert f"line {line_count + 1}: each line must be one JSON object" in followed.error


def test_recorder_writes_steps_while_training_stalls(path):
    with Recorder(np.zeros((9, 2)), path) as recorder:
        recorder.reset(0)
        for expected_count in (3, 6):
            for S2 in range(3):
                recorder.step(0, -1, S2)
            wait_until(lambda count=expected_count: path.read_text().count('"a":') == count)
