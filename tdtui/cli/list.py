"""`tdtui list`: the worlds, algorithms, measures, figures and lessons, a line each."""

import argparse

from tdtui.algorithms import ALGORITHMS
from tdtui.experiments.figures import FIGURES
from tdtui.experiments.measures import MEASURES
from tdtui.lessons.catalogue import BUILTIN_LESSONS, read_lesson_description
from tdtui.worlds.load import BUILTIN_WORLDS_BY_SOURCE, GYM_SOURCE, list_gym_examples
from tdtui.worlds.parser import read_builtin_description


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing: the command has no arguments."""


def _format_section(heading: str, entries: dict[str, str], name_width: int) -> str:
    lines = [f"  {name:<{name_width}}  {line}" for name, line in entries.items()]
    return "\n".join([heading, *lines])


def main(args: argparse.Namespace) -> int:
    worlds = {
        source: {name: read_builtin_description(name) for name in names}
        for source, names in BUILTIN_WORLDS_BY_SOURCE.items()
    }
    worlds[GYM_SOURCE] |= list_gym_examples()
    sections = {
        "Algorithms (--algo NAME)": {
            name: algorithm.description for name, algorithm in ALGORITHMS.items()
        },
        "Measures (tdtui run --measure NAME)": {
            name: measure.description for name, measure in MEASURES.items()
        },
        "Figures (tdtui figure NAME)": {name: figure.title for name, figure in FIGURES.items()},
        "Lessons (tdtui learn NAME)": {
            name: read_lesson_description(name) for name in BUILTIN_LESSONS
        },
    }
    world_name_width = max(len(name) for entries in worlds.values() for name in entries)
    blocks = [
        "\n".join(
            [
                "Worlds (tdtui NAME; S&B is Sutton & Barto)",
                *(
                    _format_section(f"From {source}", entries, world_name_width)
                    for source, entries in worlds.items()
                ),
            ]
        )
    ]
    for heading, entries in sections.items():
        blocks.append(_format_section(heading, entries, max(map(len, entries))))
    print("\n\n".join(blocks))
    return 0
