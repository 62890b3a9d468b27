"""The built-in lessons, in the order to take them. `tdtui list` reads this, without NumPy."""

import tomllib
from functools import cache
from pathlib import Path

BUILTIN_LESSONS = (
    "first-steps",
    "prediction",
    "safe-or-short",
    "exploring",
    "bellman",
    "expected",
    "looking-ahead",
    "wind",
)


def get_builtin_lesson_path(name: str) -> Path:
    return Path(__file__).with_name("builtin") / f"{name}.toml"


@cache
def read_lesson_description(name: str) -> str:
    return str(tomllib.loads(get_builtin_lesson_path(name).read_text("utf-8"))["about"])
