"""A snapshot of the source of a rule file and of the helper modules that it imports."""

import ast
import hashlib
import site
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import PathFinder
from importlib.util import decode_source, resolve_name
from pathlib import Path
from types import CodeType

from tdtui.errors import InputError
from tdtui.learning.user_rules.errors import RuleSource, UserRuleError

type FileStamp = tuple[int, int, int]  # modification time, size and inode
type FileStamps = dict[Path, FileStamp | None]

LIBRARY_DIRECTORIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_MAX_SOURCE_BYTES = 1_000_000
_MAX_HELPER_BYTES = 100 * _MAX_SOURCE_BYTES


def read_file_stamp(path: Path) -> FileStamp | None:
    """Return a value that changes when `path` is saved, or None if it does not exist."""
    try:
        stat = path.stat()
    except OSError, ValueError:  # an editor may be replacing it
        return None
    return stat.st_mtime_ns, stat.st_size, stat.st_ino


def compute_digest(identity: str) -> str:
    """Return the digest of `identity` that names a version of a rule."""
    return hashlib.sha256(identity.encode()).hexdigest()[:8]


def read_source(path: Path, max_bytes: int = _MAX_SOURCE_BYTES) -> str:
    """Decode `path` as Python does. Raise InputError if it is unreadable or over `max_bytes`."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except FileNotFoundError:
        raise InputError(f"there is no file {path}. To write one, run: tdtui new {path}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > max_bytes:
        raise InputError(f"{path} is over {max_bytes:,} bytes, which is too long for a rule.")
    try:
        return decode_source(data)
    except SyntaxError, UnicodeError, LookupError:
        raise UserRuleError("Python cannot read it. Save it as UTF-8 text.", path.name) from None


@dataclass
class ModuleSource:
    """The text of one module. It is compiled from `text`, so no .pyc file is read or written."""

    path: Path
    text: str
    is_package: bool = False

    @cached_property
    def code(self) -> CodeType:
        return compile(self.text, str(self.path), "exec", dont_inherit=True)


class RuleSources:
    """Each file is read once, so a version of a rule keeps its code when the files change."""

    def __init__(self, path: Path, stamps: FileStamps) -> None:
        """Read the rule file `path`. Record in `stamps` each path that is looked up."""
        self._stamps, self._directory = stamps, path.absolute().parent
        stamps[path.absolute()] = read_file_stamp(path)
        self.main = ModuleSource(path.absolute(), read_source(path))
        self._helpers: dict[str, ModuleSource | None] = {}

    @property
    def helpers(self) -> dict[str, ModuleSource]:
        """The helper modules that have been found, sorted by module name."""
        return {name: source for name, source in sorted(self._helpers.items()) if source}

    @property
    def rule_source(self) -> RuleSource:
        helpers = tuple(
            RuleSource(str(helper.path), helper.text) for helper in self.helpers.values()
        )
        return RuleSource(str(self.main.path), self.main.text, helpers)

    @property
    def identity(self) -> str:
        """The input of the version digest. Without helpers it is the rule file's text."""
        parts = (f"\0{name}\0{source.text}" for name, source in self.helpers.items())
        return self.main.text + "".join(parts)

    def find_helper(self, name: str) -> ModuleSource | None:
        """Return the source of the module `name`, or None if it is a library or is missing."""
        if name not in self._helpers:
            self._helpers[name] = self._search_directories(name)
        return self._helpers[name]

    def scan_imports(self) -> None:
        """Read the helpers of all import statements, including those that have not run yet."""
        pending, scanned = {"": self.main}, set[str]()
        while pending:
            name, source = pending.popitem()
            scanned.add(name)
            package = name if source.is_package else name.rpartition(".")[0]
            for imported in _list_imports(source.text, package):
                with suppress(InputError):  # it is raised again if the statement runs
                    self.find_helper(imported)
            pending = {key: helper for key, helper in self.helpers.items() if key not in scanned}

    def _search_directories(self, name: str) -> ModuleSource | None:
        """Find the module `name` in its parent package, beside the rule file, or on sys.path."""
        parent_name, _, base_name = name.rpartition(".")
        if parent_name:
            parent = self.find_helper(parent_name)
            if not (parent and parent.is_package):
                return None
            return self._read_module(parent.path.parent / base_name, allow_namespace=True)
        if not name.isidentifier() or _is_library(name):
            return None
        allow_namespace = (spec := PathFinder.find_spec(name)) is None or spec.origin is None
        if source := self._read_module(self._directory / name, allow_namespace):
            return source
        # A single file elsewhere on sys.path is a helper too. A package there is a library.
        if spec and spec.origin and Path(spec.origin).name == f"{name}.py":
            return self._read_module(Path(spec.origin).absolute().with_suffix(""), False)
        return None

    def _read_module(self, stem: Path, allow_namespace: bool) -> ModuleSource | None:
        """Read `stem`/__init__.py or `stem`.py, or return None if neither exists.

        With `allow_namespace`, a directory without __init__.py is an empty package.
        """
        initializer = stem / "__init__.py"
        for path in (initializer, stem.with_suffix(".py")):
            self._stamps[path] = read_file_stamp(path)
            if self._stamps[path]:
                return ModuleSource(path, read_source(path, _MAX_HELPER_BYTES), path is initializer)
        return ModuleSource(initializer, "", True) if allow_namespace and stem.is_dir() else None


def _is_library(name: str) -> bool:
    """Return whether the top-level module `name` is standard, installed or `__main__`."""
    if name in sys.stdlib_module_names or name in ("tdtui", "numpy", "__main__"):
        return True
    spec = PathFinder.find_spec(name, LIBRARY_DIRECTORIES)
    return spec is not None and spec.origin is not None


def _list_imports(text: str, package: str) -> list[str]:
    """Return the absolute names that the statements in `text` may import from within `package`."""
    try:
        tree = ast.parse(text)
    except SyntaxError, ValueError:
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return names
