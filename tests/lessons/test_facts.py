"""Facts and expressions, compared with independent calculations."""

import itertools
import statistics

import pytest

from tdtui.learning.learner import Learner
from tdtui.lessons.expressions import EvaluationContext, Expression
from tdtui.settings import Settings
from tdtui.worlds.grid import World

ROW_WORLD = World("row", (".S.G",), move_count=2)


def evaluate_expression(text, lane):
    return Expression(text).evaluate(EvaluationContext([lane], [lane]))


def test_n_step_moments_match_an_enumeration_of_all_paths():
    lane, V = Learner(ROW_WORLD, Settings("td", gamma=0.5, policy="random")), [8, -4, 2]
    for cell, value in enumerate(V):
        lane.set_value(cell, 0, value)

    def compute_return(cell, moves):
        if cell == 3:
            return 0
        return -1 + 0.5 * compute_return(max(0, cell + moves[0]), moves[1:]) if moves else V[cell]

    returns = [compute_return(1, moves) for moves in itertools.product((-1, 1), repeat=3)]
    assert evaluate_expression("n_step_mean((0,1), 3)", lane) == pytest.approx(
        statistics.mean(returns)
    )
    assert evaluate_expression("n_step_spread((0,1), 3)", lane) == pytest.approx(
        statistics.pstdev(returns)
    )


@pytest.mark.parametrize("operator", ["<", "<=", "==", "!=", ">=", ">"])
def test_comparison_operators_match_python(operator):
    for text in (f"{left} {operator} 2" for left in (1, 2, 3)):
        assert evaluate_expression(text, None) is eval(text)
