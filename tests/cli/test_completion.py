"""Tab completion, through the protocol of the script that `tdtui completion` prints."""

import os
import subprocess
import sys

import pytest

from tdtui.cli import main


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tdtui r", {"run", "recorder", "random-walk", "random-walk-19"}),
        ("tdtui run cliff --algo sarsa q", {"q-learning", "q-lambda", "quick.py"}),
        ("tdtui open --fo", {"--follow"}),
    ],
)
def test_commands_names_files_and_options_are_completed(line, expected, tmp_path):
    (tmp_path / "quick.py").touch()
    variables = {
        "_ARGCOMPLETE": "1",
        "_ARGCOMPLETE_STDOUT_FILENAME": str(tmp_path / "output"),
        "COMP_LINE": line,
        "COMP_POINT": str(len(line)),
    }
    command = [sys.executable, "-m", "tdtui"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True, timeout=60)
    assert set((tmp_path / "output").read_text().split()) == expected


def test_script_registers_the_command(capsys):
    assert main(["completion", "fish"]) == 0
    assert "--command tdtui" in capsys.readouterr().out
