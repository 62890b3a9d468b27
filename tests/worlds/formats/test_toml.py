from pathlib import Path

import pytest

from tdtui.errors import InputError
from tdtui.worlds.grid import Rewards, Symbol, Wind


def test_toml_sets_every_field(load):
    world = load(
        """
        name = "River"
        about = "Wet"
        moves = 8
        stay = true
        slip = 0.2
        gusts = "2/3"
        goal-ends = false
        map = ["S t 1", "~ . G"]
        legend = { wall = 1 }
        [[wind]]
        direction = "Down-Left"
        columns = [0, 1, -2]
        [[wind]]
        direction = "right"
        rows = [3, 0]
        [rewards]
        step = -2
        edge = -5
        [symbols]
        t = { name = "treasure", reward = 7.5, ends = true }
        "~" = {}
        [defaults]
        algo = "n-step-sarsa"
        n = inf
        max_steps = 50
        """,
        "river.toml",
    )
    assert (world.title, world.description, world.rows) == ("River", "Wet", ("ST#", "~.G"))
    assert (world.move_count, world.can_stay, world.is_goal_terminal) == (8, True, False)
    assert (world.slip, world.gusts, world.rewards) == (0.2, 2 / 3, Rewards(step=-2, edge=-5))
    assert world.winds == (Wind("down-left", "column", (0, 1, -2)), Wind("right", "row", (3, 0)))
    assert world.symbols == (
        Symbol("T", 7.5, True, "treasure"),
        Symbol("~", -2, inherits_reward=True),
    )
    assert world.defaults == {"algo": "n-step-sarsa", "n": "inf", "max-steps": 50}


MAP = '# slip = "in a comment"\nmap = """\nS.#\n..G\n"""\n'
WIND = 'direction = "up"\ncolumns = '


@pytest.mark.parametrize(
    ("text", "line", "column", "message"),
    [
        (MAP + "slipp = 0.1", 6, 1, "Did you mean slip"),
        (MAP + "slip = 20", 6, 8, "from 0 to 1"),
        (MAP + "slip = nan", 6, 8, "from 0 to 1"),
        (MAP + "slip = 2/3", 6, 9, "fraction in quotes"),
        (MAP + "slip = 0,2", 6, 9, "decimal"),
        (MAP + "name = “River”", 6, 8, "straight quotes"),
        (MAP + "moves ＝ 8", 6, 7, "half-width"),
        (MAP + "moves = 6", 6, 9, "4 or 8"),
        (MAP + 'stay = "no"', 6, 8, "true or false"),
        (MAP + "alpha = 0.1", 6, 1, r"under \[defaults\]"),
        (MAP + "wind = [0, 1, 0]", 6, 9, r"write \[wind\]"),
        (MAP + "[reward]", 6, 2, "Did you mean rewards"),
        (MAP + "[rewards]\n  gaol = 1", 7, 3, "Did you mean goal"),
        (MAP + "[rewards]\nslip = 0.1", 7, 1, "above the first"),
        (MAP + "rewards.goal = inf", 6, 16, "goal must be a number"),
        (MAP + "rewards = { step = 1, goal = true }", 6, 30, "goal must be a number"),
        (MAP + f"[wind]\n{WIND}[0, 1]", 8, 11, "2 numbers, but the map has 3 columns"),
        (MAP + f"[wind]\n{WIND}[0,\n 0.5, 0]", 9, 2, "whole number"),
        (MAP + f"[[wind]]\n{WIND}[0, 1, 0]\n[[wind]]\n{WIND}[1]", 11, 11, "1 number,"),
        (MAP + "[wind]\nrows = [0, 1]", 6, 1, "no direction"),
        (MAP + '[wind]\ndirection = "rigth"\nrows = [0, 1]', 7, 13, "Did you mean right"),
        (MAP + "[symbols.g]\nreward = 1", 6, 1, "G already means goal"),
        (MAP + "[symbols.T]\nend = true", 7, 1, "Did you mean ends"),
        (MAP + "[defaults]\nalpah = 0.1", 7, 1, "Did you mean alpha"),
        (MAP + "[defaults]\ngamma = 1.5", 7, 9, "gamma must be a number from 0 to 1"),
        (MAP.replace("..G", "  .?G"), 4, 4, r"unknown symbol '\?'.*\[symbols\]"),
        (MAP.replace("..G", ".G"), 4, 3, "2 cells"),
        ('map = [\n  "S..",\n  ".?G",\n]', 3, 5, "unknown symbol"),
        ("map = 'S?G'", 1, 9, "unknown symbol"),
        ('map = "S..\\n.?G"', 1, 7, "row 2, column 2 of the map"),
        ('map = """\nS.G\n', 2, 4, "Close the quotes"),
        ('name = "River"', 1, 1, "no map"),
    ],
)
def test_toml_error_reports_location_and_fix(load, text, line, column, message):
    with pytest.raises(InputError, match=f"^w.toml, line {line}, column {column}: .*{message}"):
        load(text, "w.toml")


@pytest.mark.parametrize(
    "line", ['algo = "rule.py"', 'algo = "rule.py:update"', 'algo = "rule"', 'policy = "map.txt"']
)
def test_toml_defaults_cannot_reference_files(load, line):
    Path("map.txt").write_text(">>G")
    for name in ("rule", "rule.py"):
        Path(name).write_text("open('ran', 'w')\ndef update(Q): pass")
    with pytest.raises(InputError, match="line 3"):
        load(f'map = "S.G"\n[defaults]\n{line}', "w.toml")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("stay = True", "small letters"),
        ("slip\xa0= 0.2", "no-break space"),
        ("slip = 20%", "0.2 for 20%"),
        ("rewards.step = −1", "hyphen key"),
        ('rewards.step = "-1"', "without quotes"),
    ],
)
def test_toml_syntax_error_suggests_fix(load, line, fix):
    with pytest.raises(InputError, match=f"line 2, column .*{fix}"):
        load(f'map = "S.G"\n{line}', "map.toml")
