import random

import gymnasium
import numpy as np
import pytest
from support.synthetic_agents import ALGOS, AgentConfig, Cliff, SyntheticAgent

from tdtui import record
from tdtui.checker.replay.learner import TraceLearner, open_trace
from tdtui.checker.replay.recording import TraceOptions, load_recording
from tdtui.errors import InputError
from tdtui.learning.triggers import Trigger
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import Run
from tdtui.worlds.load import load_world
from tdtui.worlds.transitions import FELL

CLIFF = load_world("cliff")
COLUMN_ORDER = [0, 3, 1, 2]  # the agent's columns for up, right, down, left


def train_agent(path, **options):
    """Return Q after each step's update, in the world's action order, and the episode returns."""
    agent = SyntheticAgent(
        AgentConfig(**{"size": (4, 12), "episodes": 4, "limit": 60} | options), path
    )
    tables, returns, act = [], [], agent.act

    def act_and_capture(a):
        tables.append(agent.Q.reshape(48, 4)[:, COLUMN_ORDER])
        if agent.env.t == 0:
            returns.append(0)
        result = act(a)
        returns[-1] += result[1]
        return result

    agent.act = act_and_capture
    agent.train()
    return [*tables[1:], agent.Q.reshape(48, 4)[:, COLUMN_ORDER]], returns


@pytest.mark.parametrize(
    "options", [{"table": "array"}, {"table": "cube", "alpha_decay": "factor"}]
)
@pytest.mark.parametrize("algo", ALGOS)
def test_each_step_has_recorded_values_and_matching_calculation(algo, options, path):
    tables, returns = train_agent(path, algo=algo, q0="random", **options)
    learner = open_trace(path, CLIFF)
    assert (learner.total_step_count, learner.verdict.step, learner.settings.algo) == (
        len(tables),
        None,
        algo,
    )
    for expected in tables:
        learner.advance(1)
        assert (expected == learner.values).all()
        # At a truncation the agent rereads Q(S′,A′) for each update, and tdtui does not.
        is_pending = algo == "n-step-sarsa" and (
            learner.episode_step_count < 3 or learner.record.step.is_truncated
        )
        assert learner.record.updates or is_pending
        last = {(update.state, update.action): update for update in learner.record.updates}
        for pair, update in last.items():
            assert update.old + update.alpha * update.delta == pytest.approx(expected[pair])
            for other in update.other_changes:
                moved = update.alpha * update.delta * other.weight
                assert other.old + moved == pytest.approx(expected[other.state, other.action])
    learner.advance(5)
    assert learner.step_count == learner.visits.sum() == len(tables)
    assert np.diff(learner.get_totals("return")[:5]).tolist() == returns


def test_delayed_update_is_shown_at_its_transition(path):
    train_agent(path, has_delayed_update=True)
    learner = open_trace(path, CLIFF)
    for _ in range(50):
        learner.advance(1)
        step, (update,) = learner.record.step, learner.record.updates
        assert (update.state, update.action) == (step.S, step.A)
        assert learner.values[step.S, step.A] == pytest.approx((update.old + update.target) / 2)


def test_first_wrong_update_has_recorded_and_expected_values(path):
    train_agent(path, defect="max-in-target")
    learner = open_trace(path, CLIFF, setting_values={"algo": ["sarsa"]})
    learner.advance(learner.verdict.step - 1)
    learner.advance(1)
    (update,), mismatch = learner.record.updates, learner.verdict.first_mismatch
    assert (update.old, update.recorded_value) == (mismatch.old, mismatch.actual)
    assert update.new == pytest.approx(mismatch.expected)


def test_correct_agent_shows_no_mismatch(path):
    train_agent(path, algo="sarsa-lambda", trace="clearing", dtype=np.float16, evaluate=True)
    learner = open_trace(path, CLIFF)
    shown = []
    for _ in range(learner.total_step_count):
        learner.advance(1)
        shown += [update.recorded_value for update in learner.record.updates]
    assert shown == [None] * 240


def test_seek_and_triggers_work_and_edits_are_rejected(path):
    tables, _ = train_agent(path, algo="n-step-sarsa")
    run = Run([open_trace(path, CLIFF)])
    finish(run.seek(200))
    finish(run.seek(70))
    (lane,) = run.lanes
    assert (tables[69] == lane.values).all()
    lane.set_triggers((Trigger("event", events=FELL),))
    falls = lane.fall_count
    lane.advance()
    assert (lane.fired_trigger_indices, lane.recent_steps[-1].R, lane.fall_count) == (
        (0,),
        -100,
        falls + 1,
    )
    with pytest.raises(InputError, match="cannot be changed"):
        lane.force_next_action(0)


def test_world_is_read_from_gymnasium_header(path):
    Q, rng = np.arange(64.0).reshape(16, 4), random.Random(0)
    with record(gymnasium.make("FrozenLake-v1"), Q, path) as env:
        env.reset(seed=0)
        env.step(rng.randrange(4))
    learner = open_trace(path)
    assert learner.world.rows[1] == ".H.H"
    assert learner.values[0].tolist() == [3, 2, 1, 0]  # it numbers them left, down, right, up


def test_mapping_errors_name_the_required_option(path):
    with record(Cliff(size=(4, 12)), np.zeros((48, 4)), path) as env:
        env.reset()
        env.step(1)  # down and left both stay at the start
    with pytest.raises(InputError, match="not a cell of"):
        open_trace(path, load_world("frozen-lake"))
    with pytest.raises(InputError, match="--actions") as error:
        open_trace(path, CLIFF)
    assert (
        open_trace(path, CLIFF, [str(error.value).partition("--actions")[2]]).total_step_count == 1
    )
    with pytest.raises(InputError, match="once"):
        open_trace(path, CLIFF, ["up", "up", "left", "right"])
    learner = open_trace(path, CLIFF, ["up,down", "left", "right"])
    learner.advance(1)
    assert CLIFF.actions[learner.record.step.A] == "down"


@pytest.mark.parametrize("algo", ALGOS)
def test_long_advance_skips_to_the_state_that_single_steps_reach(algo, path):
    tables, _ = train_agent(path, algo=algo, episodes=12)
    recording = load_recording(path, TraceOptions(CLIFF, None, {}))
    replayed, skipped = TraceLearner(recording), TraceLearner(recording)
    for steps, to_episodes in [(150, 99), (1000, 5), (1, 99), (200, 99), (1, 99)]:
        skipped.advance(steps, to_episodes)
        for _ in range(steps):
            replayed.advance(1, to_episodes)
        assert (skipped.values == tables[skipped.step_count - 1]).all()
        assert (skipped.visits == replayed.visits).all()
        assert skipped.eligible_pairs == replayed.eligible_pairs or not skipped.episode_step_count
        for name in ("step_count", "state", "episode_return", "fall_count", "goal_count"):
            assert getattr(skipped, name) == getattr(replayed, name)
        assert skipped.td_errors == pytest.approx(replayed.td_errors)
    assert skipped.record.updates == replayed.record.updates
    for measure in ("return", "length", "falls"):
        totals = [
            lane.get_totals(measure)[: lane.episode_count + 1] for lane in (skipped, replayed)
        ]
        assert totals[0].tolist() == totals[1].tolist()
