import json
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.lockstep import make_run

from tdtui.errors import InputError
from tdtui.timeline.edits import Drive, SetValue
from tdtui.timeline.jobs import finish
from tdtui.timeline.saved import is_saved_run, open_run, open_saved, save_run

RELEASED_RUNS_DIRECTORY = Path(__file__).with_name("released")  # files that the first release saved
VERSION_1_PATH = RELEASED_RUNS_DIRECTORY / "lecture.tdrun"


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite_archive(source, target, change=lambda data: None, **replacements):
    """Copy `source` to `target`, applying `change` to its JSON and `replacements` by member."""
    members = read_members(source)
    data = json.loads(members["run.json"])
    change(data)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (members | {"run.json": json.dumps(data)} | replacements).items():
            archive.writestr(name, content)
    return target


def test_version_1_file_opens_with_full_history():
    run = open_saved(VERSION_1_PATH)
    assert (run.tick, run.frontier_tick, run.has_manual_edits) == (400, 600, False)
    assert [breakpoint.text for breakpoint in run.breakpoints] == ["fall", "update=2,3,up"]
    assert [(logged.tick, logged.edit.describe(run.world)) for logged in run.all_edits] == [
        (1, "drove right"),
        (100, "set the value of (2,3), up to −7.50"),
        (200, "edited the world"),
        (300, "froze the policy"),
        (500, "n → inf"),
    ]
    assert (
        run.lanes[1].values.astype("<f8").tobytes() == read_members(VERSION_1_PATH)["present/1/Q"]
    )


@pytest.mark.parametrize(
    "name", ["one-step", "with-memory", "decay", "switching", "from-saved-values"]
)
def test_released_runs_replay_bit_for_bit(name):
    path = RELEASED_RUNS_DIRECTORY / f"{name}.tdrun"
    run = finish(open_run(path))
    assert run.notice is None
    end = run.tick
    finish(run.seek(0))
    assert run.tick == (300 if name == "from-saved-values" else 0)
    run.forward(end - run.tick)
    for index, lane in enumerate(run.lanes):
        assert lane.values.astype("<f8").tobytes() == read_members(path)[f"present/{index}/Q"]


def test_save_requires_overwrite_and_clears_has_manual_edits(tmp_path):
    run, path = make_run("sarsa"), tmp_path / "lecture"
    path.write_text('{"step": 0}\n')
    run.apply(Drive(0))
    with pytest.raises(InputError, match="already exists"):
        save_run(run, path)
    assert (path.read_text(), run.has_manual_edits, is_saved_run(path)) == (
        '{"step": 0}\n',
        True,
        False,
    )
    save_run(run, path, overwrite=True)
    assert (run.has_manual_edits, is_saved_run(path)) == (False, True)
    finish(run.seek(0))
    run.apply(SetValue(0, 0, 1.0))
    assert run.has_manual_edits


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.update(version=3), "newer tdtui"),
        (lambda data: data.pop("edits"), "'edits' must be of type list, but is missing"),
        (lambda data: data["edits"].reverse(), "'tick' must be a number"),
        (lambda data: data["edits"][0].update(action=8), "there is no action 8"),
        (lambda data: data["present"].update(tick=10**14), "'tick' must be a number"),
        (lambda data: data["frontier"].update(tick=10**12), "more steps than frontier.episodes"),
        (
            lambda data: data["present"]["lanes"][0].update(episodes=10**7),
            "must have 160,008 bytes, not 72",
        ),
        (lambda data: data["present"]["lanes"][0].update(S=37), "no agent can act"),
        (lambda data: data["world"].update(rows=["S" * 300]), "256"),
    ],
)
def test_invalid_json_error_names_the_key(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        finish(open_run(rewrite_archive(VERSION_1_PATH, tmp_path / "a.tdrun", change)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bytes(10**6), "has 1,000,000 bytes, over the limit"),
        (np.full(192, np.nan).tobytes(), "non-finite"),
    ],
    ids=["long", "nan"],
)
def test_invalid_array_error_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        finish(
            open_run(
                rewrite_archive(VERSION_1_PATH, tmp_path / "a.tdrun", **{"present/0/Q": content})
            )
        )


def test_missing_or_foreign_file_error_names_the_cause(tmp_path):
    path = tmp_path / "a.tdrun"
    with pytest.raises(InputError, match="cannot read"):
        finish(open_run(path))
    path.write_text("S..G")
    with pytest.raises(InputError, match="not a saved run"):
        finish(open_run(path))


def is_rejected(path):
    try:
        open_saved(path)
    except InputError:
        return True
    return False


def test_corrupt_bytes_raise_only_input_error(tmp_path):
    rng, content, path = random.Random(0), VERSION_1_PATH.read_bytes(), tmp_path / "a.tdrun"
    rejection_count = 0
    for _ in range(100):
        offset = rng.randrange(len(content))
        path.write_bytes(content[:offset])
        assert is_rejected(path)
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 255]) + content[offset + 1 :])
        rejection_count += is_rejected(path)
    assert rejection_count > 50  # the rest hit bytes that zip does not use, such as dates


def iterate_locations(data):
    """Yield (container, key) for every value nested in the JSON `data`."""
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from iterate_locations(data[key])


@pytest.fixture(scope="module")
def version_2(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "a.tdrun"
    run = make_run("n-step-sarsa", "sarsa-lambda", "dyna-q", "td")
    run.forward(30)
    run.apply(Drive(0))
    save_run(run, path)
    run = open_saved(path)
    run.forward(3)
    save_run(run, path, overwrite=True)
    return path


@pytest.mark.parametrize("version", [1, 2])
def test_wrong_value_types_raise_only_input_error(tmp_path, version_2, version):
    rng, source = random.Random(0), VERSION_1_PATH if version == 1 else version_2

    def replace_value(data):
        record, key = rng.choice(list(iterate_locations(data)))
        record[key] = rng.choice([None, -1, 10**400, 0.5, float("nan"), "x", [], [[]], {}, True])

    assert (
        sum(is_rejected(rewrite_archive(source, tmp_path / "a", replace_value)) for _ in range(150))
        > 100
    )


@pytest.mark.parametrize("name", ["0/window", "1/traces", "2/model", "0/chosen"])
@pytest.mark.parametrize("number", [48, -2, 0.5])
def test_out_of_range_memory_index_is_rejected(tmp_path, version_2, name, number):
    numbers = np.frombuffer(read_members(version_2)[f"present/{name}"]).copy()
    numbers[0] = number
    corrupt_path = rewrite_archive(
        version_2, tmp_path / "a", **{f"present/{name}": numbers.tobytes()}
    )
    with pytest.raises(InputError, match=f"{name} must hold"):
        open_saved(corrupt_path)
