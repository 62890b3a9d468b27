"""The theme and --ascii persist between sessions."""

from support.pseudoterminal import Terminal, build_command, needs_terminal

from tdtui.cli import main
from tdtui.filesystem import get_state_directory
from tdtui.preferences import load_preference, save_preference


def run_app(*arguments, keys="q"):
    """Open the app, press `keys`, and return its first screen."""
    with Terminal(build_command("--paused", *arguments)) as terminal:
        terminal.wait_for("q quit")
        text = terminal.text
        terminal.press(keys)
        assert terminal.finish() == 0
    return text


@needs_terminal
def test_theme_and_ascii_are_remembered_until_reversed():
    run_app("--ascii", keys="t q")
    assert run_app().isascii()
    assert load_preference("light")
    assert not run_app("--no-ascii", "--dark").isascii()
    assert not (load_preference("light") or load_preference("ascii"))


def test_piped_output_ignores_the_preference(capsys):
    save_preference("ascii", True)
    main(["solve", "cliff"])
    assert not capsys.readouterr().out.isascii()


def test_damaged_file_means_the_defaults():
    save_preference("light", True)
    (get_state_directory() / "preferences.json").write_text("[true")
    assert not load_preference("light")
