"""Infer what an agent's code computes, and how that differs from the declared algorithm.

A trace holds the agent's table at every step, so each update is checked against the agent's
recorded values. Start at analyzer.py and hypothesis_search.py, which answer these in turn:

1. When is each update applied? The entries that change determine the window or delay (timing.py),
   and so the expected updates (updates.py), unless they are the wrong ones (misplaced_updates.py).
   With eligibility traces, the other entries are checked and then removed (eligibility_traces.py).
2. What does it compute? Under a candidate target (targets.py), each update implies a step size,
   and the target fits if those form a schedule (schedule.py, parameter_fit.py, decay.py). If none
   fits, least squares recovers the formula (formula_recovery.py) or rewards (reward_shaping.py).
3. What happens at the end of an episode (episode_ends.py)? A reference implementation repeats those
   updates in each valid order, and then with each known defect (reference_agent.py).
4. Is that the expected method (method.py)? If not, the defect is named (deviations.py, defects.py),
   or the formula is compared with the textbook's (formula_errors.py, formula_comparison.py).

The result is a `Hypothesis` (hypothesis.py). If none is exact, fallback.py reports the evidence.
Decisions on fitted values allow for rounding error, which varies with the CPU (precision.py).
conformance.py repeats the analysis strictly for a rule file, and dict_default.py for `Q.get(k, 5)`.

To add a cause, give it a description and a fix in `defects.CAUSES` and a row in
docs/reference/verdicts.md. Then detect it where its evidence is:

the wrong entry changes         `locations` in misplaced_updates.py
the update is at another time   `UpdateTiming` in updates.py, listed in timing.py
an n-step return is wrong       `_DEFECTIVE_RETURNS` in targets.py
the formula has another term    `_LINEAR_TERMS` and `TermValues` in formula_recovery.py
traces are kept wrongly         `TraceRule` in updates.py, listed in eligibility_traces.py
only last steps are wrong       `_iter_defective_behaviors` in episode_ends.py
a fitted method is not allowed  deviations.py, which also names defective timings and trace rules

Glossary:

pair                the index of a table entry: a state and an action, or for V only a state
trace               a recording; in `TraceRule` and `UpdateTable.trace`, an eligibility trace
declared            given by the user on the command line
actual              recorded in the trace, or fitted to it
expected            correct for the declared settings, with undeclared ones taken from the fit
method              an update timing, a target rule and a schedule of α
bootstrap           the estimate of the remaining return in a target, such as max Q(S′,·)
schedule            bounds on α or ε as a function of a counter, such as the episode
ending              how a step ends: continuing, terminated, truncated, ambiguous or stopped
isolated update     one whose operands no other update in the same step writes
independent update  an isolated one that is not at a truncation, where A′ is unknown
unexplained change  a change to the table that no expected update accounts for
defect              a bug in the agent, identified by a key of `defects.CAUSES`
formula error       a defect in an update's arithmetic, as opposed to its timing
"""
