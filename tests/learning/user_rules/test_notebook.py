"""The Python API in a real Jupyter kernel."""

import sys
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager

import tdtui

TIMEOUT_SECONDS = 120
Q_LEARNING = """
def update(Q, S, A, R, S2, alpha, gamma):
    Q[S, A] += alpha * (R + gamma * np.max(Q[S2]) - Q[S, A]) * math.cos(0)
"""


@pytest.fixture(scope="module")
def execute_cell(tmp_path_factory):
    """Yield a function that runs a cell and returns the MIME bundles of its outputs."""
    directory = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(ip="127.0.0.1", connection_file=str(directory / "kernel.json"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.kernel_spec.env["IPYTHONDIR"] = str(directory)
    manager.start_kernel(cwd=Path(tdtui.__file__).parents[1])
    client = manager.client()

    def execute_cell(source):
        messages = []
        reply = client.execute_interactive(
            source, timeout=TIMEOUT_SECONDS, output_hook=messages.append
        )
        assert reply["content"]["status"] == "ok", reply["content"].get("evalue")
        return [message["content"]["data"] for message in messages if "data" in message["content"]]

    try:
        client.start_channels()
        client.wait_for_ready(TIMEOUT_SECONDS)
        execute_cell("import tdtui")
        yield execute_cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_np_and_math_are_predefined_without_entering_the_notebook(execute_cell):
    execute_cell(Q_LEARNING)
    [output] = execute_cell(
        "own, built_in = tdtui.run(algo=[update, 'q-learning'], episodes=5)\n"
        "bool((own.q == built_in.q).all()), 'np' in globals()"
    )
    assert output["text/plain"] == "(True, False)"


@pytest.mark.parametrize("magic", ["", "%%time\n", "%%time\n\n", "%%capture\n"])
def test_parameter_used_in_a_range_is_an_integer(execute_cell, magic):
    execute_cell(f"{magic}def repeat(Q, k=2, c=1):\n    for _ in range(k):\n        Q[0, 0] += c")
    [output] = execute_cell(
        "float(tdtui.run(algo=repeat, k=3, c=0.5, episodes=1, max_steps=4)[0].q[0, 0, 0])"
    )
    assert output["text/plain"] == "6.0"


def test_global_counter_restarts_for_each_seed(execute_cell):
    execute_cell("t = 0\ndef count(Q):\n    global t\n    t += 1\n    Q[36] = t")
    [output] = execute_cell(
        "tdtui.run(algo=count, runs=3, episodes=1, max_steps=4)[0].each['start_value'].tolist(), t"
    )
    assert output["text/plain"] == "([4.0, 4.0, 4.0], 0)"


@pytest.mark.parametrize("setup", ["", "%matplotlib inline"])
@pytest.mark.parametrize("source", ["results", "results.plot()", "display(results.plot());"])
def test_cell_displays_exactly_one_image(execute_cell, setup, source):
    pytest.importorskip("matplotlib")
    execute_cell(f"{setup}\nresults = tdtui.run(episodes=3)")
    [output] = execute_cell(source)
    assert output["image/png"].startswith("iVBORw0KGgo")  # the PNG signature, in base64
