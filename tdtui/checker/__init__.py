"""Record an external agent's training, check its updates and audit its environment.

Start at `diagnose_trace` in diagnose.py, which runs stages 2 to 6. Each uses only earlier ones.

1. recorder.py       writes a trace. It is one file, which users copy.
2. parsing/          reads it into an `AgentHistory`: every step, and the table at any time.
3. analysis/         finds what the updates compute: a `Hypothesis`, with any defects.
4. empirical_mdp.py  counts the transitions. world_comparison.py compares them with a known world.
5. findings/         asks why the agent does not learn. Start at audit.py.
6. reporting/        builds the `Verdict`, as text and as JSON.

Three callers use the result: batch.py for many files, rule_files.py for a rule that has no trace
yet, and replay/ for the debugger.
"""
