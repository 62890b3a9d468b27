"""Small worlds for tests."""

from pathlib import Path

from tdtui.worlds.grid import Rewards, Symbol, Wind, World
from tdtui.worlds.load import BUILTIN_WORLDS
from tdtui.worlds.parser import parse_world

GOAL_ONLY_REWARDS = Rewards(step=0, goal=1, hole=0)


def parse_toml_text(text):
    return parse_world(text, Path("test.toml"), {})


def make_grid(*rows, **rules):
    """Return the transition table of the world with `rows` and the keyword fields `rules`."""
    return World("test", rows, **rules).table


def generate_world(rng):
    """Generate a random world of at most 12 cells from `rng`, a random.Random."""
    height, width = rng.randint(1, 3), rng.randint(2, 4)
    cells = rng.choices(".#GHCXBS", [10, 3, 1, 1, 1, 1, 1, 1], k=height * width)
    cells[rng.randrange(len(cells))] = "S"
    strengths = tuple(rng.choice([0, 1, 2]) for _ in range(width))
    return World(
        "random",
        tuple("".join(cells[row * width :][:width]) for row in range(height)),
        move_count=rng.choice([4, 4, 8]),
        can_stay=rng.random() < 0.3,
        winds=(Wind(rng.choice(["up", "left"]), "column", strengths),) * (rng.random() < 0.4),
        gusts=rng.choice([0, 0.5]),
        slip=rng.choice([0, 0, 0.2, 2 / 3, 1]),
        rewards=Rewards(
            step=rng.choice([-1, -1, 0]),
            goal=rng.choice([-3, 0, 7]),
            hole=rng.choice([-100, 0]),
            edge=rng.choice([None, -2]),
        ),
        symbols=(Symbol("B", rng.choice([0, 0.37, 1.31, 5.13])),),
        is_goal_terminal=rng.random() < 0.8,
    )


BUILTIN_GRIDS = [name for name in BUILTIN_WORLDS if name != "student"]
