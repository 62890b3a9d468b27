import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.small_worlds import BUILTIN_GRIDS

from tdtui.errors import InputError
from tdtui.worlds.grid import World
from tdtui.worlds.load import load_world
from tdtui.worlds.policy_file import load_policy
from tdtui.worlds.policy_grid import PolicyGrid

WORLD = World("w", ("S..#", ".X..", "C..G"))
ROWS = (">>v#", "^<>v", "C>>G")
CANONICAL_TEXT = "\n".join(ROWS) + "\n"
EXPECTED_ARROWS = (("→", "→", "↓", ""), ("↑", "←", "→", "↓"), ("", "→", "→", ""))


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, world=WORLD):
        Path("mine.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return PolicyGrid.from_text(load_policy("mine.txt", world))

    return read


def join_rows(separator, prefix="", suffix=""):
    return "".join(prefix.format(n) + separator.join(r) + suffix + "\n" for n, r in enumerate(ROWS))


def replace_arrows(text, *spellings):
    return text.translate(dict(zip(map(ord, "^>v<"), spellings, strict=True)))


def blank_actionless_cells(text):
    return text.translate(str.maketrans("#CG", "   "))


def get_chosen_moves(policy, world, cell):
    chosen = policy.to_action_mask(world)[world.to_state(cell)]
    return [action for action, is_chosen in zip(world.actions, chosen, strict=True) if is_chosen]


TEXT_BY_FORMAT = {
    "clean": CANONICAL_TEXT,
    "arrows": replace_arrows(CANONICAL_TEXT, *"↑→↓←"),
    "emoji": replace_arrows(CANONICAL_TEXT, "⬆️", "➡️", "⬇️", "⬅️"),
    "letters": replace_arrows(CANONICAL_TEXT, *"URDL"),
    "words": replace_arrows(join_rows(" "), "Up", "Right", "Down", "Left"),
    "full-width": replace_arrows(CANONICAL_TEXT, *"＾＞ｖ＜"),
    "windows": "\ufeff" + CANONICAL_TEXT.replace("\n", "\r\n"),
    "powershell": CANONICAL_TEXT.encode("utf-16"),
    "fenced": f"```\n{CANONICAL_TEXT}```\n",
    "indented": join_rows("", prefix="\t  ", suffix=" "),
    "title": f"My policy, version 2\n\n{CANONICAL_TEXT}\n",
    "title with no gap": f"Learned policy:\n{join_rows(' ')}",
    "note below": f"{CANONICAL_TEXT}\nsteps: 5\n",
    "commas": join_rows(","),
    "quoted": join_rows('";"', '"', '"'),
    "empty cells": join_rows("\t").replace("#", "").replace("C", "").replace("G", ""),
    "sheet margin": "Policy,,,,,\n,,,,,\n" + join_rows(",", ",", ",") + ",,,,,\n",
    "pandas": ",0,1,2,3\n" + join_rows(",", "{},"),
    "printed data frame": "   0  1  2  3\n" + join_rows("  ", "{}  "),
    "printed array": str(np.array([list(row) for row in ROWS])),
    "printed lists": "".join(f"{list(row)}\n" for row in ROWS),
    "ruled": join_rows(" | ", "| ", " |\n+---+---+---+---+"),
    "spaces for terminal cells": blank_actionless_cells(CANONICAL_TEXT),
    "spaces as separators and cells": blank_actionless_cells(join_rows(" ", "   ")),
    "printed array with blanks": blank_actionless_cells(str(np.array([list(row) for row in ROWS]))),
    "data frame with blanks": "   0  1  2  3\n" + blank_actionless_cells(join_rows("  ", "{}  ")),
    "aligned words with blanks": replace_arrows(
        blank_actionless_cells(join_rows("~")), "up   ", "right", "down ", "left "
    )
    .replace("\n ~", "\n     ~")
    .replace("~", " "),
    "padded with o": replace_arrows(join_rows(" "), "^ooo", "ooo>", "ovoo", "oo<o").replace(
        "G", "EEEE"
    ),
    "padded with dots": replace_arrows(join_rows(" "), "^...", "...>", ".v..", "..<."),
    "arrows where no agent stands": CANONICAL_TEXT.replace("#", "^").replace("G", "^"),
}


@pytest.mark.parametrize("format_name", TEXT_BY_FORMAT)
def test_from_file_parses_common_formats(read, format_name):
    assert read(TEXT_BY_FORMAT[format_name]) == PolicyGrid("mine.txt", EXPECTED_ARROWS)


def test_action_mask_uses_world_action_order(read):
    assert get_chosen_moves(read(CANONICAL_TEXT), WORLD, (1, 1)) == ["left"]
    walk = load_world("random-walk")
    assert read("E<<>>>G", walk).to_action_mask(walk)[1:6].tolist() == [[1, 0]] * 2 + [[0, 1]] * 3


def test_from_file_parses_diagonals_stay_and_ties(read):
    world = World("w", ("S..", "..G"), move_count=8, can_stay=True)
    policy = read("↘ down-left o\n^> up-right/stay G", world)
    assert [get_chosen_moves(policy, world, world.cell(state)) for state in range(5)] == [
        ["down-right"],
        ["down-left"],
        ["stay"],
        ["up", "right"],
        ["up-right", "stay"],
    ]


KING_MOVE_WORLD = World("w", ("S..G", "...."), move_count=8)
STAY_WORLD = World("w", ("S.G",), move_count=2, can_stay=True)


@pytest.mark.parametrize(
    "text",
    [
        "DR R R G\nU U UR U",
        "dr r r G\nu u ur u",
        "down right,right,right,G\nup,up,up right,up",
        "down right right right G\nup up up right up",
        "down right right      right      G\nup         up         up right   up",
        "down_right right right G\nup up UpRight up",
    ],
)
def test_direction_pair_is_diagonal_with_king_moves(read, text):
    assert read(text, KING_MOVE_WORLD).rows == (("↘", "→", "→", ""), ("↑", "↑", "↗", "↑"))


@pytest.mark.parametrize(
    ("token", "move_count"),
    [("DR", 4), ("down right", 4), ("v>", 8), ("→↓", 8), ("down/right", 8), ("D+R", 8)],
)
def test_tie_is_not_parsed_as_diagonal(read, token, move_count):
    world = replace(KING_MOVE_WORLD, move_count=move_count)
    assert read(f"{token},R,R,G\nU,U,U,U", world).rows[0][0] == "→↓"


@pytest.mark.parametrize(
    ("text", "stay", "expected"),
    [
        ("ooo> oo<o EEEE", True, ("→", "←", "")),
        ("o> <o G", False, ("→", "←", "")),
        ("o> < G", True, ("→○", "←", "")),
        ("→○ ←○ G", True, ("→○", "←○", "")),
        ("ooG", True, ("○", "○", "")),
    ],
)
def test_o_is_padding_or_stay(read, text, stay, expected):
    assert read(text, replace(STAY_WORLD, can_stay=stay)).rows == (expected,)


def test_blank_line_is_row_of_walls(read):
    world = World("w", ("S.G", "###", "S.G"))
    assert read(">>\n\n<>\n", world).rows == (("→", "→", ""), ("", "", ""), ("←", "→", ""))


@pytest.mark.parametrize(
    ("text", "world", "message"),
    [
        (
            "RD R R G\nU U U U",
            KING_MOVE_WORLD,
            "line 1 .* 'RD'.* down-right, or a tie .* or right/down",
        ),
        ("R R R G\nURD U UR U", KING_MOVE_WORLD, r"line 2 .* 'UR'.*\(1,2\).* up-right or up/right"),
        ("↘ R R G\nU U UR U", KING_MOVE_WORLD, "line 2 is ambiguous at 'UR'"),
        (
            "R R R G\nup right up left up",
            KING_MOVE_WORLD,
            "line 2 .* 'up right'.* move up. Put a comma",
        ),
        ("o> <o G", STAY_WORLD, "line 1 .* 'o>'.* Write right/stay or right"),
    ],
)
def test_ambiguity_error_names_line_token_meanings_and_fix(read, text, world, message):
    with pytest.raises(InputError, match=message):
        read(text, world)


def test_blank_in_floor_cell_is_rejected(read):
    with pytest.raises(InputError, match="line 1 has 3 cells"):
        read(" >>v\n^<>v\n >>")


def test_unreachable_cell_needs_no_arrow(read):
    world = World("w", ("SG.",))
    assert get_chosen_moves(read(">G.", world), world, (0, 2)) == list(world.actions)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CANONICAL_TEXT.replace("<", "X"), r"line 2 has 'X' for the cell \(1,1\)"),
        (CANONICAL_TEXT.replace("<", "?"), r"line 2 has '\?' for the cell \(1,1\)"),
        (
            CANONICAL_TEXT.replace("<", "↗"),
            r"up-right at \(1,1\), but this world's moves are up, right",
        ),
        (replace_arrows(CANONICAL_TEXT, *"0123"), "number their actions differently"),
        (CANONICAL_TEXT.replace("<", "<<"), "line 2 has 5 cells, but the map's rows have 4"),
        (CANONICAL_TEXT + ">>>>\n", "4 rows, but the map has 3"),
        ("", "0 rows"),
        (">,>,v\n^,<,>\nC,>,>", "line 1 has 3 cells"),
        pytest.param("," * 10**6 + ">", "1,000,001 cells", id="huge"),
        (b"PK\x03\x04....xl/workbook.xml", "workbook, not a policy"),
    ],
)
def test_invalid_policy_error_names_file_and_location(read, text, message):
    with pytest.raises(InputError, match=f"mine.txt.*{message}"):
        read(text)


def test_fuzzed_policy_raises_only_input_error(read):
    rng, results = random.Random(0), Counter()
    texts = [text for text in TEXT_BY_FORMAT.values() if isinstance(text, str)]
    for _ in range(600):
        text = rng.choice(texts)
        start = rng.randrange(len(text))
        noise = rng.choice([*"^v↗o1,;|\t \n\"'[\x00\x1b/", "", "up"])
        try:
            policy = read(text[:start] + noise + text[start + rng.choice([0, 1, 50]) :])
        except InputError as error:
            assert str(error).isprintable()
            results["rejected"] += 1
        else:
            assert policy.to_action_mask(WORLD).any(axis=1).all()
            results["read"] += 1
    assert min(results["read"], results["rejected"]) > 50


def test_action_mask_rejects_mismatched_world(read):
    policy = read(CANONICAL_TEXT)
    with pytest.raises(InputError, match=r"no arrow at \(0,3\)"):
        policy.to_action_mask(replace(WORLD, rows=("S...", *WORLD.rows[1:])))
    with pytest.raises(InputError, match="3 rows of 4 cells, and the map has 4 of 12"):
        policy.to_action_mask(load_world("cliff"))


@pytest.mark.parametrize("ties", [0, 0.3])
@pytest.mark.parametrize("name", BUILTIN_GRIDS)
def test_policy_round_trips_through_text_and_file(read, name, ties):
    world, rng = load_world(name), np.random.default_rng(0)
    chosen = rng.random(world.table.shape) < ties
    chosen[np.arange(world.size), rng.integers(len(world.actions), size=world.size)] = True
    policy = PolicyGrid.from_action_mask("mine.txt", world, chosen)
    assert (policy.to_action_mask(world) == chosen)[world.has_moves].all()
    assert {PolicyGrid.from_text(policy.text), read(policy.to_map_text(world), world)} == {policy}


@pytest.mark.parametrize("text", ["random", "name\n", "name\n→ →\n→", "name\n→ x"])
def test_from_text_rejects_malformed_text(text):
    with pytest.raises(InputError, match="rows of arrows"):
        PolicyGrid.from_text(text)
