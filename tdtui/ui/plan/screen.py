"""The planning screen: forwards input, and shows the renderer's lines in the panes."""

from collections.abc import Sequence

from tdtui.rendering.styles import Line
from tdtui.ui.pane import Regions
from tdtui.ui.pane_screen import PaneScreen
from tdtui.ui.plan.renderer import PlanRenderer
from tdtui.ui.plan.session import PlanSession
from tdtui.ui.session import Session

_GLOSSARY = (
    ("backup", "one state's new value, from the values of its successors"),
    ("sweep", "a backup of every state, in order"),
    ("p, R, S′", "an outcome of an action: its probability, its reward and the next state"),
    ("π", "the probability with which the policy takes an action"),
    ("pink", "a successor; a tag in its corner is the value that was read, if its own is newer"),
    ("≈", "the rounded numbers do not add up to the last digit"),
    ("┃", "among the largest changes: the policy was improved here"),
)


class PlanScreen(PaneScreen):
    def __init__(self, session: Session, plan: PlanSession) -> None:
        super().__init__(session)
        self.plan = plan
        self.renderer: PlanRenderer | None = None

    @property
    def key_context(self) -> str:
        return "plan-cursor" if self.plan.has_cursor else "plan"

    def get_glossary(self) -> Sequence[tuple[str, str]]:
        return _GLOSSARY

    @property
    def needs_frames(self) -> bool:
        return self.plan.is_active

    def advance_frame(self) -> None:
        plan = self.plan
        before = plan.planner.backup_count, plan.is_seeking
        plan.advance_frame()
        if before != (plan.planner.backup_count, plan.is_seeking) or not plan.is_active:
            if plan.planner.is_finished:  # an earlier notice would hide the result
                self.session.status.clear_message()
            self.redraw()

    def render_panes(self, width: int, height: int) -> tuple[Regions, dict[str, list[Line]]]:
        renderer = self._get_renderer()
        lines_by_pane = renderer.render(self.session.status.message)
        return renderer.regions, lines_by_pane | {"footer": [self.render_footer(width)]}

    def _get_renderer(self) -> PlanRenderer:
        """Return the renderer, first replacing it if the theme, the size or the world changed."""
        old = self.renderer
        if old and old.is_valid_for(self.styler, *self.app.size):
            return old
        self.renderer = PlanRenderer(self.plan, self.styler, *self.app.size)
        if old:
            self.renderer.board.copy_position(old.board)
        return self.renderer

    def handle_pane_click(self, name: str, x: int, y: int) -> None:
        renderer = self._get_renderer()
        plan, settings_panel = self.plan, renderer.settings_panel
        if name == "footer":
            self.click_footer(x)
        elif name == "board" and (state := renderer.board.get_state_at(x, y)) is not None:
            plan.show_cursor(state)
        elif name == "backup" and renderer.backup_panel:
            for region in renderer.backup_panel.action_regions:
                if region.y == y and x in region.columns:
                    plan.selected_action = region.action
        elif name == "settings" and settings_panel and y in settings_panel.key_by_row:
            key = settings_panel.key_by_row[y]
            was_selected = not plan.has_cursor and plan.setting_key == key
            plan.has_cursor, plan.setting_key = False, key
            if (value := settings_panel.get_value_at(plan.get_setting(key), x, y)) is not None:
                plan.change_setting(key, value)
            elif was_selected:
                self.perform_action("plan.type")
