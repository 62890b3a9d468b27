import re

import pytest

from tdtui.errors import InputError
from tdtui.worlds.description import describe_parse_result
from tdtui.worlds.grid import Rewards
from tdtui.worlds.load import load_world

ROWS = ("S..#", ".XH.", "C..G")
CANONICAL_TEXT = "\n".join(ROWS) + "\n"


def join_rows(separator, floor=".", prefix="", suffix=""):
    rows = (separator.join(row).replace(".", floor) for row in ROWS)
    return "".join(f"{prefix}{row}{suffix}\n" for row in rows)


def to_full_width(text):
    return "".join(chr(ord(char) + 0xFEE0) if char > " " else char for char in text)


TEXT_BY_FORMAT = {
    "clean": CANONICAL_TEXT,
    "byte-order mark": "\ufeff" + CANONICAL_TEXT,
    "utf-16": CANONICAL_TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + CANONICAL_TEXT).encode("utf-16-be"),
    "crlf": CANONICAL_TEXT.replace("\n", "\r\n"),
    "cr": CANONICAL_TEXT.replace("\n", "\r"),
    "python's csv on windows": join_rows(",").replace("\n", "\r\r\n"),
    "no final newline": CANONICAL_TEXT.rstrip(),
    "fenced": f"```text\n{CANONICAL_TEXT}```\n",
    "indented": join_rows("", prefix="    "),
    "indented by tabs": join_rows("", prefix="\t"),
    "spaced and indented by tabs": join_rows(" ", prefix="\t"),
    "trailing spaces": join_rows("", suffix="  \t"),
    "empty lines around": f"\n \n{CANONICAL_TEXT}\n\n",
    "title": f"Week 3, part 2; mazes\n\n{CANONICAL_TEXT}",
    "spaces": join_rows(" "),
    "lower case": CANONICAL_TEXT.lower(),
    "f for floor": join_rows("", "F"),
    "commas": join_rows(","),
    "commas and spaces": join_rows(", "),
    "trailing commas": join_rows(",", suffix=","),
    "semicolons": join_rows(";", ""),
    "tabs": join_rows("\t", ""),
    "tabs and indentation": join_rows("\t", prefix="\t"),
    "quoted": join_rows('","', "", '"', '"'),
    "sep line": "sep=;\n" + join_rows(";", ""),
    "sheet title": "My world,,,\n,,,\n" + join_rows(",", ""),
    "sheet margin": ",,,,,\n" + join_rows(",", prefix=",", suffix=",") + ",,,,,\n",
    "full-width": to_full_width(join_rows(" ")).replace(" ", "\u3000"),
    "full-width lower case and commas": to_full_width(join_rows(",").lower()),
    "copied from slides": join_rows(" ", suffix="\u200b").replace("\n", "\v"),
    "japanese stops": join_rows("、", "。"),
}


@pytest.mark.parametrize("name", ["map.txt", "map.csv", "MAP.TSV"])
@pytest.mark.parametrize("format_name", TEXT_BY_FORMAT)
def test_map_parses_in_common_formats(load, format_name, name):
    assert load(TEXT_BY_FORMAT[format_name], name).rows == ROWS


@pytest.mark.parametrize(
    "format_name", ["crlf", "indented", "spaces", "lower case", "full-width", "commas"]
)
def test_map_parses_inside_toml(load, format_name):
    assert load(f'\ufeffmap = """\r\n{TEXT_BY_FORMAT[format_name]}  """', "map.toml").rows == ROWS


def test_bare_map_has_default_dynamics(load):
    world = load(CANONICAL_TEXT, "river.txt")
    assert (world.name, world.title, world.move_count, world.defaults) == (
        "river.txt",
        "river",
        4,
        {},
    )
    assert world.rewards == Rewards(step=-1, goal=-1, forbidden=-10, cliff=-100, hole=-100)


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("崖の世界（第２回）\n\nS.G", "崖の世界（第２回）"),
        ('"Cliff, small",,\n,,\nS,,G', "Cliff, small"),
        ("[bold]\x1b[2J\n\nS.G", "[bold]\ufffd[2J"),
        ("CS\n\nS.G", "CS"),
    ],
)
def test_title_is_sanitized(load, text, title):
    world = load(text)
    assert (world.title, world.rows) == (title, ("S.G",))


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("name", ["map.csv", "map.txt"])
@pytest.mark.parametrize("rows", [("...", "...", "SCG"), ("S..", "...", "..G", "...")])
def test_empty_spreadsheet_rows_are_floor(load, delimiter, name, rows):
    text = "".join(delimiter.join(row).replace(".", "") + "\n" for row in rows)
    assert load(text, name).rows == rows
    assert load(f"Title{delimiter * 2}\n{delimiter * 2}\n{text}", name).rows == rows


@pytest.mark.parametrize(
    ("text", "legend", "rows"),
    [
        ("2 0 1\n0 0 3", ["wall=1", "floor=0", "start=2", "goal=3"], ("S.#", "..G")),
        ("201\n003", {"wall": "1", "floor": "0", "start": "2", "goal": "3"}, ("S.#", "..G")),
        ("sxXg", ["cliff=x"], ("SCCG",)),
        ("SwWG", ["wall=w", "floor=W"], ("S#.G",)),
        ("S|+G", ["wall=|", "wall=+"], ("S##G",)),
        ("S -1 1 10", ["hole=-1", "floor=1", "goal=10"], ("SH.G",)),
        ("start,,wall,Goal", ["start=start", "wall=wall", "goal=goal"], ("S.#G",)),
        ("S,=G", ["floor=,", "wall=="], ("S.#G",)),
        ("S🌊G", ["hole=🌊"], ("SHG",)),
        ("Pond\n  \nS G\n", ["floor=space"], ("S.G",)),
        ("   \nS G\n", ["floor=space"], ("...", "S.G")),
        ("A maze\n\n  ##### \n  #S G#\n  #####  \n ", ["floor=space"], ("#####", "#S.G#", "#####")),
    ],
)
def test_legend_maps_symbols(load, text, legend, rows):
    assert load(text, legend=legend).rows == rows


@pytest.mark.parametrize(
    ("legend", "message"),
    [
        (["wall"], "KIND=SYMBOL"),
        (["wal=1"], "Did you mean wall?"),
        (["1=wall"], "'wall=1'"),
        (["wall=1", "floor=1"], "two meanings"),
    ],
)
def test_invalid_legend_is_rejected(load, legend, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(CANONICAL_TEXT, legend=legend)


@pytest.mark.parametrize(
    ("text", "line", "column", "message"),
    [
        ("S..\n . 1 G", 2, 4, "unknown symbol '1'.*--legend"),
        ("0 1\n2 3", 1, 1, r"unknown symbol '0' \(also '1', '2', '3'\)"),
        ("S,,\n,wall,G", 2, 2, "unknown symbol 'wall'"),
        ("S.\x1bG", 1, 3, r"unknown symbol '\\x1b'"),
        ("S…\n…G", 1, 2, "three dots"),
        ('["SFF",\n "HFG"]', 1, 1, "without commas, quotes or brackets"),
        ("My world\nS.G", 1, 1, "empty line after it"),
        ('map = """\nS.G\n"""', 1, 1, r"name the file \*.toml"),
        ("S...\n..\n...G", 2, 3, "2 cells, but others have 4. Add 2"),
        ("S    G", 1, 1, "no floor.*floor=space"),
        ("S#  G\n##  #", 1, 1, "no floor.*floor=space"),
        ("  G\nS  ", 2, 1, "no floor.*floor=space"),
        ("  G\nS##", 2, 2, "floor=space"),
        ("S.. ..G", 1, 5, "2 rows on one line"),
        (",0,1\n0,S,.\n1,.,?", 3, 3, "unknown symbol"),
        ("S.. .H. ..G", 1, 5, "3 rows on one line"),
        (">>v\n^#G", 1, 1, "give it with --policy"),
        ("S..\n....\n..G", 2, 4, "Remove 1"),
        ("S,,\n,\n,,G", 2, 3, "2 cells"),
        ("#####\n#S  #\n#  G#\n#####", 2, 6, "floor=space"),
        ("\n...\n..G", 2, 1, "no start"),
        ("S..\n...\n\n..G", 3, 1, "empty line splits"),
        ("...\n\nS.G", 2, 1, "makes the row above it a title"),
        (" \n", 1, 1, "no map"),
        ("S" + "." * 256, 1, 1, "257 columns.*256"),
        ("S\n" * 257, 1, 1, "257 rows.*256"),
        ("S.G\n.é.".encode("cp1252"), 2, 2, "Save it as UTF-8"),
    ],
)
def test_map_error_reports_location_and_fix(load, text, line, column, message):
    with pytest.raises(InputError, match=f"^map.txt, line {line}, column {column}: .*{message}"):
        load(text)


DIGIT_LEGEND = ["floor=0", "wall=1", "start=2", "goal=3"]


@pytest.mark.parametrize(
    "text",
    [
        ",0,1,2\n0,2,0,1\n1,0,0,3",
        "row;1;2;3\n1;2;0;1\n2;0;0;3",
        "   0  1  2\n0  2  0  1\n1  0  0  3",
        "2.0,0.0,1.0\n0.0,0.0,3.0",
        "2. 0. 1.\n0. 0. 3.",
        "2.0e+00 0.0e+00 1.0e+00\n0.0e+00 0.0e+00 3.0e+00",
    ],
)
def test_numeric_map_parses_in_pandas_and_numpy_formats(load, text):
    assert load(text, legend=DIGIT_LEGEND).rows == ("S.#", "..G")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,2\n2,0,1\n0,0,3", "line 1 counts 0, 1, 2, like a header"),
        ("0,2,0\n1,0,1\n2,0,3", "the first column counts"),
        ("2 10 0\n0 10 3", "unknown symbol '10'"),
    ],
)
def test_ambiguous_numeric_map_is_rejected(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text, legend=DIGIT_LEGEND)


@pytest.mark.parametrize(
    ("text", "legend", "rows", "warnings"),
    [
        ("S . G\n# . .", None, ("S.G", "#.."), []),
        (",,,\n,S,.,G", None, ("S.G",), []),
        ("0,1,2\n0,0,3", DIGIT_LEGEND, (".#S", "..G"), []),
        ("0,1,2\nS,.,G", None, ("S.G",), ["Line 1 was taken for numbering"]),
        ("1,S,G\n2,.,.", None, ("SG", ".."), ["The first column was taken for numbering"]),
        ("0,1\n2,3", DIGIT_LEGEND, (".#", "SG"), ["Line 1 was read as cells"]),
        ("S,,G,\n#,,,", None, ("S.G.", "#..."), ["floor: 1 empty column on the right"]),
        (",,\n,,\n,S,G", None, ("...", "...", ".SG"), ["2 empty rows at the top, 1 empty col"]),
        ("Pond,,\n,,\nS,,G", None, ("S.G",), ["line 2 for the gap"]),
        ("S. .G\n.. ..", None, ("S..G", "...."), ["spaces in line 1 were skipped"]),
        ("SXG", None, ("SXG",), ["can be entered.*wall=X"]),
        ("SXG", ["wall=X"], ("S#G",), []),
        ("SXG", ["forbidden=X"], ("SXG",), []),
    ],
)
def test_ambiguous_map_produces_warning(load, text, legend, rows, warnings):
    world = load(text, legend=legend)
    assert world.rows == rows
    for expected, actual in zip(warnings, describe_parse_result(world)[1:], strict=True):
        assert re.search(expected, actual)


def test_parse_result_lists_size_and_cell_counts(load):
    world = load('map = ["S.#T", "..#G"]\nsymbols.T.name = "mud"', "w.toml")
    assert describe_parse_result(world) == [
        "Read w.toml as 2 rows by 4 columns: 1 start, 1 goal, 3 floor cells, 2 walls, "
        "1 cell of mud."
    ]
    assert describe_parse_result(load_world("cliff")) == []
