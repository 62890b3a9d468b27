from dataclasses import replace

import pytest
from support.small_worlds import BUILTIN_GRIDS

from tdtui.errors import InputError
from tdtui.worlds.editing import make_blank_world
from tdtui.worlds.formats.writer import describe_overwrite_loss, save_world
from tdtui.worlds.load import load_world


@pytest.mark.parametrize("name", BUILTIN_GRIDS)
def test_builtin_world_round_trips_through_toml(tmp_path, name):
    save_world(load_world(name), tmp_path / "w.toml")
    assert replace(load_world(tmp_path / "w.toml"), name=name) == load_world(name)


@pytest.mark.parametrize(
    ("name", "message"), [("w.txt", "wind, rewards"), ("w.csv", "wind"), ("w.json", "ends in")]
)
def test_save_rejects_lossy_format(tmp_path, name, message):
    with pytest.raises(InputError, match=f"{message}.*Save it as w.toml"):
        save_world(load_world("windy"), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_csv_title_escapes_formula(tmp_path):
    save_world(replace(make_blank_world(1, 3), title="=1+1"), tmp_path / "w.csv")
    assert (tmp_path / "w.csv").read_text() == "'=1+1\n\nS,.,G\n"
    assert load_world(tmp_path / "w.csv").title == "=1+1"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("w.txt", "Title\r\n\r\nS.#G", None),
        ("w.txt", "", None),
        ("w.txt", "s . g\n", "its layout"),
        ("w.txt", "Dear diary", "all that it holds"),
        ("w.toml", 'map = """\nS#G\n"""\n', None),
        ("w.toml", 'map = "S#G"\n', "its layout"),
        ("w.toml", 'map = "S#G" # mine\n', "its comments"),
    ],
)
def test_overwrite_loss_names_discarded_content(tmp_path, name, text, expected):
    assert describe_overwrite_loss(tmp_path / name) is None
    (tmp_path / name).write_bytes(text.encode())
    actual = describe_overwrite_loss(tmp_path / name)
    assert actual is None if expected is None else actual.startswith(expected)
