"""Locate each key and value in a valid TOML text, which tomllib does not do."""

import re
import tomllib
from collections import Counter, deque

from tdtui.worlds.value_validation import KeyPath

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"|'''
    r"""'''.*?'{3,5}|'[^']*'|\#[^\n]*|[][{}=,.\n]|[^][{}=,.\s\#"']+""",
    re.DOTALL,
)


def has_comments(text: str) -> bool:
    """Test whether the TOML `text` has a comment, ignoring any # inside a string."""
    return any(token[0].startswith("#") for token in _TOKEN.finditer(text))


class SourceMap:
    """Offsets into the text, by path. A list's items and [[tables]] are numbered from 0."""

    def __init__(self, text: str) -> None:
        self.key_offsets: dict[KeyPath, int] = {}
        self.value_offsets: dict[KeyPath, int] = {}
        self._tokens = deque(
            token for token in _TOKEN.finditer(text + "\n") if not token[0].startswith("#")
        )
        table: KeyPath = ()
        repeats: Counter[KeyPath] = Counter()
        while self._tokens:
            start = self._tokens[0].start()
            if self._skip("["):
                is_array_table = self._skip("[")
                table = self._parse_key(())
                if is_array_table:
                    repeats[table] += 1
                    table = (*table, repeats[table] - 1)
                self.value_offsets[table] = start
                while self._skip("]"):
                    pass
            elif not self._skip("\n"):
                self._parse_pair(table)

    def _skip(self, *tokens: str) -> bool:
        """Consume the next token if it is one of `tokens`, and return whether it was."""
        matches = self._tokens[0][0] in tokens
        if matches:
            self._tokens.popleft()
        return matches

    def _parse_key(self, path: KeyPath) -> KeyPath:
        """Consume a dotted key, record each part's offset, and return `path` extended by it."""
        while True:
            token = self._tokens.popleft()
            (name,) = tomllib.loads(f"{token[0]} = 0")  # undoes any quoting
            path = (*path, name)
            self.key_offsets.setdefault(path, token.start())
            if not self._skip("."):
                return path

    def _parse_pair(self, table: KeyPath) -> None:
        """Consume `key = value` inside `table`, and record the offsets of both."""
        path = self._parse_key(table)
        self._skip("=")
        self._parse_value(path)

    def _parse_value(self, path: KeyPath) -> None:
        """Consume the value at `path`, and record its offset and those of any nested items."""
        self.value_offsets[path] = self._tokens[0].start()
        if self._skip("["):
            index = 0
            while not self._skip("]"):
                if not self._skip(",", "\n"):
                    self._parse_value((*path, index))
                    index += 1
        elif self._skip("{"):
            while not self._skip("}"):
                if not self._skip(",", "\n"):
                    self._parse_pair(path)
        else:
            while self._tokens[0][0] not in (",", "]", "}", "\n"):
                self._tokens.popleft()
