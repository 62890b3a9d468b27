"""Generated MDPs, for tests that compare two forms of one problem."""

import numpy as np

from tdtui.worlds.tabular import TabularMDP, TransitionList, build_tabular_table


def make_random_mdp(seed, action_counts, column_count=None, state_count=7, reward_range=(-3, -1)):
    """Build an MDP whose states each have a number of actions drawn from `action_counts`.

    A state's actions are at random, ascending columns among `column_count`, which changes nothing
    else. The starts are not uniform, and outcomes terminate in states that have actions.
    """
    rng, column_rng = np.random.default_rng(seed), np.random.default_rng(seed + 1)
    column_count, rows = column_count or max(action_counts), []
    for state in range(state_count):
        columns = column_rng.choice(column_count, rng.choice(action_counts), replace=False)
        for action in sorted(columns):
            for probability, terminated in ((0.5, False), (0.375, False), (0.125, True)):
                outcome = rng.integers(state_count), rng.uniform(*reward_range), terminated
                rows.append((state, action, probability, *outcome))
    starts = np.zeros(state_count)
    starts[:3] = 0.125, 0.625, 0.25
    transitions = TransitionList(*map(np.array, zip(*rows, strict=True)))
    return TabularMDP(
        "random",
        tuple(f"s{state}" for state in range(state_count)),
        tuple(f"a{action}" for action in range(column_count)),
        build_tabular_table(transitions, column_count, starts),
    )
