"""The status message: the result of the last command, or the reason why it failed."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.rendering.styles import Palette

type Severity = Literal["info", "hint", "notice", "error"]

_MESSAGE_LIFETIME_SECONDS = 10.0  # of playback, after which the running commentary resumes
_PIN_SECONDS = 4.0  # for which a pinned notice survives other commands


def get_severity_colour(palette: Palette, severity: Severity) -> str:
    """Return the colour in `palette` for the text of a message of `severity`."""
    match severity:
        case "info":
            return palette.foreground
        case "hint":
            return palette.dim
        case "notice":
            return palette.accent
        case "error":
            return palette.danger


class StatusMessage(NamedTuple):
    text: str
    severity: Severity


class StatusLine:
    """Holds at most one message, until it is replaced, is cleared or expires."""

    def __init__(self, clock: Callable[[], float]) -> None:
        """`clock` returns the time in seconds."""
        self._clock = clock
        self._pinned_text, self._pin_deadline = "", 0.0
        self.message: StatusMessage | None = None
        self.rule_error: UserRuleError | None = None  # the error that `message` reports, if any
        self.cleared_text = ""  # of the last message, which is on the screen until the next redraw
        self._age_seconds = 0.0

    def show_message(
        self, text: str, severity: Severity = "info", rule_error: UserRuleError | None = None
    ) -> None:
        """Replace the message with `text`. The source of `rule_error` is shown while it stays."""
        self.message = StatusMessage(f"{self._get_pinned_text()} {text}".strip(), severity)
        self.rule_error = rule_error
        self._age_seconds = 0.0

    def clear_message(self) -> None:
        self.cleared_text = self.message.text if self.message else ""
        self.message = self.rule_error = None
        if pinned_text := self._get_pinned_text():
            self.message = StatusMessage(pinned_text, "notice")

    def pin_notice(self, text: str) -> None:
        """Show `text`, and keep it in front of any other message for `_PIN_SECONDS`."""
        self._pinned_text, self._pin_deadline = text, self._clock() + _PIN_SECONDS
        self.show_message("", "notice")

    def unpin_notice(self) -> None:
        """Remove the pinned notice, and any message that starts with it."""
        if self._pinned_text and self.message and self.message.text.startswith(self._pinned_text):
            self.message = None
        self._pinned_text = ""

    def _get_pinned_text(self) -> str:
        return self._pinned_text if self._clock() < self._pin_deadline else ""

    def expire_message(self, elapsed_seconds: float) -> None:
        """Add `elapsed_seconds` to the message's age, and clear it if too old. Errors stay."""
        self._age_seconds += elapsed_seconds
        is_expired = self._age_seconds > _MESSAGE_LIFETIME_SECONDS
        if is_expired and self.message and self.message.severity != "error":
            self.clear_message()
