"""Setting definitions, the values of one variant, and comparisons between variants."""

from tdtui.settings.comparison import (
    MAX_VARIANTS,
    describe_unused_settings,
    find_differing_settings,
    find_unshareable_key,
    format_labels,
    list_setting_keys,
    share_transitions,
    unshare_transitions,
    variants,
)
from tdtui.settings.definitions import (
    MAX_EPISODES,
    MAX_VALUE,
    RESERVED_NAMES,
    SETTINGS,
    WORLD_OVERRIDE_KEYS,
    find_setting,
    get_parameter_key,
    list_rule_keys,
    parse_setting,
    resolve_keywords,
)
from tdtui.settings.setting import NO_OVERRIDE, Setting, SettingValue
from tdtui.settings.variant import HasDefaults, Settings, make_default_settings

__all__ = [
    "MAX_EPISODES",
    "MAX_VALUE",
    "MAX_VARIANTS",
    "NO_OVERRIDE",
    "RESERVED_NAMES",
    "SETTINGS",
    "WORLD_OVERRIDE_KEYS",
    "HasDefaults",
    "Setting",
    "SettingValue",
    "Settings",
    "describe_unused_settings",
    "find_differing_settings",
    "find_setting",
    "find_unshareable_key",
    "format_labels",
    "get_parameter_key",
    "list_rule_keys",
    "list_setting_keys",
    "make_default_settings",
    "parse_setting",
    "resolve_keywords",
    "share_transitions",
    "unshare_transitions",
    "variants",
]
