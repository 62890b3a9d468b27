"""Follows each page of the manual from top to bottom, in an empty directory, as a new user would.

A block with a title is a file to write, and a python block is run. In a console block, each `$`
line is run, and what follows it must be in the output. Once a command has opened the app, <kbd>
keys are pressed and text blocks must be on the screen. So must inline code, in a paragraph with
keys in it and anywhere in the tour.
"""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import pytest
from support.pseudoterminal import KEYS, Terminal, build_command, needs_terminal

from tdtui.cli import COMMANDS, main
from tdtui.settings import variants
from tdtui.solver.path import find_greedy_path
from tdtui.timeline.breakpoints import BREAKPOINT_KINDS, parse_breakpoint
from tdtui.timeline.edits import Drive
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import Run
from tdtui.worlds.load import load_world

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.M | re.S)
PIECE = re.compile(rf"{BLOCK.pattern}|((?:^(?!```)[^\n]+\n)+)", re.M | re.S)  # or a paragraph
ARROWS = {"↑": "up", "↓": "down", "←": "left", "→": "right"}
HEADLESS = set(COMMANDS) - {"edit", "open", "learn", "plan"}


def read_page(page):
    return page.read_text(encoding="utf-8")


def normalize_whitespace(text):
    return " ".join(text.split())


class DocsRunner:
    def __init__(self, capsys, terminals, quotes_everywhere):
        self.capsys, self.terminals, self.quotes_everywhere = capsys, terminals, quotes_everywhere
        self.names, self.app = {"__name__": "__main__"}, None

    def follow(self, text):
        for language, title, body, paragraph in PIECE.findall(text):
            if title:
                Path(title).write_text(body, encoding="utf-8")
            elif language == "python":
                self.run_python(body)
            elif language == "console":
                for command, expected_output in re.findall(
                    r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M
                ):
                    self.run_command(shlex.split(command), expected_output)
            elif language == "text" and self.app:
                for line in body.splitlines():
                    self.wait_for_text(line)
            elif "<kbd>" in paragraph or (self.quotes_everywhere and self.app):
                for key, quote in re.findall(r"<kbd>(.+?)</kbd>|`(.+?)`", paragraph, re.S):
                    self.press(key) if key else self.wait_for_text(quote)

    def run_python(self, code):
        exec(code, self.names)
        printed = self.capsys.readouterr().out.splitlines()
        for expected in re.findall(r"^print\(.*\)  # (-?\d.*)", code, re.M):
            assert expected in printed

    def run_command(self, argv, expected_output):
        program, *arguments = argv
        assert program == "tdtui"
        if arguments and (arguments[0] in HEADLESS or "--check" in arguments):
            status, output = main(arguments), self.capsys.readouterr()
            assert status == (1 if re.search(r"^(\S+  +)?wrong\b", expected_output, re.M) else 0), (
                output.err
            )
            assert not re.search("tdtui: (?!Read )", output.err)  # a warning
            assert output.out and normalize_whitespace(expected_output) in normalize_whitespace(
                output.out
            )
            for option, name in pairwise(arguments):
                assert option not in ("--csv", "--plot") or Path(name).stat().st_size
        else:
            self.terminals.close()
            self.app = self.terminals.enter_context(Terminal(build_command(*arguments)))
            self.wait_for_text("q quit")

    def press(self, key):
        key = ARROWS.get(key, key)
        self.app.send(KEYS.get(key, key))
        self.app.iterate_frames(0.1)

    def wait_for_text(self, quote):
        self.app.wait_for(
            lambda screen: normalize_whitespace(quote) in normalize_whitespace(screen)
        )


@needs_terminal
@pytest.mark.parametrize(
    "page",
    # One page's commands are benchmarks, and another's need the source changed, as below.
    [p for p in PAGES if "```" in read_page(p) and p.stem not in ("performance", "contributing")],
    ids=lambda page: page.name,
)
def test_page_examples_run_as_documented(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as terminals:
        DocsRunner(capsys, terminals, quotes_everywhere=page.stem == "tour").follow(read_page(page))


def test_an_algorithm_can_be_added_as_described(tmp_path):
    shutil.copytree(ROOT / "tdtui", tmp_path / "tdtui")
    (_, rules, rule), (_, table, entry), (_, _, command) = BLOCK.findall(
        read_page(DOCS / "development/contributing.md")
    )
    opening = "\n_BUILT_IN_ALGORITHMS = (\n"
    (tmp_path / rules).write_text(f"{read_page(ROOT / rules)}\n\n{rule}", encoding="utf-8")
    entered = read_page(ROOT / table).replace(opening, f"{opening}{entry},")
    (tmp_path / table).write_text(entered, encoding="utf-8")
    # `python -m` finds the copy in the working directory first.
    argv = [sys.executable, "-Xutf8", "-m", *shlex.split(command)[1:]]
    assert "Q(σ)" in subprocess.check_output(argv, cwd=tmp_path, encoding="utf-8")


def test_the_tours_paths_and_arrows_are_as_it_describes():
    world = load_world("cliff")
    run = Run.of(world, variants(world, {"algo": ["sarsa", "q-learning"]}))
    finish(run.seek_episode(499))
    paths = [find_greedy_path(world.table, lane.values).states for lane in run.lanes]
    assert [{row for row, column in map(world.cell, p) if column == 6} for p in paths] == [{0}, {2}]

    def get_greedy_moves():
        return [world.actions[lane.values[world.to_state((2, 0))].argmax()] for lane in run.lanes]

    assert get_greedy_moves() == ["right", "right"]
    for move in ("up", "right", "down"):
        run.apply(Drive(world.actions.index(move)))
    assert get_greedy_moves() == ["up", "right"]


def test_the_table_of_breakpoints_is_whole_and_valid():
    section = (
        read_page(DOCS / "guides/debugger.md").partition("| `--break` |")[2].partition("\n\n")[0]
    )
    listed = re.findall(r"^\| `(.+?)`", section, re.M)
    assert {parse_breakpoint(text, load_world("cliff")).kind for text in listed} == set(
        BREAKPOINT_KINDS
    )


def test_keys_page_is_current():
    written = runpy.run_path(str(ROOT / "scripts" / "keys.py"))["render_page"]()
    assert read_page(DOCS / "reference/keys.md") == written, "run: python scripts/keys.py"


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read_page(page)), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", read_page(page))
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in list_anchors(target)


def test_readme_links_to_every_page():
    linked = set(re.findall(r"\(docs/(\S+?\.md)\)", read_page(ROOT / "README.md")))
    assert linked >= {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")}


@pytest.mark.parametrize("page_name", ["architecture.md", "contributing.md"])
def test_the_source_files_that_a_page_names_exist(page_name):
    sources = [path.as_posix() for top in ("tdtui", "tests") for path in (ROOT / top).rglob("*.py")]
    names = re.findall(r"`([\w/]+\.py)`", read_page(DOCS / "development" / page_name))
    assert len(names) > 5
    assert [name for name in names if not any(path.endswith(f"/{name}") for path in sources)] == []
