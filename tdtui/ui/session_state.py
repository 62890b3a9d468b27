"""The read-only view of a session through which its members find the current run."""

from pathlib import Path
from typing import Protocol

from tdtui.learning.learner import Learner
from tdtui.settings import Settings
from tdtui.timeline.run import Run
from tdtui.ui.editor.state import Editor
lazy from tdtui.checker.replay.learner import TraceLearner


class SessionState(Protocol):
    """The attributes of `Session` that change when its run is replaced. Do not cache them."""

    @property
    def run(self) -> Run: ...
    @property
    def editor(self) -> Editor: ...
    @property
    def saved_path(self) -> Path | None: ...
    @property
    def lane(self) -> Learner: ...
    @property
    def recording(self) -> TraceLearner | None: ...
    @property
    def variants(self) -> list[Settings]: ...
    @property
    def labels(self) -> list[str]: ...
