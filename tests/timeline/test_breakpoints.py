"""Each kind of breakpoint, forwards and backwards, compared with a scan of every step."""

import numpy as np
import pytest
from support.lockstep import Lockstep, capture_state, make_run

from tdtui.algorithms import ALGORITHMS
from tdtui.errors import InputError
from tdtui.learning.step_record import EXPLORED
from tdtui.timeline.breakpoints import BREAKPOINT_KINDS, Breakpoint, parse_breakpoint
from tdtui.timeline.edits import Change, Drive, EditWorld, SetValue
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import StopEvent
from tdtui.timeline.search import find_recent_updates, rewind_to_breakpoint
from tdtui.worlds.editing import resize_world
from tdtui.worlds.load import load_world

UP, RIGHT, DOWN, LEFT = range(4)
WATCHED_STATE, MIN_TICK_COUNT = 1, 300  # (0, 1) on the lake
LAKE_OPTIONS = {"world": "frozen-lake", "q0": 1, "epsilon": 0.3, "alpha": 0.5, "planning": 3}
CLIFF = load_world("cliff")


def get_greedy_actions(lane):
    return np.flatnonzero(lane.values[WATCHED_STATE] == lane.values[WATCHED_STATE].max()).tolist()


def list_step_updates(lane):
    return [(update.state, update.action, update.delta) for update in lane.record.updates]


HIT_PREDICATES = {
    "fall": lambda previous, lane: lane.fall_count > previous.fall_count,
    "goal": lambda previous, lane: lane.record.step.R == 1,
    "explore": lambda previous, lane: lane.record.step.events & EXPLORED,
    "enter=0,1": lambda previous, lane: previous.state != WATCHED_STATE == lane.record.step.S2,
    "update=0,1": lambda previous, lane: any(
        S == WATCHED_STATE for S, _, _ in list_step_updates(lane)
    ),
    "update=0,1,up": lambda previous, lane: any(
        (S, A) == (WATCHED_STATE, UP) for S, A, _ in list_step_updates(lane)
    ),
    "flip=0,1": lambda previous, lane: get_greedy_actions(previous) != get_greedy_actions(lane),
    "error=0.3": lambda previous, lane: any(
        abs(delta) > 0.3 for _, _, delta in list_step_updates(lane)
    ),
}


@pytest.fixture(scope="module", params=[["sarsa"], ["q-learning", "sarsa", "double-q"]], ids=len)
def reference_hits(request):
    """Return the algorithms, the last tick, and each breakpoint's first hit lane by tick."""
    run = make_run(*request.param, **LAKE_OPTIONS, seed=4)
    race = Lockstep(run.world, run.initial_variants)
    hits = {text: {} for text in [*HIT_PREDICATES, "episode=5"]}
    while race.tick < MIN_TICK_COUNT or not hits["goal"]:
        previous_lanes = {i: race.lanes[i].copy() for i in race.list_active_lanes()}
        race.step()
        for text, is_hit in HIT_PREDICATES.items():
            if lanes := [
                i for i, previous in previous_lanes.items() if is_hit(previous, race.lanes[i])
            ]:
                hits[text][race.tick] = lanes[0]
        if race.episodes == 4 and not hits["episode=5"]:
            hits["episode=5"][race.tick] = 0
    return request.param, race.tick, hits


@pytest.mark.parametrize("text", [*HIT_PREDICATES, "episode=5"])
def test_run_stops_exactly_at_breakpoint_hits(reference_hits, text):
    algos, end_tick, hits = reference_hits
    run = make_run(*algos, **LAKE_OPTIONS, seed=4)
    run.add_breakpoint(breakpoint := parse_breakpoint(text, run.world))
    expected = [
        (tick, StopEvent("breakpoint", lane, (breakpoint,))) for tick, lane in hits[text].items()
    ]
    assert expected

    actual = []
    while stop := run.forward(end_tick - run.tick, use_breakpoints=True):
        actual.append((run.tick, stop))
    assert (actual, run.tick) == (expected, end_tick)

    run.forward(1)
    for tick, stop in expected[::-1][:8]:
        assert (finish(rewind_to_breakpoint(run)), run.tick) == (stop, tick)
    finish(run.seek(expected[0][0]))
    assert (finish(rewind_to_breakpoint(run)), run.tick) == (None, expected[0][0])


def test_rewind_finds_last_of_many_distant_hits():
    run = make_run("q-learning", epsilon=1)
    run.forward(400)
    run.apply(Change("epsilon", 0))
    run.forward(5_000)
    run.add_breakpoint(Breakpoint("explore"))
    assert finish(rewind_to_breakpoint(run)).reason == "breakpoint"
    assert run.tick == 400


def test_stop_event_lists_all_fired_breakpoints():
    run = make_run("q-learning")
    texts = ["goal", "fall", "enter=3,1", "error=99", "error=100", "update=3,0,right"]
    run.breakpoints += [parse_breakpoint(text, CLIFF) for text in texts]
    run.apply(Drive(RIGHT))
    finish(run.seek(0))
    fired = [breakpoint.text for breakpoint in run.forward(9, use_breakpoints=True).breakpoints]
    assert fired == ["fall", "enter=3,1", "error=99", "update=3,0,right"]


def test_breakpoint_cell_survives_resize():
    run = make_run("sarsa")
    run.breakpoints += [Breakpoint("enter", "(1,2)"), Breakpoint("flip", "(50,50)")]
    run.apply(EditWorld(resize_world(CLIFF, 4, 15)))
    run.forward(10_000, use_breakpoints=True)
    assert run.lanes[0].state == 1 * 15 + 2


def test_breakpoint_limit_is_60():
    run = make_run("sarsa")
    for size in range(59):
        run.add_breakpoint(Breakpoint("error", value=1e6 + size))
    run.add_breakpoint(Breakpoint("fall"))
    with pytest.raises(InputError, match="at most 60"):
        run.add_breakpoint(Breakpoint("goal"))
    assert run.forward(10_000, use_breakpoints=True).breakpoints == (Breakpoint("fall"),)


@pytest.mark.parametrize(
    "text", [*(example for example, _ in BREAKPOINT_KINDS.values()), "error=0.125"]
)
def test_breakpoint_text_round_trips(text):
    breakpoint = parse_breakpoint(text, CLIFF)
    assert breakpoint.text == text
    assert "None" not in breakpoint.describe(CLIFF)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("delta=10", "error=10"),
        (" Enter = (2, 3) ", "enter=2,3"),
        ("ｆｌｉｐ＝２，３", "flip=2,3"),
        ("episode=1,000", "episode=1000"),
    ],
)
def test_parser_accepts_alternative_spellings(text, expected):
    assert parse_breakpoint(text, CLIFF).text == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "one of fall"),
        ("fal", "Did you mean fall"),
        ("fall=3", "write fall"),
        ("enter=2", "write enter=2,3"),
        ("enter=4,0", "rows go from 0 to 3"),
        ("flip=3,5", "has no values"),
        ("update=2,3,upp", "Did you mean up"),
        ("error=nan", "write error=10"),
        ("error=0,5", "write error=10"),
        ("episode=1", "from 2 to"),
        ("episode=2.5", "write episode=50"),
    ],
)
def test_parse_error_suggests_correction(text, message):
    with pytest.raises(InputError, match=message):
        parse_breakpoint(text, CLIFF)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_recent_updates_reproduce_current_values_from_initial_values(algo):
    # More updates in a step than the record lists: 70 planned, or a flush of 70.
    options = {"planning": 70, "n": "inf", "max_steps": 70, "epsilon": 0.5, "q0": -1}
    run, S = make_run("sarsa", algo, **options), 36
    run.apply(SetValue(S, LEFT, 3.0))
    run.forward(75)
    for action in (DOWN, DOWN, LEFT, UP):
        run.apply(Drive(action))
    run.forward(10)
    run.apply(Change("algo", "q-learning" if ALGORITHMS[algo].value_kind == "Q" else "td", 1))
    run.forward(5)
    initial_state = capture_state(run.lanes)

    updates = finish(find_recent_updates(run, 1, S, 10**6))
    assert capture_state(run.lanes) == initial_state
    assert finish(find_recent_updates(run, 1, S, 5)) == updates[:5]
    assert (updates[-1].tick, updates[-1].edit) == (0, SetValue(S, LEFT, 3.0))
    values, values_by_tick = [-1.0] * run.lanes[1].values.shape[1], {}
    has_indirect_updates = {"traces", "two tables"} & set(ALGORITHMS[algo].memory_kinds)
    for update in reversed(updates):
        assert update.old == values[update.action or 0]
        if update.edit is None and not has_indirect_updates:
            assert update.new == update.old + 0.5 * update.delta
        values[update.action or 0] = update.new
        values_by_tick[update.tick] = values[:]
    assert values == run.lanes[1].values[S].tolist()
    for tick, values in values_by_tick.items():
        finish(run.seek(tick))
        assert run.lanes[1].values[S].tolist() == values


@pytest.mark.parametrize(("text", "expected"), [("error=2e6", "2,000,000"), ("error=0.25", "0.25")])
def test_error_threshold_is_described_without_exponent(text, expected):
    assert parse_breakpoint(text, None).describe(CLIFF) == f"|δ| above {expected}"


def test_update_breakpoint_ignores_action_when_learning_v():
    run = make_run("td", epsilon=0)
    run.add_breakpoint(parse_breakpoint("update=2,3,left", CLIFF))
    assert run.forward(100, use_breakpoints=True).reason == "breakpoint" and run.tick == 5


def test_flip_breakpoint_is_rejected_if_no_lane_learns_q():
    flip, race = parse_breakpoint("flip=2,3", CLIFF), make_run("td", "sarsa")
    race.add_breakpoint(flip)
    assert race.breakpoints == [flip]
    with pytest.raises(InputError, match="would never fire"):
        make_run("td").add_breakpoint(flip)
