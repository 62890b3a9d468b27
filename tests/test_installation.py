"""The advice for a missing extra, in environments that uv and pipx manage."""

import json
import sys
from types import SimpleNamespace

import pytest

from tdtui import installation


@pytest.fixture
def environment(tmp_path, monkeypatch):
    (directory := tmp_path / "tdtui").mkdir()
    monkeypatch.setattr(sys, "prefix", str(directory))
    return directory


def test_pipx_gets_an_injection(environment):
    (environment / "pipx_metadata.json").write_text("{}")
    assert installation.format_install_command("plot") == "pipx inject tdtui matplotlib"


@pytest.mark.parametrize(
    ("requirements", "origin", "expected"),
    [
        (
            '{ name = "tdtui", extras = ["gym"], directory = "/my code" }, { name = "tqdm" }',
            {"url": "file:///my%20code", "dir_info": {}},
            '"tdtui[gym,fast] @ file:///my%20code" --with "tqdm"',
        ),
        (
            '{ name = "tdtui", git = "https://example.org/tdtui?rev=v1" }',
            {
                "url": "https://example.org/tdtui",
                "vcs_info": {"vcs": "git", "requested_revision": "v1"},
            },
            '"tdtui[fast] @ git+https://example.org/tdtui@v1"',
        ),
    ],
)
def test_uv_tool_is_installed_again_from_its_source(
    requirements, origin, expected, environment, monkeypatch
):
    (environment / "uv-receipt.toml").write_text(f"[tool]\nrequirements = [{requirements}]\n")
    metadata = SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(installation, "distribution", lambda name: metadata)
    assert installation.format_install_command("fast") == f"uv tool install {expected}"
