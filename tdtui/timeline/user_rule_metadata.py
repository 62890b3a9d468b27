"""Rules that are not built in. A saved run describes them, but never holds or loads their code."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, get_args

from tdtui.algorithms import (
    VERSIONS,
    Algorithm,
    MemoryKind,
    RuleId,
    RuleParameter,
    register_algorithm,
)
from tdtui.errors import InputError
from tdtui.learning.user_rules.user_rule import get_user_rule
from tdtui.settings import MAX_VALUE, RESERVED_NAMES, SETTINGS, get_parameter_key
lazy from tdtui.learning.user_rules.sources import compute_digest
lazy from tdtui.timeline.archive import read_field, read_float

MAX_RULES = 64
_MAX_NAME_LENGTH, _MAX_PARAMETER_COUNT = 300, 256
# The key in a saved run, and the attribute that holds its value.
_ALGORITHM_KEYS = {
    "name": "name",
    "title": "title",
    "learns": "value_kind",
    "on_policy": "is_on_policy",
    "chooses_first": "needs_next_action",
    "settings": "setting_keys",
    "memory": "memory_kinds",
    "has_policy": "has_policy",
}
_PARAMETER_KEYS = {"name": "name", "default": "default", "whole": "is_integer"}


def _raise_missing_rule(*_: object) -> None:
    raise InputError("this run was saved with a rule that has not been given.")


def is_rule_missing(algorithm: Algorithm) -> bool:
    """Return whether `algorithm` is a placeholder, which can show saved values but not step."""
    return algorithm.rule is _raise_missing_rule


def describe_missing_rule(algorithm: Algorithm) -> str:
    return (
        f"These are the saved values. To go on or back, the run needs the rule {algorithm.title}, "
        "whose code is not in the file. O loads it."
    )


def serialize_rules(algorithms: Iterable[Algorithm]) -> list[dict[str, object]]:
    """Return a JSON record of the metadata of each user rule in `algorithms`."""
    return [
        {key: getattr(algorithm, name) for key, name in _ALGORITHM_KEYS.items()}
        | {"own_settings": list(map(_serialize_parameter, algorithm.rule_parameters))}
        for algorithm in algorithms
        if algorithm.is_user_defined
    ]


def _serialize_parameter(parameter: RuleParameter) -> dict[str, object]:
    """Return the record of `parameter`, with its setting key if that is not its name."""
    record = {key: getattr(parameter, name) for key, name in _PARAMETER_KEYS.items()}
    setting_key = get_parameter_key(parameter.name)
    return record if setting_key == parameter.name else record | {"key": setting_key}


def migrate_parameter_keys(data: dict[str, Any]) -> None:
    """Rename, in a saved run's JSON `data`, the rule parameters whose names are now built in.

    The rules in `data` must have been validated. Other malformed parts are left to their parsers.
    """
    new_keys = {
        parameter["name"]: get_parameter_key(parameter["name"])
        for rule in _list_records(data.get("rules"))
        for parameter in _list_records(rule.get("own_settings"))
        if "key" not in parameter
    }
    snapshots = _list_records([data.get("start"), data.get("present")])
    snapshots += _list_records(data.get("resumed"))
    lanes = [lane for snapshot in snapshots for lane in _list_records(snapshot.get("lanes"))]
    lane_settings = _list_records([lane.get("settings") for lane in lanes])
    for settings in _list_records(data.get("variants")) + lane_settings:
        for name in new_keys.keys() & settings.keys():
            settings[new_keys[name]] = settings.pop(name)
    for edit in _list_records(data.get("edits")):
        if isinstance(name := edit.get("flag"), str):
            edit["flag"] = new_keys.get(name, name)


def _list_records(value: object) -> list[dict[str, Any]]:
    """Return the JSON objects in `value`, or none if it is not a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def register_placeholder_rules(records: list[Any]) -> None:
    """Register a placeholder for each rule in `records` that is not loaded."""
    if len(records) > MAX_RULES:
        raise InputError(f"'rules' must have at most {MAX_RULES} entries, not {len(records):,}.")
    for saved in map(_parse_placeholder_rule, records):
        known = VERSIONS.get(saved.name)
        if known is None or is_rule_missing(known):
            register_algorithm(_find_renamed_rule(saved) or saved, is_selectable=False)
        elif known.value_kind != saved.value_kind:
            raise InputError(
                f"the saved rule {saved.name} learns {saved.value_kind}, "
                f"but the loaded rule of that name learns {known.value_kind}."
            )


def _find_renamed_rule(saved: Algorithm) -> Algorithm | None:
    """Find a loaded rule with the same source as `saved` but another file name."""
    for loaded in VERSIONS.values():
        if (
            not is_rule_missing(loaded)
            and _get_version(saved) in _list_versions(loaded)
            and saved.digest
        ):
            return replace(loaded, name=saved.name)
    return None


def _get_version(algorithm: Algorithm) -> tuple[str, str, str]:
    """Return the function name, source digest and value kind of `algorithm`."""
    return (
        algorithm.rule_id.function_name if algorithm.rule_id else "",
        algorithm.digest,
        algorithm.value_kind,
    )


def _list_versions(algorithm: Algorithm) -> list[tuple[str, str, str]]:
    """Return the versions that identify `algorithm`. Older files omit helpers from the digest."""
    function, digest, value_kind = _get_version(algorithm)
    rule = get_user_rule(algorithm)
    text_digest = compute_digest(rule.source.text) if rule and rule.path else digest
    return [(function, digest, value_kind), (function, text_digest, value_kind)]


def _parse_rule_parameter(record: object) -> RuleParameter:
    name, is_integer = read_field(record, "name", str), read_field(record, "whole", bool)
    if not name.isidentifier() or name in RESERVED_NAMES or len(name) > _MAX_NAME_LENGTH:
        raise InputError(
            f"own_settings.name must be an unreserved Python identifier of at most "
            f"{_MAX_NAME_LENGTH} characters, not {name[:40]!r}."
        )
    default = read_float(record, "default", -MAX_VALUE, MAX_VALUE)
    return RuleParameter(name, int(default) if is_integer else default, is_integer)


def _parse_placeholder_rule(record: Any) -> Algorithm:
    """Build from the saved `record` an algorithm with no code, which raises if it is stepped."""
    name, title = read_field(record, "name", str), read_field(record, "title", str)
    if not all(0 < len(text) <= _MAX_NAME_LENGTH and text.isprintable() for text in (name, title)):
        raise InputError(
            f"a rule's name and title must be 1 to {_MAX_NAME_LENGTH} printable characters, "
            f"not {name[:40]!r} and {title[:40]!r}."
        )
    setting_keys, memory = read_field(record, "settings", list), read_field(record, "memory", list)
    parameters = read_field(record, "own_settings", list) if "own_settings" in record else []
    if len(parameters) > _MAX_PARAMETER_COUNT:
        raise InputError(
            f"own_settings must have at most {_MAX_PARAMETER_COUNT} entries, "
            f"not {len(parameters):,}."
        )
    return Algorithm(
        name,
        title,
        "A rule that a saved run uses, and that has not been given",
        next_value_formula="…",
        is_on_policy=read_field(record, "on_policy", bool),
        needs_next_action=read_field(record, "chooses_first", bool),
        value_kind="V" if read_field(record, "learns", str) == "V" else "Q",
        setting_keys=tuple(key for key in SETTINGS if key in setting_keys),
        memory_kinds=tuple(part for part in get_args(MemoryKind) if part in memory),
        pseudocode_overrides=(("update", title),),
        rule=_raise_missing_rule,
        rule_id=RuleId.parse(title),
        rule_parameters=tuple(map(_parse_rule_parameter, parameters)),
        has_policy=record.get("has_policy") is True,
    )
