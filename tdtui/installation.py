"""The command that adds an extra, for the way in which tdtui was installed.

None names `tdtui[extra]` without its source, which would fetch another project from PyPI.
"""

import re
import sys
from importlib.util import find_spec
from pathlib import Path
lazy import json
lazy import tomllib
lazy from importlib.metadata import distribution

PACKAGE_BY_EXTRA = {"fast": "numba", "gym": "gymnasium", "plot": "matplotlib"}


def format_install_command(extra: str) -> str:
    """Return the shell command that adds `extra`, so that an upgrade of tdtui keeps it."""
    environment, package = Path(sys.prefix), PACKAGE_BY_EXTRA[extra]
    if (receipt := environment / "uv-receipt.toml").is_file():
        return _format_uv_tool_command(receipt, extra)
    if (environment / "pipx_metadata.json").is_file():
        return f"pipx inject {environment.name} {package}"
    # Quote only the path components that need it: PowerShell parses a leading quote as a string.
    python = re.sub(r"[^/\\]*[ '()&;][^/\\]*", r'"\g<0>"', sys.executable)
    if find_spec("pip") is None:  # as in an environment that uv made
        return f"uv pip install --python {python} {package}"
    return f"{python} -m pip install {package}"


def _format_uv_tool_command(receipt: Path, extra: str) -> str:
    """Return the command that repeats the installation in `receipt`, with `extra` as well.

    uv removes from a tool's environment whatever its last `uv tool install` did not request.
    """
    with receipt.open("rb") as file:
        tool, *others = tomllib.load(file)["tool"]["requirements"]
    origin = json.loads(distribution("tdtui").read_text("direct_url.json") or "{}")
    source = origin.get("url", "SOURCE")
    if repository := origin.get("vcs_info"):
        revision = repository.get("requested_revision")
        source = f"{repository['vcs']}+{source}" + (f"@{revision}" if revision else "")
    extras = ",".join(dict.fromkeys([*tool.get("extras", []), extra]))
    options = ["--editable"] * ("editable" in tool)
    additions = [f'--with "{other["name"]}{other.get("specifier", "")}"' for other in others]
    return " ".join(["uv tool install", *options, f'"tdtui[{extras}] @ {source}"', *additions])
