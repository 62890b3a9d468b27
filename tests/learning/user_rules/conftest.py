from textwrap import dedent

import pytest

from tdtui.learning.jit import engine
from tdtui.learning.user_rules.loading import load_rule


@pytest.fixture(autouse=True)
def captured_warnings(monkeypatch):
    """Return a list that receives the warnings about rules."""
    messages = []
    monkeypatch.setattr(engine, "_listeners", [messages.append])
    return messages


@pytest.fixture
def write_source(tmp_path, monkeypatch):
    """Return a function that writes a file in a temporary working directory."""
    monkeypatch.chdir(tmp_path)

    def write_source(source, filename="mine.py"):
        (tmp_path / filename).write_text(dedent(source).lstrip("\n"), "utf-8")
        return filename

    return write_source


@pytest.fixture
def load_source(write_source):
    """Return a function that writes a rule file and loads it."""
    return lambda source, filename="mine.py": load_rule(write_source(source, filename))
