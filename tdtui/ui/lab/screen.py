"""The lab's screen, from which any seed can be opened in the debugger."""

from collections.abc import Callable, Sequence
from functools import partial
from weakref import WeakKeyDictionary

from textual.geometry import Region

from tdtui.algorithms import Algorithm
from tdtui.errors import InputError
from tdtui.experiments.measures import MEASURES
from tdtui.formatting import format_count
from tdtui.learning.budget import Budget
from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.rendering.panels.lab_summary import list_notable_seeds
from tdtui.rendering.styles import Line
from tdtui.settings import Settings
from tdtui.ui.lab.jobs import replace_seed
from tdtui.ui.lab.page import LabPage
from tdtui.ui.lab.plan import LabPlan, list_lane_variants
from tdtui.ui.lab.runner import LabRunner
from tdtui.ui.pane import Regions
from tdtui.ui.pane_screen import PaneScreen
from tdtui.ui.rule_watcher import PREVIOUS_RULE_KEPT_MESSAGE
from tdtui.ui.session import Session

_GLOSSARY = (
    (
        "seed",
        "One run from scratch, with its own random numbers. A line is the mean of all the seeds",
    ),
    ("band, ±", "The 95% confidence interval of that mean; single seeds spread wider"),
    ("╌╌", "With true values: the score if Q were exact, exploring with the last ε"),
    ("falls", "From a cliff or into a hole, in a whole run"),
    ("best", "By the measure's mean over the whole run, as are median and worst"),
)

# By session: its last plan, and its variants when the lab was closed.
_saved_plans: WeakKeyDictionary[Session, tuple[LabPlan, list[Settings]]] = WeakKeyDictionary()


def _restore_or_create_plan(session: Session) -> LabPlan:
    """Return the last plan of `session` if its world and variants are unchanged, else a new one."""
    variants = list_lane_variants(session.run.lanes)
    plan, saved_variants = _saved_plans.get(session, (None, []))
    if plan and plan.world == session.run.world and saved_variants == variants:
        return plan
    return LabPlan(session.run.world, variants, session.selection.lane_index)


class LabScreen(PaneScreen):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.plan = _restore_or_create_plan(session)
        self.runner = LabRunner(self, self._handle_runner_update)
        # While an edited rule is unverified.
        self._last_valid_variants: list[Settings] | None = None
        self.page: LabPage | None = None

    @property
    def key_context(self) -> str:
        return "lab"

    def get_glossary(self) -> Sequence[tuple[str, str]]:
        return [
            *(
                (measure.heading, measure.description)
                for measure in map(MEASURES.__getitem__, self.plan.measures)
            ),
            *_GLOSSARY,
        ]

    def on_mount(self) -> None:
        self.run_and_redraw(lambda: None)

    def on_unmount(self) -> None:
        self.runner.stop()
        _saved_plans[self.session] = self.plan, list_lane_variants(self.session.run.lanes)

    def run_and_redraw(self, command: Callable[[], object]) -> None:
        """Run `command`, request the resulting experiment, and redraw."""

        def run_and_request() -> None:
            command()
            if self in self.app.screen_stack:
                self.runner.request(self.plan.experiment)

        super().run_and_redraw(run_and_request)

    def handle_rule_change(self, rule: Algorithm) -> None:
        plan = self.plan
        if not self.runner.failure:
            self._last_valid_variants = self._last_valid_variants or plan.variants
        plan.variants = [variant.replace_rule_version(rule) for variant in plan.variants]
        plan.reset_unused_selection()

    def _handle_runner_update(self) -> None:
        """Redraw, first restoring the last valid variants if an edited rule has failed."""
        failure, valid_variants = self.runner.failure, self._last_valid_variants
        if self.runner.is_done:
            self._last_valid_variants = None
        if isinstance(failure, UserRuleError) and valid_variants:
            self.plan.variants = valid_variants
            self.plan.variant_index = min(self.plan.variant_index, len(valid_variants) - 1)
            self.plan.setting_key = self.plan.setting_keys[0]
            self.run_and_redraw(
                partial(self.session.playback.show_rule_error, failure, PREVIOUS_RULE_KEPT_MESSAGE)
            )
        else:
            self.redraw()

    def redraw(self) -> None:
        if self.runner.experiment is not None:
            super().redraw()

    def render_panes(self, width: int, height: int) -> tuple[Regions, dict[str, list[Line]]]:
        self.page = LabPage(
            self.styler, self.plan, self.runner, self.session.status.message, width, height
        )
        if self.runner.is_done:
            self.call_after_refresh(self._prefetch_adjacent_experiments)
        regions = {
            "page": Region(0, 0, width, height - 1),
            "footer": Region(0, height - 1, width, 1),
        }
        return regions, {"page": self.page.lines, "footer": [self.render_footer(width)]}

    def _prefetch_adjacent_experiments(self) -> None:
        if self.is_active and self.runner.is_done and not self.runner.failure:
            self.runner.prefetch(self.plan.list_adjacent_experiments())

    def handle_pane_click(self, name: str, x: int, y: int) -> None:
        if name == "footer":
            self.click_footer(x)
        elif self.page:
            self._click_page(self.page, x, y)

    def _click_page(self, page: LabPage, x: int, y: int) -> None:
        plan, layout = self.plan, page.layout

        def is_inside(region: Region | None) -> bool:
            return region is not None and region.contains(x, y)

        if is_inside(layout.chart) and y == layout.chart.y:
            tabs = page.tab_ends.items()
            plan.selected_measure = next(
                (name for name, end in tabs if x - layout.chart.x < end), plan.measure
            )
        elif is_inside(layout.settings):
            self._click_setting(page, x - layout.settings.x, y - layout.settings.y)
        elif layout.seeds and is_inside(layout.seeds.shrink((2, 0, 0, 0))):
            self.open_seed(y - layout.seeds.y - 2)
        elif is_inside(layout.summary):
            plan.select_variant(y - layout.summary.y - 2)
        for index, region in layout.grids.items():
            if is_inside(region):
                plan.select_variant(index)

    def _click_setting(self, page: LabPage, x: int, y: int) -> None:
        """Set a slider, prompt for the selected row's value, or select the row at (`x`, `y`)."""
        plan, key = self.plan, page.settings.key_by_row.get(y)
        if key is None:
            return
        was_selected, plan.setting_key = key == plan.setting_key, key
        value = page.settings.get_value_at(plan.get_setting(key), x, y)
        if value is not None:
            plan.change_setting(key, value)
        elif was_selected:
            self.perform_action("lab.type")
        else:
            self.describe_setting()

    def describe_setting(self) -> None:
        self.session.status.show_message(
            f"{self.plan.get_setting(self.plan.setting_key).description}.", "hint"
        )

    def open_seed(self, selected_index: int = 1) -> None:
        """Prompt for a notable seed among those finished so far, and open it in the debugger."""
        entry = self.runner.list_entries()[self.plan.variant_index]
        measure = MEASURES[self.plan.measure]
        result = entry.result
        if result is None or entry.is_stale:
            raise InputError("no seed of this variant has finished yet.")
        seeds, options = list_notable_seeds(result, measure.name), []
        for notable in seeds:
            score = f", {measure.score_name} {notable.score}" if notable.score else ""
            options.append((notable.rank, f"seed {notable.seed}{score}"))

        def handle_selection(index: int) -> None:
            notable = seeds[index]
            total = format_count(result.runs, "seed")
            message = f"Seed {notable.seed}, {notable.description} of {total}."
            self._open_in_debugger(
                replace_seed(result.settings, notable.seed), result.budget, message
            )

        title = f"open a seed of {entry.label} in the debugger"
        self.show_select_dialog(
            title, options, handle_selection, min(selected_index, len(seeds) - 1)
        )

    def _open_in_debugger(self, settings: Settings, budget: Budget, description: str) -> None:
        """Close the lab, restart the session with `settings`, and run it for `budget`."""
        session = self.session
        variants = [settings.leader, settings] if settings.leader else [settings]
        session.restart(
            self.plan.world, variants, f"{description} N and S go back; l returns to the lab."
        )
        session.select_lane(len(variants) - 1)
        message = session.status.message  # includes any hint about undo

        def report_completion(_: None) -> None:
            if message:
                session.status.show_message(*message)
            session.playback.report_stop(session.run.find_blocking_stop())

        self.close_lab()
        seek = session.run.seek if budget.is_in_steps else session.run.seek_episode
        session.tasks.start_task(
            f"Running seed {settings.seed}",
            seek(budget.count),
            report_completion,
        )

    def close_lab(self) -> None:
        self.runner.stop()
        if self.is_active:
            self.dismiss()
