"""Q-tables, and rows of states and actions, as policies."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from support.app_driver import launch_app, make_run, run_async_test

import tdtui
from tdtui.errors import InputError
from tdtui.timeline.saved import open_saved, save_run
from tdtui.worlds.load import load_world
from tdtui.worlds.policy_file import decode_policy, load_policy

LAKE, GYM_LAKE, STUDENT = map(load_world, ["frozen-lake", "gym:FrozenLake-v1", "student"])
LAKE_ORDER = ["left", "down", "right", "up"]
Q = np.random.default_rng(0).normal(size=(16, 4)).round(4)
CELLS = [f'"({row}, {column})"' for row in range(4) for column in range(4)]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def format_sheet(header="", labels=None, values=Q, delimiter=",", number_format="{}"):
    rows = [delimiter.join(map(number_format.format, row)) for row in values.tolist()]
    if labels:
        rows = [f"{label}{delimiter}{row}" for label, row in zip(labels, rows, strict=True)]
    return "\n".join([header, *rows])


def read_policy(content, world, order=None):
    if isinstance(content, str):
        (path := Path("q.csv")).write_text(content, "utf-8")
    else:
        np.save(path := Path("q.npy"), content)
    return decode_policy(load_policy(path, world, order), world)[1]


def assert_is_greedy_on_lake(mask):
    for state in np.flatnonzero(LAKE.table.is_actionable):
        assert np.array(LAKE.actions)[mask[state]].tolist() == [LAKE_ORDER[Q[state].argmax()]]


NAMED_TABLES = {
    "index": format_sheet("State,Left,Down,Right,Up", range(16)),
    "index from 1": format_sheet("s,L,D,R,U", range(1, 17)),
    "reversed": format_sheet(",↑,→,↓,←", range(15, -1, -1), Q[::-1, ::-1]),
    "savetxt header": format_sheet("# left down right up", None, Q, " ", "{:.18e}"),
    "cells": format_sheet("My agent\n\n,Q_west,Q_south,Q_east,Q_north", CELLS),
    "two indices": format_sheet("row,col,left,down,right,up", [cell[2:-2] for cell in CELLS]),
    "decimal commas": format_sheet("left;down;right;up", delimiter=";").replace(".", ","),
    "transposed": format_sheet(",".join(["", *map(str, range(16))]), LAKE_ORDER, Q.T),
    "long form": "state,action,q\n"
    + "".join(f"{S},{LAKE_ORDER[A]},{value}\n" for (S, A), value in np.ndenumerate(Q)),
}
NUMBERED_TABLES = {
    "npy": Q,
    "npy by cell": Q.reshape(4, 4, 4).astype(np.float32),
    "savetxt": format_sheet(delimiter=" ", number_format="{:.18e}"),
    "pandas": format_sheet(",0,1,2,3", range(16)),
    "pandas without index": format_sheet("0,1,2,3"),
    "pandas without header": format_sheet(labels=range(16)),
    "reordered numbers": format_sheet("state,a3,a2,a1,a0", range(16), Q[:, ::-1]),
    "action numbers": "state,action\n" + "".join(f"{S},{Q[S].argmax()}\n" for S in range(16)),
}


@pytest.mark.parametrize("name", NAMED_TABLES)
def test_header_gives_the_action_order(name):
    assert_is_greedy_on_lake(read_policy(NAMED_TABLES[name], LAKE))


@pytest.mark.parametrize("name", NUMBERED_TABLES)
def test_environment_or_flag_gives_the_action_order(name):
    assert_is_greedy_on_lake(read_policy(NUMBERED_TABLES[name], GYM_LAKE))
    assert_is_greedy_on_lake(read_policy(NUMBERED_TABLES[name], LAKE, LAKE_ORDER))
    with pytest.raises(InputError, match="--actions"):
        read_policy(NUMBERED_TABLES[name], LAKE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_sheet("haut,bas,gauche,droite"), "--actions"),
        (format_sheet("up,down,left,rihgt"), "line 1.*no column for right"),
        (format_sheet(values=Q.reshape(4, 16)), "ambiguous"),
        (format_sheet(values=Q[:15]), "is 15x4, but .* 16x4 or 4x4x4"),
        (format_sheet(",L,D,R,U", range(14), Q[:14]), "14x4"),
        (format_sheet(",L,D,R,U", [1, *range(1, 16)]), "line 3.*line 2 too"),
        (format_sheet(",L,D,R,U", range(1, 16), Q[1:]), r"no row for the state \(0,0\)"),
        (np.where(Q[0, 1] == Q, np.nan, Q), "no value for down"),
        (np.array({0: [1, 2]}), "pickled"),
        (Q.astype(complex), "real numbers"),
    ],
)
def test_invalid_q_table_is_rejected(content, message):
    with pytest.raises(InputError, match=message):
        read_policy(content, GYM_LAKE)


def test_sheet_with_a_row_for_each_grid_row_equals_the_array():
    maze = load_world("maze")
    values = np.random.default_rng(0).normal(size=(6, 9, 4))
    mask = read_policy(format_sheet(values=values.reshape(6, -1)), maze, maze.actions)
    assert (mask == read_policy(values, maze, maze.actions)).all()
    assert mask[0].argmax() == values[0, 0].argmax()


def test_pickle_archive_and_oversized_array_are_not_read():
    Path("q.pkl").write_bytes(pickle.dumps(Q))
    np.savez("q.npz", Q)
    with Path("huge.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 4)}
        np.lib.format.write_array_header_1_0(file, header)
    for name, message in {"q.pkl": "a pickle", "q.npz": "np.save", "huge.npy": "damaged"}.items():
        with pytest.raises(InputError, match=message):
            load_policy(name, GYM_LAKE)


def test_taxi_q_table_gives_its_exact_return():
    taxi = load_world("gym:Taxi-v4")
    optimal_Q = tdtui.solve(taxi).Q
    for table in (optimal_Q, optimal_Q.reshape(5, 5, 5, 4, 6)):
        assert tdtui.solve(taxi, policy=table).expected_return == pytest.approx(7.93)
    results = tdtui.run(
        taxi, policy=optimal_Q[:, ::-1], actions=taxi.actions[::-1], epsilon=0, episodes=5
    )
    assert results[0].mean_return.min() > 0
    with pytest.raises(InputError, match=r"never ends.*within 200 steps is −200"):
        tdtui.solve(taxi, policy=np.eye(6)[[0] * 500])


@pytest.mark.parametrize(
    "text",
    [
        "State;Action\nclass 1;study\nClass 2;sleep\nclass 3;pub\nclass 3;study\nphone;quit\n",
        ",quit,pub,sleep,phone,study\n"
        "phone,1,9,9,0,9\nclass 3,,2,,,2\nclass 2,,,0,,-1\nclass 1,-inf,,,-3,-2\n",
    ],
)
def test_policy_for_named_states_is_evaluated_and_saved(text):
    Path("mine.csv").write_text(text)
    # V(class 3) = (10 + 1 + 0.2·(−2) + 0.4·0 + 0.4·V(class 3)) / 2
    np.testing.assert_allclose(tdtui.solve(STUDENT, policy="mine.csv").V, [-2, 0, 6.625, -2, 0])
    policy = load_policy("mine.csv", STUDENT)
    save_run(make_run(STUDENT, policy=policy), "run.tdrun")
    assert open_saved("run.tdrun").lanes[0].settings.policy == policy


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action\nclass 1,pub\n", "line 2: the state class 1 has no action pub"),
        ("state,action\nphon,quit\n", "line 2.*Did you mean phone"),
        ("state,action\nclass 1,study\n", "no row for the state class 2"),
        ("state,action,p\nphone,quit,0.9\nphone,phone,0.1\n", "line 3.*equally likely"),
        (">>v\n", "header state,action"),
    ],
)
def test_invalid_policy_rows_are_rejected(text, message):
    with pytest.raises(InputError, match=message):
        read_policy(text, STUDENT)


@run_async_test
async def test_app_asks_for_the_action_order():
    np.save("q.npy", Q)
    async with launch_app(make_run(LAKE)) as driver:
        await driver.press("p down down down enter enter")
        assert "Gymnasium's lake" in driver.text
        await driver.press("down enter")
        assert_is_greedy_on_lake(decode_policy(driver.session.lane.settings.policy, LAKE)[1])
