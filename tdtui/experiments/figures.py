"""The published experiments, as data. `tdtui list` imports this, so it must not load NumPy.

figure_reports.py builds the plots of each figure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tdtui.errors import make_unknown_name_error
from tdtui.settings import SettingValue

SUTTON_BARTO_CITATION = "Sutton & Barto, Reinforcement Learning: An Introduction, 2nd edition"
ZHAO_CITATION = "Zhao, Mathematical Foundations of Reinforcement Learning"

type SettingValues = Mapping[str, Sequence[SettingValue]]


@dataclass(frozen=True)
class Trial:
    """One experiment of a figure."""

    settings: SettingValues
    episode_count: int | None
    run_count: int
    measures: tuple[str, ...] = ("return",)
    name: str = ""
    window: int | None = None  # the number of episodes in the early and the late part
    extra_settings: SettingValues | None = None  # overrides that produce additional variants
    step_count: int | None = None  # in place of `episode_count`


@dataclass(frozen=True)
class FigureSpec:
    name: str
    title: str
    source: str
    world: str
    trials: tuple[Trial, ...]  # empty for the figures in demonstrations.py
    explanation: str
    smoothing_window: int = 1

    @property
    def citation(self) -> str:
        return f"Source: {self.source}."


_ONE_STEP_ALGORITHMS = ("sarsa", "q-learning", "expected-sarsa")
_STEP_SIZE_SETTINGS: SettingValues = {
    "algo": _ONE_STEP_ALGORITHMS,
    "alpha": [twentieths / 20 for twentieths in range(2, 21)],
    "gamma": [1],
    "epsilon": [0.1],
}
_RANDOM_WALK_SETTINGS: SettingValues = {
    "policy": ["random"],
    "alpha": [0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1],
    "gamma": [1],
    "q0": [0],
}
_CHANGING_MAZE_SETTINGS: SettingValues = {
    "algo": ["dyna-q", "dyna-q-plus"],
    "planning": [50],
    "kappa": [0.001],
    "alpha": [1],
    "gamma": [0.95],
    "epsilon": [0.1],
}
_FIGURES = (
    FigureSpec(
        "cliff",
        "Safe path or short path: SARSA, Q-learning, Expected SARSA",
        f"{SUTTON_BARTO_CITATION}, Example 6.6, with Expected SARSA added",
        "cliff",
        (
            Trial(
                {"algo": _ONE_STEP_ALGORITHMS, "alpha": [0.5], "gamma": [1], "epsilon": [0.1]},
                500,
                50,
            ),
        ),
        "Q-learning finds the shortest path, but falls off it while it explores. The other two "
        "allow for their own exploration, keep away from the edge, and get a higher return.",
        smoothing_window=10,
    ),
    FigureSpec(
        "windy",
        "SARSA in the wind: episodes against time steps",
        f"{SUTTON_BARTO_CITATION}, Example 6.5, which shows one run",
        "windy",
        (
            Trial(
                {"algo": ["sarsa"], "alpha": [0.5], "gamma": [1], "epsilon": [0.1]},
                episode_count=170,
                run_count=50,
                measures=("length",),
                window=10,
            ),
        ),
        "The steeper the curve, the sooner each episode reaches the goal. The shortest path takes "
        "15 steps; exploring keeps the episodes longer than that. The greedy path often still "
        "loops, which does not trap an agent that goes on learning as it walks.",
    ),
    FigureSpec(
        "lambda",
        "SARSA(λ) on the cliff, from λ 0 to 0.9",
        f"the algorithm of {SUTTON_BARTO_CITATION}, Section 12.7; the book has no such plot",
        "cliff",
        (
            Trial(
                {
                    "algo": ["sarsa-lambda"],
                    "lambda": [0, 0.3, 0.6, 0.9],
                    "trace": ["accumulating"],
                    "alpha": [0.3],
                    "gamma": [1],
                    "epsilon": [0.1],
                },
                episode_count=300,
                run_count=30,
            ),
        ),
        "Traces carry each error back along the path, which speeds early learning. Long ones "
        "also blame good steps for a later exploratory fall.",
        smoothing_window=10,
    ),
    FigureSpec(
        "n-step",
        "Bias against variance, from one step to Monte Carlo",
        f"the algorithm of {SUTTON_BARTO_CITATION}, Section 7.2, on Zhao's grid; "
        "neither book has such a plot",
        "forbidden",
        (
            Trial(
                {
                    "algo": ["n-step-sarsa"],
                    "n": [1, 2, 4, 8, 16, 32, 64, 128, "inf"],
                    "alpha": [0.3],
                    "gamma": [1],
                    "epsilon": [1],
                },
                episode_count=50,
                run_count=500,
            ),
        ),
        "At ε 1 every n sees the same random walks, whose exact value is known. A small n leans "
        "on its initial estimate (bias), and a large n on each walk's return (variance). Even "
        "Monte Carlo keeps some bias: it updates at every visit, and a constant α favours an "
        "episode's last ones, which had the shortest way left.",
    ),
    FigureSpec(
        "forbidden",
        "SARSA finds its way round the forbidden cells",
        f"{ZHAO_CITATION}, Figure 7.2, which names no γ",
        "forbidden",
        (Trial({"algo": ["sarsa"], "alpha": [0.1], "gamma": [0.9], "epsilon": [0.1]}, 500, 1),),
        "Episodes get shorter and returns rise as the policy improves. Cells off the path are "
        "seldom visited, so their arrows may stay wrong.",
    ),
    FigureSpec(
        "off-policy",
        "Q-learning finds the optimal values from one random episode",
        f"{ZHAO_CITATION}, Figure 7.4",
        "forbidden-continuing",
        (),
        "The agent chooses every action at random, and never follows what it has learned. "
        "Q-learning's target is the greedy policy's, so the values still converge to the optimal "
        "ones, because every pair goes on being visited.",
    ),
    FigureSpec(
        "step-size",
        "Return against α on the cliff, early and in the long run",
        f"{SUTTON_BARTO_CITATION}, Figure 6.3, which has 50,000 interim and 10 asymptotic runs",
        "cliff",
        (
            Trial(_STEP_SIZE_SETTINGS, episode_count=100, run_count=300, name="interim"),
            Trial(_STEP_SIZE_SETTINGS, episode_count=100_000, run_count=3, name="asymptotic"),
        ),
        "Expected SARSA's target does not depend on the next action drawn, so on this world it "
        "does well even at α 1. In the long run SARSA needs a small α.",
    ),
    FigureSpec(
        "dyna",
        "Dyna-Q in the maze, with 0, 5 and 50 planning steps",
        f"{SUTTON_BARTO_CITATION}, Figure 8.2",
        "maze",
        (
            Trial(
                {
                    "algo": ["dyna-q"],
                    "planning": [0, 5, 50],
                    "alpha": [0.1],
                    "gamma": [0.95],
                    "epsilon": [0.1],
                },
                episode_count=50,
                run_count=30,
                measures=("length",),
            ),
        ),
        "Every agent's first episode is a random walk. After it, planning spreads the one reward "
        "through the maze without taking real steps.",
    ),
    FigureSpec(
        "blocking-maze",
        "Dyna-Q and Dyna-Q+ when the short path is blocked",
        f"{SUTTON_BARTO_CITATION}, Figure 8.4, with settings of our own",
        "blocking-maze",
        (Trial(_CHANGING_MAZE_SETTINGS, None, 50, ("cumulative-reward",), step_count=3_000),),
        "Both curves flatten while the agents follow a model that is no longer true. Dyna-Q+ "
        "plans with a bonus for actions that it has not tried for long, so it finds the new gap "
        "soon. Most runs of Dyna-Q have not found it by the end.",
    ),
    FigureSpec(
        "shortcut-maze",
        "Dyna-Q and Dyna-Q+ when a shortcut opens",
        f"{SUTTON_BARTO_CITATION}, Figure 8.5, with settings of our own",
        "shortcut-maze",
        (
            Trial(
                _CHANGING_MAZE_SETTINGS,
                None,
                50,
                ("cumulative-reward",),
                window=1_000,
                step_count=6_000,
            ),
        ),
        "Dyna-Q's old path still works, so it almost never learns that its model is wrong. "
        "Dyna-Q+ goes back to actions that it has not tried for long, finds the shortcut, and its "
        "curve gets steeper.",
    ),
    FigureSpec(
        "random-walk",
        "TD(0) against Monte Carlo on the random walk",
        f"{SUTTON_BARTO_CITATION}, Example 6.2",
        "random-walk",
        (
            Trial(
                {**_RANDOM_WALK_SETTINGS, "algo": ["td"], "alpha": [0.05, 0.1, 0.15], "q0": [0.5]},
                episode_count=100,
                run_count=100,
                measures=("error",),
                extra_settings={"algo": ["monte-carlo"], "alpha": [0.01, 0.02, 0.03, 0.04]},
            ),
        ),
        "TD(0) learns each value from its neighbours' estimates, and gets near the truth sooner "
        "than Monte Carlo, which waits for each walk's own ending. A larger α starts faster, but "
        "goes on jumping about.",
    ),
    FigureSpec(
        "n-step-td",
        "n-step TD on the 19-cell random walk: error against α",
        f"{SUTTON_BARTO_CITATION}, Figure 7.2, without its lines for n 128 and 256",
        "random-walk-19",
        (
            Trial(
                {
                    **_RANDOM_WALK_SETTINGS,
                    "algo": ["n-step-td"],
                    "n": [1, 2, 4, 8, 16, 32, 64, 512],
                },
                episode_count=10,
                run_count=100,
                measures=("error",),
            ),
        ),
        "An n in the middle does best. One step carries the reward back too slowly, and many "
        "steps add so much variance that they need a small α.",
    ),
    FigureSpec(
        "td-lambda",
        "TD(λ) on the 19-cell random walk: error against α",
        f"{SUTTON_BARTO_CITATION}, Figures 12.6 and 12.2",
        "random-walk-19",
        (
            Trial(
                {
                    **_RANDOM_WALK_SETTINGS,
                    "algo": ["td-lambda"],
                    "lambda": [0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1],
                    "trace": ["accumulating"],
                },
                episode_count=10,
                run_count=100,
                measures=("error",),
            ),
        ),
        "The λ-return averages all the n-step returns, each weighing λ times the one before. As "
        "with n, a λ in the middle does best. Accumulating traces blow up when both α and λ are "
        "high.",
    ),
    FigureSpec(
        "backups",
        "What one episode teaches: one step, n steps and traces",
        f"{SUTTON_BARTO_CITATION}, Figure 7.4 and Example 12.1",
        "",
        (),
        "All three walk the same way, and only the last step has a reward. One-step SARSA learns "
        "about that step alone, 10-step SARSA about the last ten, and SARSA(λ) about all of them, "
        "less the further back they are.",
    ),
    FigureSpec(
        "max-bias",
        "Maximization bias: Q-learning against Double Q",
        "after van Hasselt, Double Q-learning (2010)",
        "noisy",
        (
            Trial(
                {
                    "algo": ["q-learning", "double-q"],
                    "alpha": [1],
                    "alpha-decay": ["visits"],
                    "gamma": [0.95],
                    "epsilon": [0.3],
                },
                episode_count=200,
                run_count=500,
                measures=("start-value", "return"),
            ),
        ),
        "A reward is −12 or +10 at random. The highest of four noisy estimates is usually too "
        "high, so Q-learning expects far too much, and wanders in search of it. Double Q chooses "
        "with one table and values with the other, which errs a little low.",
    ),
    FigureSpec(
        "epsilon",
        "The less an agent explores, the nearer the edge it may walk",
        f"the world of {SUTTON_BARTO_CITATION}, Example 6.6; the book has no such plot",
        "cliff",
        (
            Trial(
                {
                    "algo": ["expected-sarsa"],
                    "alpha": [1],
                    "gamma": [1],
                    "epsilon": [0.003, 0.007, 0.008, 0.02, 0.05, 0.1, 0.2],
                },
                episode_count=100_000,
                run_count=3,
            ),
        ),
        "The more often an agent moves at random, the further its best path keeps from the cliff. "
        "Only when ε is tiny is that the shortest path, and an agent that explores so little "
        "needs very many episodes to be sure of finding it.",
    ),
    FigureSpec(
        "evaluation",
        "Iterative policy evaluation, and the greedy policy after each sweep",
        f"{SUTTON_BARTO_CITATION}, Figure 4.1",
        "corners",
        (),
        "The values are those of the random policy, and the arrows are greedy with respect to "
        "them; where there is no arrow, all four actions tie. The values converge slowly, but "
        "from the third sweep on, every greedy action is optimal.",
    ),
    FigureSpec(
        "targets",
        "How widely the targets scatter: SARSA against Expected SARSA",
        f"the argument of {SUTTON_BARTO_CITATION}, Section 6.6; the book has no such plot",
        "cliff",
        (),
        "Both targets have the same mean. SARSA's depends on the next action drawn, which now and "
        "then is a step off the cliff, so even the exact values would be knocked about. Expected "
        "SARSA averages over that draw, and here nothing else is random.",
    ),
)
FIGURES = {figure.name: figure for figure in _FIGURES}


def find_figure(name: str) -> FigureSpec:
    if name not in FIGURES:
        raise make_unknown_name_error("figure", name, FIGURES)
    return FIGURES[name]
