import csv
import json
import random

import numpy as np
import pytest

from tdtui import Recorder
from tdtui.cli import main

ALL_FLAGS = ["--algo=q-learning", "--alpha=0.5", "--gamma=1"]


def record_undiscounted_agent(path, reward_scale):
    Q, rng = np.zeros((5, 2)), random.Random(0)
    with Recorder(Q, path) as recorder:
        for _ in range(20):
            recorder.reset(S := 0)
            while S != 4:
                A = rng.randrange(2)
                S2 = max(0, S + 2 * A - 1)
                recorder.step(A, -1, S2, S2 == 4)
                Q[S, A] += 0.5 * (-reward_scale + Q[S2].max() - Q[S, A])
                S = S2


@pytest.mark.parametrize(
    ("reward_scale", "flags", "expected"),
    [
        (1, ALL_FLAGS, None),
        (1, ALL_FLAGS[:2], "inferred settings (γ 1)"),
        (7, ALL_FLAGS, "a reshaped reward"),
        (7, [], "a reshaped reward and inferred settings (Q-learning, α 0.5, γ 1)"),
    ],
)
def test_each_output_format_states_the_assumptions(reward_scale, flags, expected, tmp_path, capsys):
    record_undiscounted_agent(trace_path := tmp_path / "a.trace", reward_scale)
    command = ["check", str(trace_path), *flags]
    csv_path = tmp_path / "marks.csv"
    assert main([*command, "--csv", str(csv_path)]) == 0
    first_line = capsys.readouterr().out.splitlines()[0]
    claim = f"the updates fit {expected}" if expected else "every update is right"
    assert first_line.startswith(f"ok: {claim}, over")

    (row,) = csv.DictReader(csv_path.read_text(encoding="utf-8-sig").splitlines())
    assert row["explanation"] == (f"Assumes {expected}." if expected else "")

    main([*command, "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["assumptions"], result["reward_differs"]) == (expected, reward_scale != 1)
    assert result["explanation"] is None
