from pathlib import Path

import pytest

from tdtui.worlds.load import load_world


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Return a function that writes `text` to the file `name` and loads it as a world."""
    monkeypatch.chdir(tmp_path)

    def load(text, name="map.txt", legend=None):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_world(name, legend)

    return load
