"""A naive reference implementation of a race, for the timeline's tests to compare against."""

from dataclasses import astuple

import numpy as np

from tdtui.learning.learner import Learner
from tdtui.learning.mutation import replace_settings, replace_world
from tdtui.settings import make_default_settings, share_transitions
from tdtui.timeline.edits import Change, Drive, EditWorld, Freeze, SetValue
from tdtui.timeline.run import Run
from tdtui.worlds.load import load_world


def make_run(*algos, world="cliff", shared=False, **settings):
    world = load_world(world)
    variants = [
        make_default_settings(world).replace_values({"algo": algo, **settings}) for algo in algos
    ]
    return Run.of(world, share_transitions(variants) if shared else variants)


class Lockstep:
    def __init__(self, world, variants):
        self.lanes = [Learner(world, settings) for settings in variants]
        self.tick = 0

    @property
    def episodes(self):
        return min(lane.episode_count for lane in self.lanes)

    def list_active_lanes(self):
        return [i for i, lane in enumerate(self.lanes) if lane.episode_count == self.episodes]

    def step(self):
        for i in self.list_active_lanes():
            self.lanes[i].advance(1)
        self.tick += 1

    def apply(self, edit):
        for i, lane in enumerate(self.lanes):
            if edit.lane not in (None, i):
                continue
            match edit:
                case Change(key, value):
                    replace_settings(lane, lane.settings.replace_values({key: value}))
                case Drive(action) if i in self.list_active_lanes():
                    lane.force_next_action(action)
                case SetValue(state, action, value):
                    lane.set_value(state, action, value)
                case Freeze(frozen):
                    lane.set_policy_frozen(frozen)
                case EditWorld(world):
                    replace_world(lane, world)
        for lane in self.lanes:
            if lane.settings.leader:
                lane.follow_leader(self.lanes[0])


def capture_state(lanes):
    """Return all the observable and future-determining state of `lanes`, as comparable values."""
    return [_capture_lane_state(lane) for lane in lanes]


def _capture_lane_state(lane):
    agent, status = lane._agent, lane._agent.status
    window = agent.window and [column[: status.window_length] for column in agent.window[:4]]
    traces = agent.traces and [column[: status.trace_count] for column in agent.traces]
    totals = [
        lane.get_totals(name)[: lane.episode_count + 1] for name in ("return", "length", "falls")
    ]
    arrays = {
        "tables": [lane.values, lane.visits, agent.policy, lane.td_errors],
        "window": window,
        "traces": traces,
        "model": agent.model,
        "two tables": agent.double_q_tables,
        "totals": totals,
    }
    return {
        name: [np.asarray(a).tobytes() for a in group or ()] for name, group in arrays.items()
    } | {
        "world": lane.world,
        "settings": lane.settings,
        "params": agent.params,
        "status": astuple(status),
        "rng": agent.rng.bit_generator.state,
        "trail": lane.recent_steps,
    }
