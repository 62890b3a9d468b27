"""Templates for new rule files. They are stored as text, because they are only copied."""

from importlib.resources import files

from tdtui.errors import make_unknown_name_error

TEMPLATE_NAMES = (
    "sarsa",
    "q-learning",
    "expected-sarsa",
    "double-q",
    "td",
    "q-sigma",
    "true-online-sarsa",
    "softmax-sarsa",
    "ucb",
)

_HEADER_COMMENT = """\
# Race it:  tdtui cliff --algo {rival} {file}
# Then edit it and save. The app replays the run with your change.
#
# update is called once a step. It asks for what it needs by name, in any order:
#
#   Q            the table [state, action], to change in place; a terminal row is 0
#   V            state values, in place of Q
#   S, A, R, S2  the step: state, action, reward and next state
#   done         whether S2 ends the episode
#   A2           the next action
#   pi           the policy's probabilities in S2
#   alpha, gamma, epsilon, lam    the settings
#   z, M         tables like Q: z is zeroed for each episode, and M is kept
#   N, rng       visits to each pair, and the run's random generator
#   t, episode, prob    the step's and the episode's numbers, and A's probability
#
# Any other argument with a number as its default, such as k=0.5, gets a slider.
# A function policy(Q, S) that returns each action's probability replaces epsilon-greedy.

"""


def read_template(name: str) -> str:
    if name not in TEMPLATE_NAMES:
        raise make_unknown_name_error("rule", name, TEMPLATE_NAMES)
    return (files(__name__) / f"{name}.txt").read_text("utf-8")


def get_baseline_algorithm(name: str) -> str:
    """Return the built-in algorithm to compare the template `name` with."""
    return "td" if name == "td" else "sarsa"


def render_template(name: str, filename: str) -> str:
    """Return the template `name` with its header, whose example command uses `filename`."""
    text = read_template(name)
    separator = "" if text.startswith("import") else "\n"
    return (
        _HEADER_COMMENT.format(rival=get_baseline_algorithm(name), file=filename) + separator + text
    )
