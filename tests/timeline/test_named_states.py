"""Runs on MDPs with named states: breakpoints, searches, chosen outcomes and saving."""

import pytest
from support.app_driver import make_run
from support.mdps import COMMUTE, COMMUTE_ROWS, make_crowded_mdp, make_mdp

from tdtui.algorithms import ALGORITHMS
from tdtui.errors import InputError
from tdtui.settings import share_transitions
from tdtui.timeline.breakpoints import list_breakpoint_kinds, parse_breakpoint
from tdtui.timeline.edits import ChooseStart, Drive, Freeze, SetValue
from tdtui.timeline.jobs import finish
from tdtui.timeline.outcomes import Outcome
from tdtui.timeline.run import Run
from tdtui.timeline.saved import open_run, save_run
from tdtui.timeline.search import find_recent_updates, rewind_to_breakpoint

TWO_STARTS = make_mdp(COMMUTE_ROWS, {"home": 0.999, "queue": 0.001})
HOME, QUEUE, GATE, WORK = range(4)
WALK, BUS, WAIT = range(3)
GIVEN_EDITS = [
    ChooseStart(QUEUE),
    Drive(WAIT, outcome=Outcome(QUEUE, -1)),
    Drive(WAIT, outcome=Outcome(QUEUE, -1)),
    Drive(WAIT, outcome=Outcome(GATE, -1)),
    Drive(WALK),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shares_steps", [False, True])
def test_given_transitions_give_the_values_computed_by_hand(seed, shares_steps):
    run = make_run(TWO_STARTS, algo=["q-learning", "sarsa"], alpha=0.5, gamma=1, seed=seed)
    if shares_steps:
        run = Run.of(run.world, share_transitions(run.initial_variants))
    values = []
    for edit in GIVEN_EDITS:
        run.apply(edit)
        values.append([lane.values[QUEUE, WAIT] for lane in run.lanes])
    # SARSA makes the same updates one key later.
    assert values == [[0, 0], [-0.5, 0], [-1, -0.5], [-1, -1], [-1, -1]]
    assert [lane.values[GATE, WALK] for lane in run.lanes] == [-0.5, -0.5]


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_chosen_outcomes_are_rewound_saved_and_replayed(algo, tmp_path):
    run = make_run(TWO_STARTS, algo=algo)
    for edit in (SetValue(HOME, BUS, 2.0), *GIVEN_EDITS, Freeze(True)):
        run.apply(edit)
    run.forward(30)
    run.add_breakpoint(parse_breakpoint("update=queue,wait", run.world))
    expected = run.lanes[0].values.tolist()
    finish(run.seek(2))
    save_run(run, tmp_path / "a.tdrun")

    opened = finish(open_run(tmp_path / "a.tdrun"))
    assert (opened.earliest_tick, opened.breakpoints) == (0, run.breakpoints)
    for replayed in (run, opened):
        finish(replayed.seek(3))
        step = replayed.lanes[0].record.step
        assert (step.S, step.S2, step.is_outcome_forced) == (QUEUE, GATE, True)
        finish(replayed.seek(34))
        assert replayed.lanes[0].values.tolist() == expected


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Drive(WAIT), "home has no action wait"),
        (Drive(BUS, outcome=Outcome(GATE, -1)), "bus in home cannot lead to gate"),
        (ChooseStart(GATE), "no episode starts in gate"),
        (ChooseStart(9), "no state 9"),
        (SetValue(HOME, WAIT, 1.0), "home has no action wait"),
    ],
)
def test_impossible_edit_is_refused_and_not_logged(edit, message):
    run = make_run(COMMUTE)
    with pytest.raises(InputError, match=message):
        run.apply(edit)
    assert (run.tick, run.edits) == (0, [])


def test_start_cannot_be_chosen_in_mid_episode():
    run = make_run(COMMUTE)
    run.apply(Drive(BUS))
    with pytest.raises(InputError, match="before an episode's first step"):
        run.apply(ChooseStart(HOME))


def test_lane_without_the_driven_action_selects_its_own():
    run = make_run(TWO_STARTS, alpha=[0.1, 0.5])
    run.apply(ChooseStart(QUEUE, lane=1))
    run.apply(Drive(BUS))
    assert [lane.record.step.A for lane in run.lanes] == [BUS, WAIT]


def test_breakpoints_and_searches_find_a_named_state():
    run = make_run(TWO_STARTS, algo="q-learning", alpha=0.5, gamma=1)
    for edit in GIVEN_EDITS:
        run.apply(edit)
    updates = finish(find_recent_updates(run, 0, QUEUE, 9))
    assert [(update.tick, update.new) for update in updates] == [(3, -1), (2, -1), (1, -0.5)]
    run.add_breakpoint(parse_breakpoint(" Enter = GATE", run.world))
    assert finish(rewind_to_breakpoint(run)) and run.tick == 3


def test_breakpoint_text_round_trips_names_with_commas():
    world = make_crowded_mdp()
    for state, action in (("a,b", "[b]go"), ("[red]s*[/]", "a long action name, number 7")):
        breakpoint = parse_breakpoint(f"update={state},{action}", world)
        assert (breakpoint.state_name, breakpoint.action) == (state, action)
        assert parse_breakpoint(breakpoint.text, world) == breakpoint
    for example, _ in list_breakpoint_kinds(world).values():
        assert parse_breakpoint(example, world).text == example


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fall", "never fire in this world"),
        ("enter", "write enter=home"),
        ("enter=pub", "no state is named 'pub'"),
        ("update=home,wait", "home has no action 'wait'"),
        ("update=work", "Try enter=work"),
        ("flip=queue", "only one action"),
    ],
)
def test_breakpoint_that_cannot_fire_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_breakpoint(text, COMMUTE)
