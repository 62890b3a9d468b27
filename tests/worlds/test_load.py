import io
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tdtui.errors import InputError
from tdtui.timeline.archive import pack_archive
from tdtui.worlds.load import load_world

CANONICAL_TEXT = "S..#\n.XH.\nC..G\n"


def make_zip_archive(*names):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in names:
            archive.writestr(name, "x" * 100)
    return data.getvalue()


@pytest.mark.parametrize(
    ("data", "file_type"),
    [
        (make_zip_archive("[Content_Types].xml", "xl/workbook.xml"), "a spreadsheet workbook"),
        (make_zip_archive("word/document.xml"), "an office document"),
        (pack_archive({}, {}), "a saved run"),
        (b'{"version": 1, "format": "tdtui-trace"}\n' + b"{}\n" * 2**19, "a recorded trace"),
        (b"{\\rtf1 S.G}", "rich text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_error_identifies_other_file_types(load, data, file_type):
    with pytest.raises(InputError, match=f"map.txt is .*{file_type}, not a world"):
        load(data)


def test_load_enforces_size_limits(load):
    assert load(("S" + "." * 255 + "\n") * 256).size == 256 * 256
    with pytest.raises(InputError, match="over 1 MB"):
        load(CANONICAL_TEXT + " " * 2**20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["clif"], "Did you mean cliff?"),
        (["river"], "Did you mean river.txt?"),
        (["rivr.txt"], "Did you mean river.txt?"),
        (["gone/cliff.toml"], "there is no file"),
        ([Path("cliff")], "there is no file cliff"),
        (["."], "cannot read"),
        ([""], "unknown world"),
        (["FrozenLake-v1"], "gym:FrozenLake-v1"),
        (["cliff", ["wall=1"]], "--legend is for map files"),
        (["cliff", None, ["is_slippery=True"]], "--gym-arg is for gym: worlds"),
    ],
)
def test_load_error_explains_unknown_world(load, arguments, message):
    load(CANONICAL_TEXT, "river.txt")
    load(CANONICAL_TEXT, "lake.txt")
    with pytest.raises(InputError, match=re.escape(message)):
        load_world(*arguments)


def test_load_of_builtin_grids_does_not_import_numpy():
    code = (
        "import sys; from tdtui.worlds.load import BUILTIN_WORLDS, load_world;"
        "[load_world(name) for name in BUILTIN_WORLDS if name != 'student'];"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
