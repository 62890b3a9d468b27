"""One state's actions and their outcomes, as a tree.

from       action    prob.    to       reward
class 3 ─┬ study ─── 1 ─────■ sleep       +10
         ╰ pub ────┬ 0.2 ───► class 1      +1
                   ╰ 0.8 ━━━► class 2      +1
"""

import math
from typing import NamedTuple

import numpy as np

from tdtui.formatting import format_count, format_significant, format_to_width
from tdtui.learning.step_record import Step
from tdtui.rendering.board.canvas import END_GLYPH, Canvas, Mark, measure_name
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import TERMINAL, IntArray, TransitionTable

_BRANCH_WIDTH, _PROBABILITY_WIDTH, _REWARD_WIDTH = 4, 9, 7
_MIN_NAME_WIDTH = len("action")
_FIXED_WIDTH = 2 * _BRANCH_WIDTH + _PROBABILITY_WIDTH + _REWARD_WIDTH


class _Tree(NamedTuple):
    state: int
    outcomes: list[int]  # those to draw
    step: Step | None  # highlighted if it began in `state`
    is_current: bool


def measure_diagram_width(name_width: int, action_width: int) -> int:
    """Return the width of a diagram whose states and actions have names of these widths."""
    return _FIXED_WIDTH + 2 * name_width + max(action_width, _MIN_NAME_WIDTH)


def _list_outcomes(table: TransitionTable, state: int) -> IntArray:
    """Return the indices of the outcomes of all actions that `state` has."""
    action_count, offsets = table.shape[1], table.outcomes.offsets
    first_pair = state * action_count
    counts = np.diff(offsets[first_pair : first_pair + action_count + 1])
    outcomes: IntArray = offsets[first_pair] + np.flatnonzero(
        table.is_available[state].repeat(counts)
    )
    return outcomes


def _find_outcome(table: TransitionTable, step: Step) -> int | None:
    """Return the outcome of `step`: of those with its next state, the closest in reward."""
    span, outcomes = table.get_outcome_range(step.S, step.A), table.outcomes
    matches = span.start + np.flatnonzero(outcomes.next_state[span.start : span.stop] == step.S2)
    errors = np.abs(outcomes.reward[matches] - step.R)
    errors += (outcomes.events[matches] ^ step.events) & TERMINAL > 0
    return int(matches[errors.argmin()]) if len(matches) else None


def _choose_junction(is_first: bool, is_last: bool) -> str:
    if is_first:
        return "─" if is_last else "┬"
    return "╰" if is_last else "├"


def _format_probability(probability: float) -> str:
    text = format_significant(probability, 3, noise=0)
    if text == "1" and probability < 1 - 1e-9:
        return "≈1"
    return text if len(text) <= 5 else format_to_width(probability, 5)


def _format_reward(reward: float) -> str:
    if math.isnan(reward):
        return "?"
    text = format_significant(reward)
    text = text if len(text) < _REWARD_WIDTH - 1 else format_to_width(reward, _REWARD_WIDTH - 2)
    return f"+{text}" if reward > 0 and text[:1].isdigit() else text


class TransitionDiagram:
    """Draws into a fixed area. Its columns depend only on the MDP, so that they never move."""

    def __init__(self, world: MDP, x: int, y: int, width: int, height: int) -> None:
        self.world, self.x, self.y, self.width, self.height = world, x, y, width, height
        names_width = width - _FIXED_WIDTH
        action_width = max(_MIN_NAME_WIDTH, *map(measure_name, world.actions))
        self.action_width = max(1, min(action_width, max(_MIN_NAME_WIDTH, names_width // 3)))
        self.name_width = max(1, (names_width - self.action_width) // 2)
        self.action_x = x + self.name_width + _BRANCH_WIDTH
        self.probability_x = self.action_x + self.action_width + _BRANCH_WIDTH
        self.next_x = self.probability_x + _PROBABILITY_WIDTH
        self.state_by_line: dict[int, int] = {}  # the next state on each line, as last drawn

    def draw_headings(self, canvas: Canvas) -> None:
        """Start a new picture, with the name of each column."""
        self.state_by_line = {}
        for x, text in (
            (self.x + self.width - len("reward"), "reward"),
            (self.x, "from"),
            (self.action_x, "action"),
            (self.probability_x, "freq." if self.world.table.is_estimated else "prob."),
            (self.next_x, "to"),
        ):
            canvas.put_text(x, self.y, text, Mark.LABEL, canvas.display.palette.dim)

    def draw_only_state(
        self, canvas: Canvas, state: int, step: Step | None, action: int | None
    ) -> None:
        """Fill the area with `state`, and highlight `step` if it began there.

        If only some outcomes fit, they are those around `action`'s, or else around `step`'s.
        """
        table, dim = self.world.table, canvas.display.palette.dim
        outcomes, line_count = _list_outcomes(table, state), self.height - 1
        actions = table.pair_index[outcomes] % table.shape[1]
        focus = np.searchsorted(actions, action or 0)
        if step and state == step.S and action is None:
            focus = np.searchsorted(outcomes, _find_outcome(table, step) or 0)
        if len(outcomes) > line_count:
            line_count -= 1
            text = f"… and {format_count(len(outcomes) - line_count, 'more outcome')}"
            canvas.put_text(self.action_x, self.y + self.height - 1, text, Mark.LABEL, dim)
        elif not len(outcomes):
            canvas.put_text(self.action_x, self.y + 1, "no actions", Mark.LABEL, dim)
        start = max(0, min(int(focus) // line_count * line_count, len(outcomes) - line_count))
        tree = _Tree(state, outcomes[start : start + line_count].tolist(), step, is_current=True)
        is_spaced = len(outcomes) + len(np.unique(actions)) <= self.height - 2
        self._draw_tree(canvas, tree, self.y + 1, is_spaced)

    def draw_row(
        self, canvas: Canvas, state: int, lines: range, step: Step | None, is_current: bool
    ) -> None:
        """Draw all outcomes of `state` in the middle of `lines`: dim, unless `is_current`."""
        if outcomes := _list_outcomes(self.world.table, state).tolist():
            y = lines.start + (len(lines) - len(outcomes)) // 2
            self._draw_tree(canvas, _Tree(state, outcomes, step, is_current), y, is_spaced=False)

    def _draw_tree(self, canvas: Canvas, tree: _Tree, y: int, is_spaced: bool) -> None:
        table, palette = self.world.table, canvas.display.palette
        step = tree.step if tree.step and tree.state == tree.step.S else None
        taken = _find_outcome(table, step) if step else None
        text_colour = palette.foreground if tree.is_current else palette.dim
        line_colour = palette.dim if tree.is_current else palette.border
        name, colour = self.world.format_state(tree.state), palette.state if step else text_colour
        end_x = canvas.put_name(self.x, y, name, self.name_width, colour, None, tree.is_current)
        if tree.outcomes:
            _draw_line(canvas, end_x + 1, y, "─" * (self.action_x - 3 - end_x), line_colour)
        actions = (table.pair_index[tree.outcomes] % table.shape[1]).tolist()
        for index, (A, outcome) in enumerate(zip(actions, tree.outcomes, strict=True)):
            is_first = index == 0 or actions[index - 1] != A
            is_last = actions[index + 1 : index + 2] != [A]
            trunk = " " if actions[-1] == A else "│"
            if is_first:
                trunk = _choose_junction(index == 0, actions[-1] == A)
                is_taken = step is not None and step.A == A
                name, colour = self.world.actions[A], palette.state if is_taken else text_colour
                x = canvas.put_name(
                    self.action_x, y, name, self.action_width, colour, None, is_taken
                )
                _draw_line(canvas, x + 1, y, "─" * (self.probability_x - 3 - x), line_colour)
            _draw_line(canvas, self.action_x - 2, y, trunk, line_colour)
            junction = _choose_junction(is_first, is_last)
            _draw_line(canvas, self.probability_x - 2, y, junction, line_colour)
            self._draw_outcome(canvas, y, outcome, outcome == taken, (text_colour, line_colour))
            y += 1
            if is_spaced and is_last and actions[-1] != A:
                _draw_line(canvas, self.action_x - 2, y, "│", line_colour)
                y += 1

    def _draw_outcome(
        self, canvas: Canvas, y: int, outcome: int, is_taken: bool, colours: tuple[str, str]
    ) -> None:
        """Draw from the probability to the reward. `colours` are for text and for lines."""
        table, palette = self.world.table, canvas.display.palette
        outcomes = table.outcomes
        if not table.is_known.flat[table.pair_index[outcome]]:
            canvas.put_text(self.probability_x, y, "not sampled", Mark.LABEL, palette.dim)
            return
        next_state = self.state_by_line[y] = int(outcomes.next_state[outcome])
        text = _format_probability(float(outcomes.probability[outcome]))
        canvas.put_text(self.probability_x, y, text, Mark.LABEL, colours[0], is_bold=is_taken)
        text_colour, line_colour = (palette.next_state,) * 2 if is_taken else colours
        x = self.probability_x + len(text) + 1
        _draw_line(canvas, x, y, ("━" if is_taken else "─") * (self.next_x - 2 - x), line_colour)
        if outcomes.events[outcome] & TERMINAL:
            canvas.put_text(self.next_x - 2, y, END_GLYPH, Mark.END, text_colour)
        else:
            _draw_line(canvas, self.next_x - 2, y, "►", line_colour)
        name = self.world.format_state(next_state)
        canvas.put_name(self.next_x, y, name, self.name_width, text_colour, None, is_taken)
        text = _format_reward(float(outcomes.reward[outcome]))
        colour = palette.negative if text.startswith("−") else palette.reward
        colour = colour if is_taken else colours[0]
        canvas.put_text(
            self.x + self.width - len(text), y, text, Mark.LABEL, colour, None, is_taken
        )


def _draw_line(canvas: Canvas, x: int, y: int, glyphs: str, colour: str) -> None:
    canvas.put_shape(x, y, glyphs, Mark.LABEL, colour)
