"""Renders each pane of the planning screen, and keeps what a click needs to know."""

from dataclasses import replace

import numpy as np

from tdtui.formatting import sanitize_text
from tdtui.planning.backup import describe_backup
from tdtui.planning.settings import METHOD
from tdtui.rendering.board import Board, BoardOverlay, Mark, create_board, render_legend
from tdtui.rendering.board.overlay import Highlight
from tdtui.rendering.board.values import format_value
from tdtui.rendering.panels import bars
from tdtui.rendering.panels.backup import BackupPanel
from tdtui.rendering.panels.convergence import render_convergence
from tdtui.rendering.panels.labels import format_state_label
from tdtui.rendering.panels.sliders import RenderedSettings, SettingsView
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width, select_first_fitting
from tdtui.rendering.views import VALUES, build_sweep_layer
from tdtui.ui.plan.layout import compute_layout
from tdtui.ui.plan.messages import describe_progress
from tdtui.ui.plan.session import PlanSession
from tdtui.ui.status import StatusMessage, get_severity_colour

_TAG_WIDTH = 5
_RULE_BY_STAGE = {
    "evaluation": "V(S) ← Σπ(A|S)·Q(S,A)",
    "improvement": "π(S) ← argmax Q(S,A)",
    "value iteration": "V(S) ← max Q(S,A)",
}
_ACTION_VALUE_RULE = "where Q(S,A) = Σp × (R + γ × V(S′))"


class PlanRenderer:
    """It serves one theme, terminal size and world."""

    def __init__(self, plan: PlanSession, styler: TextStyler, width: int, height: int) -> None:
        self.plan, self.styler, self._size = plan, styler, (width, height)
        self._world = world = plan.planner.problem.world
        # With the slip of the user's own world, so that no pane moves while that setting changes.
        self.regions = compute_layout(width, height, plan.world, styler.display)
        self.board: Board = create_board(world, *self.regions["board"].size, styler.display)
        self.backup_panel: BackupPanel | None = None
        self.settings_panel: RenderedSettings | None = None
        self._cache_keys: dict[str, object] = {}

    def is_valid_for(self, styler: TextStyler, width: int, height: int) -> bool:
        is_same_world = self._world is self.plan.planner.problem.world
        return is_same_world and self.styler is styler and self._size == (width, height)

    def _has_changed(self, name: str, key: object) -> bool:
        """Store `key` for the pane `name`, and return whether it differs from the last one."""
        is_new, self._cache_keys[name] = self._cache_keys.get(name) != key, key
        return is_new

    def render(self, message: StatusMessage | None) -> dict[str, list[Line]]:
        """Return the lines of each pane but the footer. One that is unchanged may be absent."""
        plan, planner, regions = self.plan, self.plan.planner, self.regions
        lines = {"status": [self._render_header()], "message": [self._render_message(message)]}
        selection = plan.inspected_state, plan.has_cursor, plan.selected_action, plan.is_stepping
        if self._has_changed("board", (planner, planner.backup_count, selection, plan.is_fast)):
            lines["backup"] = self._render_backup()
            lines |= self._render_board()
        if self._has_changed("settings", (plan.settings, plan.setting_key, plan.has_cursor)):
            view = SettingsView(plan, plan.setting_keys, plan.setting_key, not plan.has_cursor)
            self.settings_panel = view.draw(self.styler, *regions["settings"].size)
            lines["settings"] = self.settings_panel.lines
        complete_count = planner.backup_count // planner.state_count
        if self._has_changed("change", (planner, complete_count)):
            changes = np.array(planner.max_changes[:complete_count])
            lines["change"] = render_convergence(self.styler, changes, *regions["change"].size)
        if "method" in regions and self._has_changed("method", (planner, planner.sweep.stage)):
            lines["method"] = [self._align_with_board(self._render_method(), "method")]
        return lines

    def _render_header(self) -> Line:
        plan, planner, world = self.plan, self.plan.planner, self._world
        sweep, stage = planner.sweep, ""
        if plan.settings.method == "policy-iteration":
            stage = f"{sweep.stage} {sweep.improvement_count + (sweep.stage == 'evaluation')}"
        state = "running" if plan.is_seeking else "paused"
        if plan.is_playing:
            state = f"{plan.speed.label}   playing"
        total = f"{planner.state_count:,}"
        return bars.render_header(
            self.styler,
            self.regions["status"].width,
            [METHOD.format_value(plan.settings.method).capitalize()],
            sanitize_text(world.title or world.base_name),
            stage,
            state,
            {"sweep": planner.sweep_count, "state": f"{planner.done_count:>{len(total)},}/{total}"},
        )

    def _render_method(self) -> Line:
        """Render the rule of the current stage, and in policy iteration that of the other too."""
        styler, stage = self.styler, self.plan.planner.sweep.stage
        line = [styler(_RULE_BY_STAGE[stage]), styler("   ")]
        if self.plan.settings.method == "policy-iteration":
            line = []
            for name in ("evaluation", "improvement"):
                label, rule = f" {name} ", f" {_RULE_BY_STAGE[name]}   "
                if name == stage:
                    line += [styler.highlight(label, styler.palette.dim), styler(rule)]
                else:
                    line += [styler.style_dim(label), styler.style_dim(rule)]
        definition = styler.style_dim(_ACTION_VALUE_RULE)
        return select_first_fitting(self.regions["method"].width, [*line, definition], line)

    def _render_message(self, message: StatusMessage | None) -> Line:
        texts, severity = (
            ([message.text], message.severity) if message else describe_progress(self.plan)
        )
        styler, width = self.styler, self.regions["message"].width
        colour = get_severity_colour(styler.palette, severity)
        choices = ([styler(f" {sanitize_text(text)}", colour)] for text in texts)
        return styler.fit(select_first_fitting(width, *choices), width)

    def _render_backup(self) -> list[Line]:
        plan, styler, (width, height) = self.plan, self.styler, self.regions["backup"].size
        planner, state = plan.planner, plan.inspected_state
        if not self._world.table.is_actionable[state]:
            self.backup_panel, name = None, format_state_label(self._world, state)
            text = f"No agent acts from {name}, so it has no backup."
            if self._world.table.is_terminal[state]:
                text = f"{name} is terminal, so its value is 0 and it has no backup."
            body = styler.wrap(text, width, styler.palette.dim)
            return styler.draw_panel([styler.style_bold("Backup")], body, width, height)
        magnitude = float(np.abs(planner.sweep.V).max())
        backup = describe_backup(planner, state)
        self.backup_panel = BackupPanel(
            styler, self._world, backup, (width, height), magnitude, plan.selected_action
        )
        return self.backup_panel.lines

    def _render_board(self) -> dict[str, list[Line]]:
        plan, planner, board = self.plan, self.plan.planner, self.board
        layer = build_sweep_layer(
            self._world, planner.values, planner.action_values, planner.policy
        )
        overlay = BoardOverlay()
        if not plan.is_fast and (plan.has_cursor or plan.is_stepping):
            overlay = self._build_backup_overlay(layer.values)
        if plan.has_cursor:
            overlay = replace(overlay, framed=(plan.cursor_state,), needs_whole_tiles=True)
        board.follow(plan.inspected_state)
        scale = VALUES.compute_scale([layer])
        lines = board.draw(layer, scale, overlay, is_throttled=plan.is_fast)
        width = self.regions["legend"].width
        legend = render_legend([board], layer, scale, width)
        if board.is_scrollable:
            position = self.styler.style_dim(f"   {board.describe_position()}")
            legend = select_first_fitting(width, [*legend, position], legend)
        return {"board": lines, "legend": [self._align_with_board(legend, "legend")]}

    def _build_backup_overlay(self, displayed_values: np.ndarray) -> BoardOverlay:
        """Mark the inspected state and its successors, each with the value that was read."""
        planner, state, panel = self.plan.planner, self.plan.inspected_state, self.backup_panel
        if panel is None:
            return BoardOverlay()
        read_values = {
            outcome.next_state: value
            for item in panel.expanded_actions
            for outcome, value in zip(item.outcomes, item.next_values, strict=True)
        }
        is_done = state < planner.pending_state
        # The value on a tile may be newer than the one that was read, which then gets a tag.
        tags = {
            next_state: (Mark.SUCCESSOR, format_value(value, _TAG_WIDTH, is_integer=True))
            for next_state, value in read_values.items()
            if self.board.fits_values
            and (value != displayed_values[next_state] or (next_state == state and is_done))
        }
        return BoardOverlay(
            updated=(Highlight(state, None),) * is_done,
            successors=tuple(read_values.keys() - tags.keys()),
            tags=tags,
            framed=() if is_done else (state,),
            needs_whole_tiles=planner.backup_count > 0,
        )

    def _align_with_board(self, line: Line, name: str) -> Line:
        indent = min(self.board.indent, max(0, self.regions[name].width - measure_width(line)))
        return [self.styler(" " * indent), *line]
