"""The part of a saved run's history that is read from its file but not yet replayed."""

from dataclasses import dataclass

from tdtui.algorithms import Algorithm
from tdtui.timeline.edits import LoggedEdit
from tdtui.timeline.race import Race


@dataclass(frozen=True)
class SavedSnapshot:
    """A state stored in a file, from which a run can resume."""

    race: Race  # copy it before advancing it
    edit_count: int  # how many of the run's edits led to it
    has_memory: bool  # version 1 left out the chosen action, the window, the traces and the model


@dataclass(frozen=True)
class SavedHistory:
    """The edits whose replay should reproduce each of the `resumed` snapshots in turn.

    The run's history begins at the last snapshot. There are several if the run was advanced and
    saved again before its history was rebuilt.
    """

    start: SavedSnapshot | None  # where the replay starts; None is tick 0
    resumed: tuple[SavedSnapshot, ...]
    edits: tuple[LoggedEdit, ...]
    # The rules with which a replay failed.
    mismatched_algorithms: tuple[Algorithm, ...] | None = None
