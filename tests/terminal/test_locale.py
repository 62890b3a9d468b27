"""Output and input use the locale's encoding, although Python's UTF-8 mode ignores it."""

import shutil
import subprocess
import sys

import pytest
from support.pseudoterminal import Terminal, build_environment, needs_terminal

pytestmark = needs_terminal

# The locale is simulated, since few machines have a Latin-1 one. The last test builds a real one.
LATIN_1_MAIN = (
    "import locale, sys; locale.getencoding = lambda: 'ISO-8859-1'; "
    "from tdtui.cli import main; sys.exit(main())"
)
SIMULATED_COMMAND = [sys.executable, "-c", LATIN_1_MAIN]
REAL_COMMAND = [sys.executable, "-m", "tdtui"]


def capture_output(command, variables):
    env = build_environment({"PYTHONUTF8": None} | variables)
    result = subprocess.run(
        [*command, "solve", "cliff"], env=env, capture_output=True, check=True, timeout=60
    )
    return result.stdout


@pytest.mark.parametrize(
    ("command", "variables", "expects_utf8"),
    [
        (SIMULATED_COMMAND, {}, False),
        (SIMULATED_COMMAND, {"PYTHONIOENCODING": ":replace"}, False),
        (SIMULATED_COMMAND, {"PYTHONIOENCODING": "utf-8"}, True),
        (SIMULATED_COMMAND, {"PYTHONUTF8": "1"}, True),
        (REAL_COMMAND, {"LC_ALL": "C"}, True),
    ],
)
def test_output_encoding(command, variables, expects_utf8):
    output = capture_output(command, variables)
    assert b"-13" in output.replace("−".encode(), b"-")
    assert ("→".encode() in output) == expects_utf8


def check_latin_1_terminal(command, variables, directory):
    variables = {"PYTHONUTF8": None} | variables
    with Terminal([*command, "--paused"], env=variables, cwd=directory) as terminal:
        terminal.wait_for("alpha")
        terminal.press("ctrl+s")
        terminal.wait_for("save the run")
        terminal.child.send("\x05\x15café\r".encode("latin-1"))
        terminal.wait_for("Saved.")
    assert terminal.raw.isascii()
    assert (directory / "café.tdrun").exists()


def test_the_app_draws_ascii_and_reads_latin_1(tmp_path):
    check_latin_1_terminal(SIMULATED_COMMAND, {}, tmp_path)


@pytest.mark.skipif(not shutil.which("localedef"), reason="needs localedef")
def test_a_real_latin_1_locale(tmp_path):
    command = ["localedef", "-i", "en_US", "-f", "ISO-8859-1", tmp_path / "latin1"]
    if subprocess.run(command, capture_output=True, timeout=60).returncode:
        pytest.skip("needs glibc's locale sources")
    variables = {"LOCPATH": tmp_path, "LC_ALL": "latin1"}
    assert "→".encode() not in capture_output(REAL_COMMAND, variables)
    check_latin_1_terminal(REAL_COMMAND, variables, tmp_path)
