"""The lanes' boards, with a heading for each in a race and one legend for all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from textual.geometry import Region

from tdtui.formatting import format_count
from tdtui.learning.learner import Learner
from tdtui.rendering.board import (
    Board,
    BoardOverlay,
    Mark,
    Stage,
    build_path_overlay,
    build_phase_overlay,
    build_step_overlay,
    create_board,
    describe_path,
    render_legend,
)
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width, select_first_fitting
from tdtui.rendering.views import TRACES, TRUE_VALUES
from tdtui.solver.path import GreedyPath, find_greedy_path
from tdtui.ui.background_solver import LaneReference
from tdtui.ui.main.move_animation import MoveAnimation
from tdtui.ui.session import Session
from tdtui.worlds.grid import World

_MAX_ANIMATED_RATE = 40  # steps a second: any faster, and single steps are only flicker


def is_too_fast_to_animate(session: Session) -> bool:
    return session.tasks.foreground_task is not None or (
        session.playback.is_playing and session.speed_controller.rate > _MAX_ANIMATED_RATE
    )


class LaneBoards:
    def __init__(self, session: Session, styler: TextStyler) -> None:
        self.session, self.styler = session, styler
        self.animation = MoveAnimation(session)
        self.boards: list[Board] = []
        self.paths: list[GreedyPath] = []  # the greedy ones, as last drawn
        self.is_animating = False  # the picture will change with no new step
        self._layout_key: object = None
        self._legend_key: object = None

    def arrange(self, regions: Mapping[str, Region]) -> None:
        """Create a board for each lane's region, unless the maps and the sizes are unchanged."""
        session = self.session
        worlds = [
            session.run.world.get_stage(lane.step_count)
            for lane in session.playback.displayed_lanes
        ]
        sizes = [region.size for name, region in regions.items() if name.startswith("lane")]
        if self._layout_key != (worlds, sizes):
            self._layout_key, old_boards = (worlds, sizes), self.boards
            self.boards = [
                create_board(world, *size, self.styler.display)
                for world, size in zip(worlds, sizes, strict=False)
            ]
            for board, old_board in zip(self.boards, old_boards, strict=False):
                board.copy_position(old_board)

    def find_paths(self) -> None:
        """Update `paths`. A recording that contradicts the map's transitions has no path."""
        recording = self.session.recording
        if recording is not None and recording.comparison.has_transition_mismatch:
            start = self.session.run.world.table.outcomes.start_states.item(0)
            self.paths = [GreedyPath((start,), (), "undecided", start)]
            return
        self.paths = [
            find_greedy_path(lane.world.table, lane.action_preferences)
            for lane in self.session.playback.displayed_lanes
        ]

    def draw(
        self,
        regions: Mapping[str, Region],
        references: Sequence[LaneReference],
        inspected_state: int | None,
        framed_states: Sequence[int],
    ) -> dict[str, list[Line]]:
        """Return the lines of the boards, their headings and, if it changed, the legend.

        `inspected_state` is framed in the selected lane, and `framed_states` in every lane.
        """
        session, view = self.session, self.session.selection.view
        lanes, selected_index = session.playback.displayed_lanes, session.selection.lane_index
        is_too_fast = is_too_fast_to_animate(session)
        record = None if is_too_fast else session.lane.record
        self.animation.update(record.step if record else None)
        self.is_animating = False
        if not self.boards:
            return {}
        solutions = [reference.solution for reference in references]
        layers = list(map(view.build_layer, lanes, solutions, strict=True))
        paths = [
            solution.solution.path
            if view is TRUE_VALUES and solution and not solution.solution.is_uniform
            else path
            for path, solution in zip(self.paths, solutions, strict=True)
        ]
        scale, lines = view.compute_scale(layers), {}
        for index, board in enumerate(self.boards):
            overlay, progress = self._build_overlay(index, lanes[index], paths[index])
            framed = [*overlay.framed, *framed_states]
            if index == selected_index and inspected_state is not None:
                framed.append(inspected_state)
            overlay = replace(overlay, framed=tuple(dict.fromkeys(framed)))
            self.is_animating |= progress < 1
            self._scroll_to_focus(board, overlay)
            lines[f"lane{index}"] = board.draw(layers[index], scale, overlay, progress, is_too_fast)
            if heading := regions.get(f"heading{index}"):
                lines[f"heading{index}"] = [
                    self._render_heading(index, paths[index], heading.width)
                ]

        # A moving agent covers and uncovers marks, which must not make the legend flicker.
        legend_key = session.run, session.run.tick, view, self.boards[0]
        if not self.is_animating or self._legend_key != legend_key:
            self._legend_key, width = legend_key, regions["legend"].width
            path_text, note = "greedy path", list[Line]()
            if len(lanes) == 1:
                if isinstance(lanes[0].world, World):  # a slice shows only a part of it
                    path_text += f": {format_count(len(paths[0].actions), 'step')}"
                note = self._render_notes(0, paths[0], has_legend_entry=True)
            legend = render_legend(self.boards, layers[selected_index], scale, width, path_text)
            note_line = select_first_fitting(width - measure_width(legend) - 3, *note, [])
            lines["legend"] = [
                self.align_with_grid([*legend, self.styler("   "), *note_line], width)
            ]
        return lines

    def align_with_grid(self, line: Line, width: int) -> Line:
        """Indent `line` to the left edge of a single lane's tiles, as far as `width` allows."""
        indent = self.boards[0].indent
        line = line[:-1] if line and not line[-1].text.strip() else line
        return [self.styler(" " * min(indent, max(0, width - measure_width(line)))), *line]

    def _build_overlay(
        self, index: int, lane: Learner, path: GreedyPath
    ) -> tuple[BoardOverlay, float]:
        """Return what to draw over the values of lane `index`, and the progress of its move."""
        session, world, selection = self.session, lane.world, self.session.selection
        path_animation = session.speed_controller.get_path_animation(session.run)
        phased_step, is_playing = session.playback.phased_step, session.playback.is_playing
        drawn_path = None if selection.view is TRACES else path
        is_waiting = session.run.is_lane_waiting(index) and not lane.record
        progress = 1.0 if is_waiting else self.animation.get_progress()
        if path_animation and path_animation.move_count and path.steps:
            move_index = min(int(path_animation.completed_moves), path.steps - 1)
            overlay = build_path_overlay(world, path, move_index)
            progress = min(1.0, path_animation.completed_moves - move_index)
        elif phased_step and index == selection.lane_index:
            stage: Stage = "moved" if "move" in phased_step.reached_phases else "chosen"
            stage = "updated" if "update" in phased_step.reached_phases else stage
            overlay = build_phase_overlay(phased_step.after, drawn_path, stage)
            if "plan" in phased_step.phases and not phased_step.is_complete:
                # Only the first update is made before the planning phase.
                overlay = replace(overlay, updated=overlay.updated[:1])
        elif selection.view is TRUE_VALUES and selection.is_on_world_override and not is_playing:
            overlay = BoardOverlay(drawn_path)  # the agent would hide an arrow that may flip
        elif is_too_fast_to_animate(session):
            overlay = BoardOverlay(drawn_path, lane.state)
        else:
            overlay = build_step_overlay(lane, drawn_path, has_trail=is_playing)
        states = (breakpoint.find_state(world) for breakpoint in session.run.breakpoints)
        tags = {state: (Mark.BREAKPOINT, "◆") for state in states if state is not None}
        overlay = replace(overlay, tags=tags | dict(overlay.tags))
        if index == selection.lane_index and selection.mode in ("grid", "edit"):
            overlay = replace(overlay, framed=(selection.cursor_state,), needs_whole_tiles=True)
            overlay = replace(overlay, cursor_action=selection.cursor[1])
        if selection.mode == "edit" and session.editor.policy is not None:
            overlay = replace(
                overlay, painted=session.editor.policy.to_action_mask(session.require_grid())
            )
        return overlay, progress

    def _scroll_to_focus(self, board: Board, overlay: BoardOverlay) -> None:
        """Show the cursor, a pinned slice or a slow agent. Never scroll under a brush."""
        session, selection = self.session, self.session.selection
        if selection.mode in ("grid", "edit"):
            if selection.cursor != session.editor.clicked_cell:
                board.follow(selection.cursor_state)
        elif selection.pinned_state is not None:
            board.follow(selection.pinned_state)
        elif overlay.agent is not None and not is_too_fast_to_animate(session):
            board.follow_agent(overlay)

    def _render_heading(self, index: int, path: GreedyPath, width: int) -> Line:
        """Render the number and label of lane `index`, and then its notes."""
        session, styler, board = self.session, self.styler, self.boards[index]
        colour = styler.palette.series[index]
        style_number = styler.highlight if index == session.selection.lane_index else styler
        name = [
            styler(" " * board.indent),
            style_number(f" {index + 1} ", colour),
            styler.style_bold(f" {session.labels[index]}  ", colour),
        ]
        notes = self._render_notes(index, path, has_legend_entry=False)
        return styler.fit(
            [*name, *select_first_fitting(width - measure_width(name), *notes, [])], width
        )

    def _render_notes(self, index: int, path: GreedyPath, has_legend_entry: bool) -> list[Line]:
        """Return ever shorter lines on the policy, the scroll position and the path of a lane."""
        session, board = self.session, self.boards[index]
        lane = session.playback.displayed_lanes[index]
        notes = [lane.policy_name] if lane.policy_name else []
        slip = lane.world.slip if isinstance(lane.world, World) else 0
        if slip and has_legend_entry:
            notes.append(f"{slip:.0%} of moves slip")
        if session.selection.pinned_state is not None:
            notes.append("slice pinned")
        if board.is_scrollable:
            notes.append(board.describe_position())
        is_stepping = not (
            session.playback.is_mid_step
            or is_too_fast_to_animate(session)
            or session.speed_controller.get_path_animation(session.run)
        )
        if is_stepping and session.run.is_lane_waiting(index):
            notes.append("waiting")
        # Until the first goal, a path that leads nowhere is expected.
        is_expected = lane.goal_count or lane.policy_name or session.selection.view is TRUE_VALUES
        path_texts = [describe_path(lane.world, path, is_brief) for is_brief in (False, True)]
        if lane.contradiction:
            path_texts = ["the trace contradicts this map", "map contradicted"]
        elif not isinstance(lane.world, World):  # its outcomes and starts may be random
            path_texts = []
        elif path.outcome == "goal":
            path_texts = [] if has_legend_entry else path_texts
        elif path.outcome == "undecided" or slip or not is_expected:
            # On ice, even the optimal policy's path may loop.
            path_texts = []
        texts = [" · ".join([*notes, text]) for text in path_texts] + [" · ".join(notes)]
        return [[self.styler.style_dim(text)] for text in (*texts, *path_texts[1:]) if text]
