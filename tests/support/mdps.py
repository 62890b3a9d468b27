"""Small MDPs that are not grids."""

import numpy as np

from tdtui.worlds.tabular import TabularMDP, TransitionList, build_tabular_table


def make_mdp(rows, starts=None, name="test", **fields):
    """Build a TabularMDP from `rows` of (state, action, probability, next state, reward).

    `starts` maps names to probabilities, and defaults to the first state.
    """
    states = list(dict.fromkeys([row[0] for row in rows] + [row[3] for row in rows]))
    actions = list(dict.fromkeys(row[1] for row in rows))
    transitions = TransitionList(
        state=np.array([states.index(row[0]) for row in rows]),
        action=np.array([actions.index(row[1]) for row in rows]),
        probability=np.array([row[2] for row in rows], float),
        next_state=np.array([states.index(row[3]) for row in rows]),
        reward=np.array([row[4] for row in rows], float),
        terminated=np.zeros(len(rows), bool),
    )
    starts = starts or {states[0]: 1}
    start_probabilities = np.array([starts.get(state, 0) for state in states], float)
    table = build_tabular_table(transitions, len(actions), start_probabilities)
    return TabularMDP(name, tuple(states), tuple(actions), table, title=name, **fields)


# States have different actions, and every reward is negative, so a missing action that is
# treated as worth 0 gives wrong values. At γ 1: V(gate) = −1, V(queue) = −3, V(home) = −4.
COMMUTE_ROWS = [
    ("home", "walk", 1, "gate", -5),
    ("home", "bus", 1, "queue", -1),
    ("queue", "wait", 0.5, "gate", -1),
    ("queue", "wait", 0.5, "queue", -1),
    ("gate", "walk", 1, "work", -1),
    ("gate", "bus", 1, "home", -1),
]
COMMUTE = make_mdp(COMMUTE_ROWS, name="commute")


def make_crowded_mdp():
    """Build an MDP with 32 actions, random starts, and names that are long, wide or like markup."""
    states = [
        "[red]s*[/]",
        "a state with a name that is far too long for any panel",
        "迷路の入口",
        "a,b",
    ]
    actions = ["[b]go", "進む", *(f"a long action name, number {index}" for index in range(30))]
    rows = [
        (state, action, probability, [*states, "end"][(i + j + shift) % 5], j - 20 * shift)
        for i, state in enumerate(states)
        for j, action in enumerate(actions[: (32, 9, 2, 1)[i]])
        for shift, probability in ((0, 0.75), (1, 0.25))
    ]
    return make_mdp(rows, dict.fromkeys(states[:2], 0.5), name="crowded")
