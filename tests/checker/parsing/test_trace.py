import pytest
from support.synthetic_agents import AgentConfig, check_trace

from tdtui.checker.parsing.trace import read_trace
from tdtui.errors import InputError


def test_truncated_file_is_readable(path):
    content = AgentConfig("sarsa-lambda", episodes=2).train(path).read_bytes()
    for length in range(len(content) - 900, len(content), 61):
        path.write_bytes(content[:length])
        assert check_trace(path, **AgentConfig("sarsa-lambda").to_settings()).cause is None


HEADER = '{"format": "tdtui-trace", "version": 1}\n'


STEP = '{"a": 0, "r": -1, "s": 1}\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a trace"),
        (HEADER.replace("1", "2"), "version 2"),
        (HEADER.replace("1", '"1"'), "as a number"),
        (HEADER * 2, "line 2: a second trace begins"),
        (HEADER, "holds no steps"),
        (HEADER + STEP, "line 2: a step needs a reset"),
        (HEADER + '{"reset": 0}\n{"a": 0, "s": 1}\n', 'line 3: a step needs "r"'),
        (HEADER + '{"reset": 0}\n{"a": 0,\n' + STEP, "line 3: each line must be one JSON"),
        (HEADER + '{"reset": 0, "Q": []}\n', "unknown key 'Q'"),
        (HEADER + '{"reset": 0, "q": [[0, 1]]}\n', r"\[state, action, value\]"),
        (HEADER + '{"reset": 0, "q": [[0, 1, "1,5"]]}\n', "is not a number"),
        (HEADER + '{"reset": 0}\n' + STEP.replace("}", ', "done": true}') + STEP, "had ended"),
    ],
)
def test_invalid_trace_raises_error_with_line_number(text, message, path):
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_trace(path)


def test_counts_may_be_floats(path):
    header = HEADER.replace("1", '1.0, "actions": 2.0')
    path.write_text(header + '{"reset": 0.0, "shape": [3.0, 2.0], "fill": 0}\n' + STEP)
    assert check_trace(path).step_count == 1


def test_crlf_and_byte_order_mark_are_accepted(path):
    clean = check_trace(AgentConfig(episodes=2).train(path))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert check_trace(path) == clean
