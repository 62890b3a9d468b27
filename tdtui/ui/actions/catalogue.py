"""Joins the `ACTIONS` tuple of every module into the app's action table."""

from tdtui.ui import rule_watcher
from tdtui.ui.actions import driving, general, manual_control, navigation, playback, settings, view
from tdtui.ui.actions.table import ActionTable
from tdtui.ui.editor import actions as editor
from tdtui.ui.editor import policy
from tdtui.ui.lab import actions as lab
from tdtui.ui.lessons import actions as lessons
from tdtui.ui.plan import actions as plan

# The help, the palette and docs/reference/keys.md list the actions in this order.
ACTION_TABLE = ActionTable(
    *lessons.ACTIONS,
    *playback.ACTIONS,
    *settings.ACTIONS,
    *rule_watcher.ACTIONS,
    *view.ACTIONS,
    *navigation.ACTIONS,
    *driving.ACTIONS,
    *manual_control.ACTIONS,
    policy.START_ACTION,
    *editor.ACTIONS,
    *policy.ACTIONS,
    *lab.ACTIONS,
    *plan.ACTIONS,
    *general.ACTIONS,
)
