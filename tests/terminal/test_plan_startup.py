"""`tdtui plan` opens on the planning screen, with the main screen not yet drawn beneath it."""

from support.pseudoterminal import Terminal, build_command, needs_terminal


@needs_terminal
def test_main_screen_works_after_the_planning_screen_closes():
    with Terminal(build_command("plan", "cliff")) as terminal:
        terminal.wait_for("sweep 0")
        terminal.press("escape")
        terminal.wait_for("step 0")
        terminal.press("s")
        terminal.wait_for("step 1")
