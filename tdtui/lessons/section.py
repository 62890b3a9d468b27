"""Typed access to one table of a lesson file, with the location of each error."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.formatting import format_repr, sanitize_text
from tdtui.lessons import limits
from tdtui.worlds.value_validation import KeyPath, ValidationError

_TYPE_DESCRIPTIONS = {
    str: "text in quotes",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
}
_TYPE_DESCRIPTIONS |= {dict: "a table"}


class Section:
    """A TOML table, with its key path for error locations."""

    def __init__(self, data: object, key_path: KeyPath) -> None:
        if not isinstance(data, dict):
            raise ValidationError('this must be a table, such as { text = "…" }.', key_path)
        self.data: dict[str, Any] = data
        self.key_path = key_path

    @contextmanager
    def locate_errors(self, *key: str | int) -> Iterator[None]:
        """Convert an InputError in the block to a ValidationError at `key` in this table."""
        try:
            yield
        except ValidationError:
            raise
        except InputError as error:
            raise ValidationError(str(error), (*self.key_path, *key)) from None

    def validate_keys(self, names: Sequence[str]) -> None:
        for name in self.data:
            if name not in names:
                raise ValidationError(
                    str(make_unknown_name_error("key", name, names)), (*self.key_path, name)
                )

    def check_lengths(self) -> None:
        """Raise ValidationError if a text or a list in this table is over its limit."""
        for name, value in self.data.items():
            items = value if isinstance(value, list) else [value]
            if len(items) > limits.MAX_LIST_LENGTH:
                message = f"{name} has at most {limits.MAX_LIST_LENGTH} items, not {len(items):,}."
                raise ValidationError(message, (*self.key_path, name))
            if any(isinstance(item, str) and len(item) > limits.MAX_TEXT_LENGTH for item in items):
                message = f"{name} has at most {limits.MAX_TEXT_LENGTH:,} characters."
                raise ValidationError(message, (*self.key_path, name))

    def get[Item](self, name: str, expected_type: type[Item], default: Item | None = None) -> Item:
        """Return the value of `name`, of `expected_type`. Without a `default` it is required."""
        value = self.data.get(name, default)
        if value is None:
            raise ValidationError(f"{name} is missing here.", self.key_path)
        if type(value) is not expected_type:
            raise ValidationError(
                f"{name} must be {_TYPE_DESCRIPTIONS[expected_type]}, not {format_repr(value)}.",
                (*self.key_path, name),
            )
        return value

    def get_choice(self, name: str, choices: Sequence[str], default: str) -> str:
        choice = self.get(name, str, default)
        if choice != default and choice not in choices:
            raise ValidationError(
                str(make_unknown_name_error(name, choice, choices)), (*self.key_path, name)
            )
        return choice

    def parse_text[Item](
        self, name: str, parse: Callable[[str], Item], default: str | None = None
    ) -> Item:
        with self.locate_errors(name):
            return parse(sanitize_text(self.get(name, str, default)))

    def parse_list[Item](self, name: str, parse: Callable[[str], Item]) -> tuple[Item, ...]:
        """Apply `parse` to each string in the list `name`. A single string is a list of one."""
        value = self.data.get(name, [])
        items = []
        for i, text in enumerate([value] if isinstance(value, str) else self.get(name, list, [])):
            with self.locate_errors(name, i):
                if not isinstance(text, str):
                    raise InputError(
                        f"each item of {name} must be text in quotes, not {format_repr(text)}."
                    )
                items.append(parse(text))
        return tuple(items)

    def get_sections(self, name: str) -> list[Section]:
        return [
            Section(table, (*self.key_path, name, i))
            for i, table in enumerate(self.get(name, list, []))
        ]
