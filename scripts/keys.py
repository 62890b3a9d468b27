"""Generate docs/reference/keys.md from the action and setting tables: python scripts/keys.py"""

from itertools import groupby
from pathlib import Path

from tdtui.rendering.views import VIEWS
from tdtui.settings import SETTINGS, Settings
from tdtui.ui.actions.catalogue import ACTION_TABLE
from tdtui.ui.actions.table import GROUP_TITLES

OUTPUT_PATH = Path(__file__).parents[1] / "docs/reference/keys.md"
# KEYS_TEXT describes these once, for all screens.
NAVIGATION_KEYS = {"up", "down", "left", "right", "enter", "tab", "escape"}
VIEW_DESCRIPTIONS = {f"View {view.title}": view.description for view in VIEWS}

SETTINGS_TEXT = """\
<!-- Written by scripts/keys.py. -->

# Keys and settings

## Settings

Each is a flag, a row of the settings panel, and a key of a world's
[`[defaults]`](worlds.md#all-the-rules-in-toml), which many built-in worlds set. `tdtui --help`
gives the valid values. Several values after a flag compare them, in a race of up to four or an
[experiment](../guides/experiments.md#comparing-settings)."""

DISPLAY_TEXT = """\
On a map of over 100 cells, the default step limit is 100 steps a cell.

## Display

- `--paused` waits for a key. `--speed` takes steps a second, `max` or `auto`, which starts slowly,
  speeds up, walks the greedy path and pauses.
- The theme (`--light`, or `t`) and `--ascii` are remembered until `--dark` and `--no-ascii`.
- `TEXTUAL_ANIMATIONS=none` stops the agent gliding between cells.

`preferences.json`, lesson progress and autosaves are in the *state directory*: `tdtui/` under
`$XDG_STATE_HOME`, `%LOCALAPPDATA%` or `~/.local/state`."""

KEYS_TEXT = """\
## Keys

Capitals matter. The arrows choose and change a setting, and `enter` types its value. `tab` gives
them to the cursor, or in the lab chooses a variant. `esc` goes back, and `?` lists the current
screen's keys."""

# A lesson prompts for its own keys. The action that opens a screen is listed under "General".
LISTED_GROUPS = [group for group in GROUP_TITLES if group != "lesson"]
OPENING_ACTION_IDS = ("lesson.list", "edit.enter", "plan.open")


def format_keys(action):
    """Format the keys of `action` as Markdown code, without aliases such as `ctrl+z` for `u`."""
    if action.keys[0].isdigit():
        return f"`{action.keys[0]}`–`{action.keys[-1]}`"
    if action.keys[0].endswith("+up"):
        return f"`{action.keys[0].removesuffix('up')}arrow`"
    keys = [key for key in action.keys if len(key) == 1] or action.keys[:1]
    return " ".join(f"`{key}`" for key in dict.fromkeys(keys))


def format_action(action):
    line = f"- {format_keys(action)} {action.description}"
    detail = VIEW_DESCRIPTIONS.get(action.description)
    return f"{line}. {detail}" if detail else line


def select_actions():
    """Return (group, action) pairs, without the keys that a screen shares with an earlier one."""
    selected, descriptions = [], set()
    for action in ACTION_TABLE:
        if action.id in OPENING_ACTION_IDS:
            selected.append(("app", action))
        elif (
            action.group in LISTED_GROUPS
            and action.keys[0] not in NAVIGATION_KEYS
            and action.description not in descriptions
        ):
            selected.append((action.group, action))
            descriptions.add(action.description)
    return sorted(selected, key=lambda pair: LISTED_GROUPS.index(pair[0]))


def generate_key_sections():
    for group, pairs in groupby(select_actions(), lambda pair: pair[0]):
        yield f"### {GROUP_TITLES[group]}"
        yield "\n".join(format_action(action) for _, action in pairs)


def format_settings_table():
    defaults, lines = Settings(), ["| Flag | Meaning | Default |", "|---|---|---|"]
    for key, setting in SETTINGS.items():
        default = defaults[key] if key == "algo" else setting.format_value(defaults[key])
        lines.append(f"| `--{key}` | {setting.description} | {default} |")
    return "\n".join(lines)


def render_page():
    sections = [SETTINGS_TEXT, format_settings_table(), DISPLAY_TEXT, KEYS_TEXT]
    return "\n\n".join([*sections, *generate_key_sections()]) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_page(), encoding="utf-8")
