"""Any mix of steps, edits, rewinds and saves equals a replay of the retained steps and edits."""

import math
import random

import numpy as np
import pytest
from support.lockstep import Lockstep, capture_state, make_run

from tdtui.algorithms import ALGORITHMS
from tdtui.learning.jit import engine
from tdtui.learning.user_rules import templates
from tdtui.learning.user_rules.loading import load_rule
from tdtui.timeline import checkpoints
from tdtui.timeline.breakpoints import Breakpoint
from tdtui.timeline.edits import Change, Drive, EditWorld, Freeze, SetValue
from tdtui.timeline.jobs import finish
from tdtui.timeline.saved import open_run, save_run
from tdtui.timeline.search import find_recent_updates, rewind_to_breakpoint
from tdtui.worlds import editing

VALUES_BY_SETTING = {
    "algo": list(ALGORITHMS),
    "alpha": [0.1, 0.3, 0.5],
    "gamma": [0.5, 0.9, 1.0],
    "epsilon": [0.0, 0.1, 0.5],
    "n": [1, 3, math.inf],
    "lambda": [0.0, 0.3, 0.6],
    "trace": ["replacing", "accumulating"],
    "planning": [0, 2],
    "epsilon-decay": ["none", "episode", 0.9],
    "alpha-decay": ["none", "visits", 0.99],
    "q0": [-5.0, 0.0, 5.0],
    "max-steps": [3, 10, 40],
    "seed": [1, 2, 3],
    "policy": ["own", "random"],
}


def sample_edit(rng, run):
    """Sample an edit that is not a no-op."""
    world, lane = run.world, rng.choice([None, rng.randrange(len(run.lanes))])
    action = rng.randrange(len(world.actions))
    state = int(rng.choice(np.flatnonzero(world.table.is_actionable)))
    key = rng.choice(list(VALUES_BY_SETTING))
    value = rng.choice(
        [v for v in VALUES_BY_SETTING[key] if v != run.lanes[lane or 0].settings[key]]
    )
    match rng.randrange(9):
        case 0 | 1 | 2:
            return Drive(action, lane)
        case 3:
            return SetValue(state, action, rng.uniform(-9, 9), lane)
        case 4:
            return Freeze(rng.random() < 0.5, lane)
        case 5:
            worlds = [
                editing.resize_world(world, world.height, world.width + 1),
                editing.set_moves(world, 12 - world.move_count),
                editing.set_slip(world, 0 if world.slip else 0.2),
            ]
            cell = world.cell(run.lanes[0].state)
            if world.rows[cell[0]][cell[1]] == ".":
                worlds.append(editing.paint_cells(world, [cell], "H"))
            return EditWorld(rng.choice(worlds))
    return Change(key, value, lane)


class ReferenceHistory:
    """The history as a list of moves: edits, and None for a step."""

    def __init__(self, run):
        self.initial_arguments, self.moves = (run.world, run.initial_variants), []
        self._replays = []  # (applied moves, race, values by episode), to continue later

    def list_moves_until(self, tick):
        """Return the moves up to `tick`, including the edits at it."""
        self.moves += [None] * (tick - self.moves.count(None))
        ends = [i for i, move in enumerate(self.moves) if move is None]
        moves = self.moves[: ends[tick]] if tick < len(ends) else self.moves[:]
        return moves[:-1] if moves and isinstance(moves[-1], Drive) else moves

    def edit(self, tick, edit):
        """Discard the moves after `tick`, and append `edit`."""
        self.moves = self.list_moves_until(tick) + [edit] + [None] * isinstance(edit, Drive)

    def replay(self, tick):
        """Return a lockstep race at `tick`, recording lane 0's values by episode count.

        The race has only gone forward from tick 0, with no copying. A later call may advance it.
        """
        moves = self.list_moves_until(tick)
        prefixes = [entry for entry in self._replays if entry[0] == moves[: len(entry[0])]]
        if not prefixes:
            race = Lockstep(*self.initial_arguments)
            prefixes = [([], race, {0: race.lanes[0].values.tobytes()})]
            self._replays += prefixes
        applied_moves, race, self.values_by_episode = max(prefixes, key=lambda entry: len(entry[0]))
        for move in moves[len(applied_moves) :]:
            applied_moves.append(move)
            if move is None:
                race.step()
                self.values_by_episode.setdefault(race.episodes, race.lanes[0].values.tobytes())
            else:
                race.apply(move)
        return race


def list_recent_transitions(lane):
    return [(step.S, step.A, step.R, step.S2, step.events) for step in lane.recent_steps]


def check_random_history(algo, seed, path, operation_count=20):
    """Apply `operation_count` random operations to a run, comparing it with the reference."""
    rng = random.Random(f"{algo} {seed}")
    other_algos = rng.choices(list(ALGORITHMS), k=seed % 4)
    world = rng.choice(["cliff", "windy-stochastic", "frozen-lake", "forbidden"])
    max_steps = rng.choice([12, 60])
    run = make_run(
        algo, *other_algos, world=world, shared=seed == 3, max_steps=max_steps, planning=2
    )
    run.breakpoints += [Breakpoint("fall"), Breakpoint("error", value=5)]
    history = ReferenceHistory(run)
    for _ in range(operation_count):
        tick, frontier = run.tick, run.frontier_tick
        match rng.randrange(12):
            case 0 | 1 | 2:
                ticks = rng.choice([1, 2, 7, 30, 90])
                assert run.forward(ticks) is None
                assert run.tick == tick + ticks
            case 3 | 4 | 5:
                for _ in range(rng.randint(1, 3)):
                    edit, discarded_tick_count = sample_edit(rng, run), run.frontier_tick - run.tick
                    history.edit(run.tick, edit)
                    assert run.apply(edit) == discarded_tick_count
                    assert run.frontier_tick == run.tick
            case 6 | 7:
                target = rng.choice([max(0, tick - 1), frontier, rng.randint(0, frontier + 20)])
                finish(run.seek(target))
                assert (run.tick, run.frontier_tick) == (target, max(target, frontier))
            case 8:
                target = rng.randint(1, run.frontier_episode_count + 2)
                finish(run.seek_episode(target))
                earlier = history.replay(run.tick - 1)
                assert (run.episode_count, earlier.episodes) == (target, target - 1)
            case 9:
                save_run(run, path, overwrite=True)
                saved_run, run = run, finish(open_run(path))
                assert (run.notice, run.tick, run.frontier_tick) == (None, tick, frontier)
                assert (run.edits, run.breakpoints) == (saved_run.edits, saved_run.breakpoints)
            case 10:
                run.forward(100, use_breakpoints=True) if rng.random() < 0.5 else finish(
                    rewind_to_breakpoint(run)
                )
            case 11:
                finish(find_recent_updates(run, 0, run.lanes[0].state, 3))
                assert run.tick == tick
        expected_lanes = history.replay(run.tick).lanes
        assert capture_state(run.lanes) == capture_state(expected_lanes)
        for index, (lane, expected_lane) in enumerate(zip(run.lanes, expected_lanes, strict=True)):
            assert lane.record == expected_lane.record or (
                lane.record is None and lane.episode_step_count == 0
            )
            if lane.settings.leader:
                assert list_recent_transitions(lane) == list_recent_transitions(run.lanes[0]), index
        samples = run.get_samples(0)
        assert [sample.episode_count for sample in samples[:20]] == list(
            range(min(run.episode_count + 1, 20))
        )
        assert all(
            sample.values.tobytes() == history.values_by_episode[sample.episode_count]
            for sample in samples
        )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_random_history_matches_lockstep_reference(algo, seed, tmp_path, monkeypatch):
    # Many checkpoints and a low limit, so that a short run both restores and evicts them.
    monkeypatch.setattr(checkpoints, "TIME_SLICE_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "MAX_CHECKPOINTS", 3 + 5 * seed)
    check_random_history(algo, seed, tmp_path / "run.tdrun")


@pytest.mark.parametrize("name", ["q-sigma", "true-online-sarsa", "ucb", "td"])
def test_user_rule_history_matches_lockstep_reference(name, tmp_path):
    (tmp_path / "mine.py").write_text(templates.read_template(name), "utf-8")
    check_random_history(load_rule(str(tmp_path / "mine.py")).name, 3, tmp_path / "run.tdrun")


def test_long_compiled_race_matches_lockstep_reference():
    pytest.importorskip("numba")
    run = make_run("sarsa", "q-learning")
    engine.load_kernels(kernel for lane in run.lanes for kernel in lane.kernels)
    history = ReferenceHistory(run)
    for epsilon in (0.3, 0.05, 0.2):
        run.forward(2_000)
        history.edit(run.tick, edit := Change("epsilon", epsilon))
        run.apply(edit)
    # Replaying up to an edit must not overwrite the later totals, which the last seek reads.
    for target in (100, 1_999, 6_000):
        run.forward(target - run.tick) if target == 1_999 else finish(run.seek(target))
        assert capture_state(run.lanes) == capture_state(history.replay(target).lanes)
