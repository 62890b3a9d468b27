"""The settings of dynamic programming. `--help` imports this, so it must not import NumPy."""

from dataclasses import dataclass, replace

from tdtui.errors import InputError
from tdtui.settings import Setting, Settings, SettingValue

THETA = 1e-6  # the values have converged once a sweep changes none by this much
MAX_SWEEPS = 1_000_000

METHODS = ("value-iteration", "policy-iteration", "policy-evaluation")
_ORDERS = ("synchronous", "in-place")


class _NameSetting(Setting):
    """A choice between hyphenated names, which are displayed as words."""

    def format_value(self, value: SettingValue) -> str:
        return str(value).replace("-", " ")


METHOD = _NameSetting(
    "method", "method", "The dynamic programming method", METHODS, choices=METHODS
)
ORDER = _NameSetting(
    "order",
    "sweep",
    "A synchronous sweep reads only old values; one in place reads each new value at once",
    _ORDERS,
    choices=_ORDERS,
)
EVALUATION_LIMIT = Setting(
    "evaluation-limit",
    "evaluation limit",
    "The most sweeps that evaluate a policy before it is improved",
    (1, 2, 3, 5, 10, 30, 100, 1_000, 10_000, 100_000),
    bounds=(1, MAX_SWEEPS),
    is_integer=True,
)
SWEEP_COUNT = Setting(
    "sweeps", "sweep", "The number of sweeps from zero", (), bounds=(0, MAX_SWEEPS), is_integer=True
)
_OWN_SETTINGS = {setting.key: setting for setting in (METHOD, ORDER, EVALUATION_LIMIT)}


@dataclass(frozen=True)
class PlanSettings:
    """Index it by setting key, as `Settings` is."""

    variant: Settings  # for γ, the world's overrides, and the evaluated or initial policy
    method: str = METHODS[0]
    order: str = _ORDERS[0]
    evaluation_limit: int = 1_000

    @classmethod
    def from_variant(
        cls, variant: Settings, method: str | None = None, is_in_place: bool = False
    ) -> PlanSettings:
        """`method` defaults to policy evaluation if `variant` has a fixed policy."""
        has_policy = variant.policy != "own"
        default_method = "policy-evaluation" if has_policy else "value-iteration"
        return cls(
            replace(variant, policy=variant.policy if has_policy else "random", leader=None),
            str(METHOD.parse(method or default_method)),
            _ORDERS[is_in_place],
        )

    @property
    def is_in_place(self) -> bool:
        return self.order == "in-place"

    @property
    def uses_epsilon(self) -> bool:
        return self.method == "policy-evaluation" and self.variant.policy != "random"

    def validate_epsilon(self) -> None:
        """Raise InputError if ε is above 0, although the method would ignore it."""
        if self.variant.epsilon and self.method != "policy-evaluation":
            name = METHOD.format_value(self.method)
            raise InputError(f"{name} is greedy. epsilon applies only to evaluating a policy.")

    def get_setting(self, key: str) -> Setting:
        return _OWN_SETTINGS.get(key) or self.variant.get_setting(key)

    def __getitem__(self, key: str) -> SettingValue:
        if key not in _OWN_SETTINGS:
            return self.variant[key]
        value: SettingValue = getattr(self, _OWN_SETTINGS[key].field_name)
        return value

    def replace_value(self, key: str, value: SettingValue) -> PlanSettings:
        """Return a copy with `value` for the setting `key`, or raise InputError."""
        if setting := _OWN_SETTINGS.get(key):
            return replace(self, **{setting.field_name: setting.parse(value)})  # type: ignore[arg-type]
        return replace(self, variant=self.variant.replace_values({key: value}))
