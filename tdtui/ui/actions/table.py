"""The `Action` and `ActionTable` types. `catalogue.py` builds the app's table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tdtui.ui.session import Session

type Handler = Callable[[Any, str], object]  # called with the screen and the pressed key

# Headings in the help and the manual, by `Action.group`.
GROUP_TITLES = {
    "lesson": "Lessons",
    "playback": "Playback",
    "settings": "Settings and races",
    "view": "Views and the cursor",
    "navigation": "History and breakpoints",
    "control": "Manual control",
    "edit": "World editor",
    "policy": "Policy editor",
    "lab": "Lab",
    "plan": "Planning",
    "app": "General",
}

# A key context is the value of a screen's `key_context`. It selects the actions that apply.
RUN_CONTEXTS = ("settings", "grid", "drive", "why")
MAIN_CONTEXTS = (*RUN_CONTEXTS, "edit", "policy")
PLAN_CONTEXTS = ("plan", "plan-cursor")
ALL_CONTEXTS = (*MAIN_CONTEXTS, "lab", *PLAN_CONTEXTS)
# The footer distinguishes these modes within the "settings" context.
SETTINGS_FOOTER_MODES = ("race", "phases", "lesson")

ARROW_KEYS = "up down left right"


class Action:
    """A user command, with its key bindings and its entries in the footer, help and palette."""

    def __init__(
        self,
        id: str,
        keys: str,
        description: str,
        handler: Handler,
        *,
        contexts: tuple[str, ...] = RUN_CONTEXTS,
        key_label: str = "",
        footer_key_label: Callable[[Session], str] | None = None,
        footer_label: str | Callable[[Any], str] = "",
        footer_rank: int | Mapping[str, int] = 9,
        is_enabled: Callable[[Session], bool] = lambda session: True,
        claims_key: Callable[[Session, str], bool] | None = None,
        keywords: str = "",
        is_listed: bool = True,
    ) -> None:
        """Bind the space-separated `keys` to `handler` in the key contexts `contexts`.

        id: "group.name", where the group is a key of `GROUP_TITLES`.
        key_label: the keys as displayed; by default the first key.
        footer_key_label: returns the keys for the footer, if they depend on the session.
        footer_label: the footer text, or a function of the screen that returns it or "".
        footer_rank: one rank, or ranks by footer mode. A full footer drops high ranks first.
        claims_key: a predicate for the keys, even outside `keys`, that override other actions.
        keywords: additional search terms for the palette.
        is_listed: whether the help and the palette show the action.
        """
        self.id = id
        self.group = id.partition(".")[0]
        self.keys = tuple(keys.split())
        self.description = description
        self.handler = handler
        self.contexts = contexts
        self.key_label = key_label or self.keys[0]
        self.footer_key_label = footer_key_label or (lambda session: self.key_label)
        self.footer_label = footer_label
        if isinstance(footer_rank, int):
            modes = SETTINGS_FOOTER_MODES if "settings" in contexts else ()
            footer_rank = dict.fromkeys((*contexts, *modes), footer_rank)
        self.footer_ranks = footer_rank if footer_label else {}
        self.is_enabled = is_enabled
        self.claims_key = claims_key
        self.keywords = keywords
        self.is_listed = is_listed

    def is_applicable(self, key_context: str, session: Session) -> bool:
        return key_context in self.contexts and self.is_enabled(session)


class ActionTable:
    """Actions in display order, indexed by id."""

    def __init__(self, *actions: Action) -> None:
        self._actions: dict[str, Action] = {}
        for action in actions:
            if action.id in self._actions:
                raise ValueError(f"duplicate action id {action.id!r}")
            self._actions[action.id] = action

    def __iter__(self) -> Iterator[Action]:
        return iter(self._actions.values())

    def __getitem__(self, id: str) -> Action:
        return self._actions[id]

    def find_action(self, key: str, key_context: str, session: Session) -> Action | None:
        """Return the action that `key` triggers in `key_context`, or None if it is unbound."""
        candidates = (
            action
            for action in self
            if (action.claims_key or key in action.keys)
            and action.is_applicable(key_context, session)
        )
        return resolve_key_conflict(key, candidates, session)


def resolve_key_conflict(key: str, candidates: Iterable[Action], session: Session) -> Action | None:
    """Return the first of `candidates` that claims `key`, else the one with the fewest contexts.

    Candidates that neither claim nor bind `key` are ignored.
    """
    best = None
    for action in candidates:
        if action.claims_key and action.claims_key(session, key):
            return action
        if key in action.keys and (best is None or len(action.contexts) < len(best.contexts)):
            best = action
    return best
