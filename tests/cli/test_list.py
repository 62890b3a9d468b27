import subprocess
import sys

import pytest

from tdtui.algorithms import ALGORITHMS
from tdtui.cli import main
from tdtui.experiments.figures import FIGURES
from tdtui.experiments.measures import MEASURES
from tdtui.lessons.catalogue import BUILTIN_LESSONS
from tdtui.worlds.load import BUILTIN_WORLDS


def test_list_prints_every_entry_with_description(capsys):
    assert main(["list"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith(" ")]
    assert [tokens[0] for tokens in lines] == [
        *BUILTIN_WORLDS,
        "gym:Taxi-v4",
        *ALGORITHMS,
        *MEASURES,
        *FIGURES,
        *BUILTIN_LESSONS,
    ]
    assert all(len(tokens) > 3 for tokens in lines)


@pytest.mark.parametrize("arguments", ["list", "run --help", "figure --help"])
def test_command_imports_no_numpy_rich_or_textual(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "tdtui", *arguments.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split()[-1] for line in log.splitlines()}
    assert "tdtui.cli" in loaded and not loaded & {"numpy", "rich", "textual"}
