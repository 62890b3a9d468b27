"""Users' rules in the app: loading one, and replaying the run whenever its file is saved."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Protocol, get_args, runtime_checkable

from textual.app import App
from textual.message import Message

from tdtui.algorithms import ALGORITHMS, Algorithm, register_algorithm
from tdtui.errors import InputError
from tdtui.learning.jit import engine
from tdtui.learning.user_rules import watchdog
from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.learning.user_rules.user_rule import WarningTopic, get_user_rule
from tdtui.rendering.panels.rule_source import render_source
from tdtui.rendering.styles import Line
from tdtui.timeline import replay
from tdtui.timeline.run import Run
from tdtui.timeline.user_rule_metadata import is_rule_missing
from tdtui.ui.action_screen import ActionScreen, AnyScreen, capitalize_message
from tdtui.ui.actions.table import Action
from tdtui.ui.session import Session
lazy from tdtui.learning.jit.compiler_process import keep_standby_compiler
lazy from tdtui.learning.seed_runs import list_required_kernels
lazy from tdtui.learning.user_rules.loading import get_loaded_stamps, load_rule, reload_rule
lazy from tdtui.learning.user_rules.sources import FileStamps, read_file_stamp, read_source
lazy from tdtui.ui.dialogs.file_browser import FileBrowser

PREVIOUS_RULE_KEPT_MESSAGE = "The last good rule is kept."
_POLL_INTERVAL_SECONDS = 0.04
_COMPILER_START_DELAY_SECONDS = 0.5  # leaves the CPU to the first frames
_RULE_TIMEOUT_SECONDS = 3.0  # for one call of a rule, which blocks the UI
_LOAD_TIMEOUT_SECONDS = 30.0  # for a file's first load, which may import large libraries


@runtime_checkable
class RuleChangeListener(Protocol):
    """A screen that holds variants outside the session, as the lab does."""

    def handle_rule_change(self, rule: Algorithm) -> None: ...


class RuleLoaded(Message):
    """Posted when a rule has been loaded, so that its file is watched."""


class RuleWatcher:
    """Polls the files of loaded user rules. It is idle until a rule is loaded."""

    def __init__(self, app: App[Any], list_main_screens: Callable[[], Sequence[AnyScreen]]) -> None:
        """`list_main_screens` returns the base screen, and then that of any open lesson."""
        self._app, self._list_main_screens = app, list_main_screens
        self._stamps: dict[str, FileStamps] = {}  # by rule: its files at the last poll
        # New versions by rule, for each main screen to replay with once it is in front again.
        self._pending_rules: dict[AnyScreen, dict[str, Algorithm]] = {}
        self._exit_stack: ExitStack | None = None

    @property
    def _main_screen(self) -> AnyScreen:
        return self._list_main_screens()[-1]

    def start(self) -> None:
        """Start polling and the rule watchdog, if a user rule is loaded. Idempotent."""
        user_rules = [algorithm for algorithm in ALGORITHMS.values() if algorithm.is_user_defined]
        if self._exit_stack is None and user_rules:
            self._exit_stack = ExitStack()
            self._exit_stack.enter_context(watchdog.limit_rule_time(_RULE_TIMEOUT_SECONDS))
            self._exit_stack.enter_context(watchdog.suppress_rule_output())
            self._exit_stack.callback(
                self._app.set_interval(_POLL_INTERVAL_SECONDS, self.poll_files).stop
            )
            if engine.can_compile() and not self._app.is_headless:
                self._app.set_timer(_COMPILER_START_DELAY_SECONDS, self._start_standby_compiler)
            # A saved run may have been made with another version.
            for algorithm in user_rules:
                self._queue_replay(algorithm)
            for algorithm in self._main_screen.session.run.algorithms:
                _show_rule_warning(self._main_screen.session, algorithm)

    def _start_standby_compiler(self) -> None:
        """Start a compiler process in advance, so that an edited user rule compiles sooner."""
        session = self._main_screen.session
        for settings in session.variants:
            # The first kernel that the lab needs.
            kernel = list_required_kernels(session.run.world, settings)[0]
            if self._exit_stack and settings.algorithm.is_user_defined and kernel.is_portable:
                self._exit_stack.enter_context(keep_standby_compiler(kernel))
                return

    def stop(self) -> None:
        if self._exit_stack:
            self._exit_stack.close()

    def poll_files(self) -> None:
        """Reload each rule whose files changed, and start one pending replay."""
        if not self._app.screen_stack:
            return
        for algorithm in list(ALGORITHMS.values()):
            if self._detect_file_change(algorithm):
                self._run_on_top_screen(partial(self._reload_rule, algorithm))
        screen = self._main_screen
        if (
            (pending_rules := self._pending_rules.get(screen))
            and screen.is_active
            and not screen.session.tasks.foreground_task
        ):
            rule = pending_rules.pop(next(iter(pending_rules)))
            if _uses_other_version(screen.session.run, rule):
                screen.run_and_redraw(partial(replay_with_rule, screen.session, rule))

    def _queue_replay(self, rule: Algorithm) -> None:
        """Make every main screen replay with `rule` when it is next active."""
        self._pending_rules = {
            screen: self._pending_rules.get(screen, {}) | {rule.unversioned_name: rule}
            for screen in self._list_main_screens()
        }

    def _run_on_top_screen(self, command: Callable[[AnyScreen], None]) -> None:
        """Call `command` with the topmost action screen, and redraw that screen."""
        screens = [screen for screen in self._app.screen_stack if isinstance(screen, ActionScreen)]
        screen = screens[-1]
        screen.run_and_redraw(partial(command, screen))

    def _detect_file_change(self, algorithm: Algorithm) -> bool:
        """Return whether the files of `algorithm` changed, and then were stable for one poll.

        An editor may save a file in several writes.
        """
        rule, name = get_user_rule(algorithm), algorithm.unversioned_name
        if not (rule and rule.path and read_file_stamp(rule.path)):
            return False
        loaded_stamps = get_loaded_stamps(algorithm)
        stamps = {path: read_file_stamp(path) for path in list(loaded_stamps)}
        is_stable, self._stamps[name] = self._stamps.get(name) == stamps, stamps
        return is_stable and stamps != loaded_stamps

    def _reload_rule(self, algorithm: Algorithm, screen: AnyScreen) -> None:
        """Reload `algorithm` from its file, and report the result on `screen`."""
        session = screen.session
        try:
            rule = reload_rule(algorithm)
        except InputError as error:
            for pending_rules in self._pending_rules.values():
                pending_rules.pop(algorithm.unversioned_name, None)
            session.playback.show_rule_error(error, PREVIOUS_RULE_KEPT_MESSAGE)
            return
        if (task := session.tasks.foreground_task) and task.key == rule.rule_id:
            session.tasks.cancel_task()
        self._queue_replay(rule)
        if isinstance(screen, RuleChangeListener):
            screen.handle_rule_change(rule)
        else:
            session.status.show_message(f"{rule.title} is loaded again.", "hint")


def _uses_other_version(run: Run, rule: Algorithm) -> bool:
    return any(replay.is_other_version(algorithm, rule) for algorithm in run.algorithms)


def replay_with_rule(session: Session, rule: Algorithm) -> None:
    """Replay the run of `session` to the same episode with `rule`, as a task.

    If `rule` raises an error during the replay, the old run is kept.
    """
    old_run, was_playing = session.run, session.playback.is_playing

    def finish_replay(run: Run) -> None:
        """Switch the session to the replayed `run`, unless the new rule raised an error."""
        rule_error = next((lane.rule_error for lane in run.lanes if lane.rule_error), None)
        if rule_error and not any(lane.rule_error for lane in old_run.lanes):
            for algorithm in old_run.algorithms:
                if replay.is_other_version(algorithm, rule) and not is_rule_missing(algorithm):
                    register_algorithm(algorithm)
                    session.playback.show_rule_error(rule_error, PREVIOUS_RULE_KEPT_MESSAGE)
                    return
        position = (
            f"episode {run.episode_count + 1:,}" if run.episode_count else f"step {run.tick:,}"
        )
        message = f"Replayed to {position} with the new {rule.title}."
        if run.previous_lanes:
            message += " The old curve is dimmed."
        message, run.notice = f"{message} {run.notice or ''}".strip(), None
        session.replace_run(run, message)
        if session.lane.algorithm.name != rule.name:
            session.select_lane(next(iter(run.previous_lanes), session.selection.lane_index))
        _show_rule_warning(session, rule)
        if was_playing:
            session.playback.play()
        session.playback.report_stop(run.find_blocking_stop())

    session.tasks.start_task(
        f"Replaying with the new {rule.title}",
        replay.replay_with_rule_version(old_run, rule),
        finish_replay,
        key=rule.rule_id,
    )


def _show_rule_warning(session: Session, algorithm: Algorithm) -> None:
    """Show the most important warning about `algorithm`, if it has any warnings."""
    rule = get_user_rule(algorithm)
    warnings = rule.warnings if rule else {}
    messages = [warnings[topic] for topic in get_args(WarningTopic) if topic in warnings]
    if messages:
        session.status.show_message(capitalize_message(messages[0]), "error")


def _prompt_for_rule(ui: AnyScreen, key: str) -> None:
    """Browse for a rule file, and load it into the selected lane."""
    session = ui.session

    def apply_rule(rule: Algorithm) -> None:
        """Replay the run if it uses another version of `rule`; restart it if `rule` is new."""
        if _uses_other_version(session.run, rule):
            replay_with_rule(session, rule)
        elif any(algorithm.name == rule.name for algorithm in session.run.algorithms):
            session.status.show_message(f"{rule.title} is loaded.", "notice")
            session.rebuilder.start_rebuild()
        else:
            variants, index = session.variants, session.selection.lane_index
            variants[index] = variants[index].replace_values({"algo": rule.name})
            session.restart_variants(
                variants, f"Restarted with {rule.title}. Save the file to see a change."
            )

    def load_and_apply(name: str) -> None:
        try:
            with watchdog.limit_rule_time(_LOAD_TIMEOUT_SECONDS), watchdog.suppress_rule_output():
                rule = load_rule(name)
        except UserRuleError as error:
            session.playback.show_rule_error(error)
        else:
            ui.post_message(RuleLoaded())
            with watchdog.limit_rule_time(_RULE_TIMEOUT_SECONDS), watchdog.suppress_rule_output():
                apply_rule(rule)  # before the watcher has started

    def render_preview(path: Path, width: int, height: int) -> list[Line]:
        try:
            text = read_source(path)
        except InputError as error:
            return ui.styler.wrap(str(error), width)
        line_numbers = range(1, text.count("\n") + 2)
        return render_source(ui.styler, text, line_numbers, None, "", width, height)

    ui.open_screen(
        FileBrowser(ui.styler, "load and run a rule", (".py",), str, render_preview), load_and_apply
    )


ACTIONS = (
    Action(
        "settings.rule",
        "O",
        "Load an update rule of your own from a Python file",
        _prompt_for_rule,
        keywords="code",
    ),
)
