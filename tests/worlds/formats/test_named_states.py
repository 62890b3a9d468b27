"""MDPs with named states, from TOML and CSV, and inside a saved run."""

import base64
import json
import re
import sys
import zipfile
import zlib
from dataclasses import replace

import numpy as np
import pytest
from support.app_driver import make_run

import tdtui
from tdtui.cli import main
from tdtui.errors import InputError
from tdtui.timeline.saved import open_saved, save_run
from tdtui.worlds.description import describe_reachability_problems
from tdtui.worlds.formats.serialization import deserialize_world, serialize_world
from tdtui.worlds.load import load_world

TOML = """\
start = "home"
terminal = ["work"]
transitions = [
  ["home", "walk", 0.8, "gate", -1.5],
  ["home", "walk", 0.2, "home", -1],
  ["gate", "walk", 1, "work", 1200],
  ["gate", "back", 1, "home", 0],
]
"""
HEADER = "state,action,probability,next_state,reward\n"
CSV = f"""{HEADER}\
home,walk,0.8,gate,-1.5
home,walk,0.2,home,-1
gate,walk,1,work,1200
gate,back,1,home,0
"""
HOME_VALUE = 1200 - 1.5 - 0.2 / 0.8


def map_rows(convert):
    return "".join(convert(line.split(",")) + "\n" for line in CSV.splitlines())


SEMICOLON_CSV = CSV.replace(",", ";").replace(".", ",")
SHEETS = {
    "BOM and CRLF": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "decimal commas": "sep=;\n" + SEMICOLON_CSV.replace("1200", "1.200"),
    "thousands": CSV.replace("1200", '"1,200"'),
    "quotes": map_rows(lambda cells: ", ".join(f'"{cell}"' for cell in cells)),
    "margins": "Commute,,\n,,\n" + map_rows(lambda cells: f",{' , '.join(cells)},,\n,,,"),
    "column order": map_rows(lambda cells: ",".join(reversed(cells))),
    "header spelling": CSV.replace(HEADER, "State, ACTION ,Prob.,Next State,Reward ($)\n"),
    "pandas index": map_rows(lambda cells: ",".join(["7" * (cells[0] != "state"), *cells])),
    "number formats": CSV.replace("0.8", "80%").replace("0.2", "1/5").replace("-", "−"),
    "repeated outcome": CSV.replace("gate,back,1,home,0\n", "gate,back,.5,home,0\n" * 2),
    "impossible outcome": CSV + "gate,back,0,work,5\n",
}


def test_toml_and_csv_give_the_same_values(load):
    world = load(TOML, "commute.toml")
    assert (world.states, world.actions) == (("home", "gate", "work"), ("walk", "back"))
    assert tdtui.solve(world).start_value == pytest.approx(HOME_VALUE)
    assert replace(load(CSV, "commute.csv"), name=world.name) == world


@pytest.mark.parametrize("name", SHEETS)
def test_sheet_variant_equals_clean_file(load, name):
    world = load(SHEETS[name], "commute.csv")
    assert world == load(CSV, "commute.csv")
    assert not world.parse_warnings


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        (["0.33"] * 3, [1 / 3] * 3),
        (["66.7%", "16.7%", "16.7%"], [2 / 3, 1 / 6, 1 / 6]),
        (["0.5137", "0.3012", "0.1850"], np.array([5137, 3012, 1850]) / 9999),
    ],
)
def test_rounded_probabilities_are_corrected_with_a_warning(load, probabilities, expected):
    rows = "".join(f"A,go,{text},{index},0\n" for index, text in enumerate(probabilities))
    world = load(HEADER + rows, "rounded.csv")
    outcome_range = world.table.get_outcome_range(world.find_state("A"), 0)
    assert world.table.outcomes.probability[outcome_range] == pytest.approx(expected, abs=1e-15)
    assert "adjusted" in world.parse_warnings[0]


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (TOML, "0.2", "0.19", "line 4.*walk in the state home sum to 0.99"),
        (TOML, '1, "home"', '1, "hom"', "line 7, column 23.*Did you mean home"),
        (TOML, 'start = "home"\n', "", "line 2.*no start"),
        (TOML, '"home"\n', '"hone"\n', "line 1.*Did you mean home"),
        (TOML, '"home"\n', '"work"\n', "line 1.*cannot be a start"),
        (TOML, '"home"\n', "{ home = 0.5, gate = 0.4 }\n", "line 1.*sum to 0.9"),
        (TOML, '["work"]', '["work", "gate"]', "line 6.*gate is terminal"),
        (TOML, ", 1200]", "]", "line 6.*must be .state, action"),
        (TOML, "1200", "nan", "line 6.*reward must be"),
        (TOML, "transitions", "transition", "line 3.*Did you mean transitions"),
        (TOML, "terminal", "slip = 0.1\nterminal", "line 2.*for grids"),
        (TOML, "terminal", "gamma = 0.9\nterminal", "line 2.*under .defaults"),
        (CSV, "0.2", "0.1", "line 2.*sum to 0.9"),
        (CSV, "0.2", "-0.2", "line 3.*from 0 to 1"),
        (CSV, "0.2", "05-Jan", "line 3.*into a date"),
        (CSV, "0.2", "0,2", "line 3.*more cells"),
        (CSV, "1,home", "1,Home", "line 5.*different states"),
        (CSV, "gate,back", ",back", "line 5.*state is empty"),
        (CSV, ",reward", "", "line 1.*no reward column"),
        (CSV, HEADER, "", "line 1.*needs the header"),
        (HEADER + "A,go,1,B,5\n", "5", '"1,000"', "line 2.*1000 or 1"),
    ],
)
def test_invalid_file_is_reported_at_its_line(load, text, old, new, message):
    with pytest.raises(InputError, match=message):
        load(text.replace(old, new), "mine.toml" if text is TOML else "mine.csv")


def test_likely_typos_in_a_sheet_get_warnings(load):
    world = load(CSV.replace("0.8,gate", "0.8,gatte"), "commute.csv")
    assert re.match("Line 2.*Did you mean gate", world.parse_warnings[0])
    assert describe_reachability_problems(world) == ["No episode reaches gate."]


def test_terminated_column_ends_the_episode(load):
    text = "state,action,probability,next_state,reward,done\nA,go,1,A,3,True\n"
    assert tdtui.solve(load(text, "once.csv")).start_value == 3


def test_tuple_states_have_components(load):
    rows = '(10, low),up,1,"(9,high)",0\n"(9, high)",up,1,(9,low),1\n'
    world = load(HEADER + rows, "stock.csv")
    assert [(part.labels, part.indices) for part in world.components] == [
        (("9", "10"), (1, 0, 0)),
        (("low", "high"), (0, 1, 0)),
    ]
    assert not load(HEADER + rows.replace("(9,low)", "end"), "stock.csv").components
    text = 'start = [0, 0]\nterminal = [[0, 1]]\ncomponents = ["x", "y"]\n'
    world = load(text + 'transitions = [[[0, 0], "go", 1, [0, 1], 0]]', "pair.toml")
    assert [part.name for part in world.components] == ["x", "y"]


def test_numbered_states_are_sorted_and_keep_their_start(load):
    world = load(HEADER + "2,go,1,10,0\n10,go,1,0,0\n", "chain.csv")
    assert (world.states, world.table.outcomes.start_states.tolist()) == (("0", "2", "10"), [1])


@pytest.mark.parametrize(
    ("row", "limit", "message"), [("{0},go", 65_536, "65,536 states"), ("0,{0}", 32, "32 actions")]
)
def test_limit_is_accepted_and_one_more_is_refused(load, row, limit, message):
    def make_sheet(count):
        return HEADER + "".join(f"{row.format(index)},1,0,0\n" for index in range(count))

    world = load(make_sheet(limit), "large.csv")
    assert limit in world.table.shape
    data = json.dumps(serialize_world(world))
    assert len(data) < 2**20
    assert deserialize_world(json.loads(data)) == world
    with pytest.raises(InputError, match=f"line {limit + 2}: .*{message}"):
        load(make_sheet(limit + 1), "large.csv")


def test_solve_json_follows_the_states(capsys):
    assert main(["solve", "student", "--policy", "random", "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert data["states"] == ["class 1", "class 2", "class 3", "phone", "asleep"]
    assert data["values"] == pytest.approx([-17 / 13, 35 / 13, 96 / 13, -30 / 13, 0])
    assert data["q"][1] == [pytest.approx(70 / 13), None, 0, None, None]


def test_run_prints_exports_and_plots_named_states(capsys, tmp_path):
    arguments = ["run", "student", "--algo", "sarsa", "td", "--episodes", "5"]
    assert main([*arguments, "--plot", str(tmp_path / "run.svg")]) == 0
    assert "class 3" in capsys.readouterr().out
    assert "class 3" in (tmp_path / "run.svg").read_text("utf-8")
    data = tdtui.run("student", episodes=5).to_data()
    assert (data["states"][0], data["results"][0]["q"][0][2]) == ("class 1", None)


def test_editor_refuses_named_states(capsys):
    assert main(["edit", "student"]) == 2
    assert "needs a grid" in capsys.readouterr().err


def test_start_distribution_survives_serialization_exactly(load):
    world = load(TOML.replace('"home"\n', '{ home = 0.1, gate = "9/10" }\n'), "commute.toml")
    assert tdtui.solve(world).start_value == pytest.approx(0.1 * HOME_VALUE + 0.9 * 1200)
    assert deserialize_world(json.loads(json.dumps(serialize_world(world)))) == world


def test_saved_taxi_holds_its_table_once_and_opens_without_gymnasium(tmp_path, monkeypatch):
    run, path = make_run("gym:Taxi-v4"), tmp_path / "taxi.tdrun"
    save_run(run, path)
    assert zipfile.Path(path, "run.json").read_bytes().count(b"dropoff") == 1
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    assert open_saved(path).world == run.world


def encode_array(values, dtype):
    return base64.b64encode(zlib.compress(np.array(values, dtype).tobytes())).decode()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("states", ["A"] * 5),
        ("states", ["A", "B"]),
        ("actions", ["study"]),
        ("start", encode_array([0, 0, 0, 0, 1], "<f8")),
        ("start", encode_array([0.2] * 10_000, "<f8")),
        ("start", "not base64"),
        ("components", [{}, {}]),
        ("defaults", {"algo": "rule.py"}),
        ("probability", encode_array([0.5] * 10, "<f8")),
        ("reward", encode_array([np.inf] * 10, "<f8")),
        ("reward", encode_array([0] * 9, "<f8")),
    ],
)
def test_damaged_serialization_is_rejected(key, value):
    data = serialize_world(load_world("student"))
    (data if key in data else data["transitions"])[key] = value
    with pytest.raises(InputError, match="'world' is invalid"):
        deserialize_world(data)
