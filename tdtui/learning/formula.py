"""An update as equations, in symbols and in numbers. Each token's role selects its colour."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from tdtui.formatting import format_significant
from tdtui.learning.rounding import MAX_REWARD_TERMS, RoundedUpdate, round_update, sum_rewards
from tdtui.learning.step_record import Term, Update

TokenRole = Literal["plain", "reward", "estimate", "old", "target", "delta", "new", "wrong"]

_TERMINAL_SYMBOL = "0"  # the symbol of an estimate at a terminal state


class FormulaToken(NamedTuple):
    text: str
    role: TokenRole = "plain"


class Equation(NamedTuple):
    """name = symbols = numbers = result"""

    name: FormulaToken
    operator: str  # = or ←
    symbols: list[FormulaToken]
    numbers: list[FormulaToken]
    result: list[FormulaToken]  # it starts with = or ≈

    def __str__(self) -> str:
        symbols, numbers, result = map(join_tokens, (self.symbols, self.numbers, self.result))
        return f"{self.name.text} {self.operator} {symbols} = {numbers}{result}"


def join_tokens(tokens: Iterable[FormulaToken]) -> str:
    return "".join(token.text for token in tokens)


def format_update_value(update: Update, value: float) -> str:
    """Format `value` with the precision of the equations of `update`."""
    return round_update(update).format_value(value)


def build_target_equation(update: Update) -> Equation:
    """Build `target = R + γ·Q(S′,A′) = −1 + 1·(−91.75) = −92.75`."""
    rounded = round_update(update)
    result = _tokenize_result(rounded, rounded.target, "target")
    return Equation(
        FormulaToken("target", "target"), "=", *_tokenize_target(update, rounded), result
    )


def build_td_error_equation(update: Update) -> Equation:
    """Build `δ = target − Q(S,A) = −92.75 − (−13.90) = −78.85`."""
    rounded, minus = round_update(update), FormulaToken(" − ")
    symbols = [FormulaToken("target", "target"), minus, FormulaToken(update.symbol, "old")]
    numbers = [
        FormulaToken(rounded.format_value(rounded.target), "target"),
        minus,
        *_wrap_negative(rounded.format_value(update.old), "old"),
    ]
    result = _tokenize_result(rounded, rounded.delta, "delta")
    return Equation(FormulaToken("δ", "delta"), "=", symbols, numbers, result)


def build_update_equation(update: Update) -> Equation:
    """Build `Q(S,A) ← Q + α·δ = −13.90 + 0.5·(−78.85) = −53.33`."""
    rounded = round_update(update)
    symbols = [FormulaToken(update.table, "old"), FormulaToken(" + α·"), FormulaToken("δ", "delta")]
    numbers = [
        FormulaToken(rounded.format_value(update.old), "old"),
        FormulaToken(f" + {format_significant(update.alpha)}·"),
        *_wrap_negative(rounded.format_value(rounded.delta), "delta"),
    ]
    if update.weight is not None:
        symbols.append(FormulaToken("·z"))
        numbers.append(FormulaToken(f"·{format_significant(update.weight)}"))
    result = _tokenize_result(rounded, update.new, "new")
    if update.recorded_value is not None:
        recorded = rounded.format_value(update.recorded_value)
        result.append(FormulaToken(f"  ✖ but it wrote {recorded}", "wrong"))
    return Equation(FormulaToken(update.symbol, "old"), "←", symbols, numbers, result)


def build_combined_equation(update: Update, expands_target: bool = True) -> Equation:
    """Build `Q ← Q + α[R + γ·Q(S′,A′) − Q]`, or `Q + α[target − Q]` unless `expands_target`."""
    rounded, name = round_update(update), FormulaToken(update.table, "old")
    old, minus, end = rounded.format_value(update.old), FormulaToken(" − "), FormulaToken("]")
    symbols = [FormulaToken("target", "target")]
    numbers = [FormulaToken(rounded.format_value(rounded.target), "target")]
    if expands_target:
        symbols, numbers = _tokenize_target(update, rounded)
    factor_symbol, factor = "α", format_significant(update.alpha)
    if update.weight is not None:
        factor_symbol, factor = "α·z", f"{factor}·{format_significant(update.weight)}"
    symbols = [name, FormulaToken(f" + {factor_symbol}["), *symbols, minus, name, end]
    numbers = [FormulaToken(old, "old"), FormulaToken(f" + {factor}["), *numbers, minus]
    numbers += [*_wrap_negative(old, "old"), end]
    return Equation(name, "←", symbols, numbers, _tokenize_result(rounded, update.new, "new"))


def compact_tokens(tokens: Sequence[FormulaToken]) -> list[FormulaToken]:
    """Shorten `tokens`: `a − (−b)` becomes `a+b`, and `a·(b)` becomes `a(b)`."""
    compacted = list(tokens)
    for index in reversed(range(len(tokens) - 3)):
        if (tokens[index].text, tokens[index + 1].text) == (" − ", "("):
            text, role = tokens[index + 2]
            compacted[index : index + 4] = FormulaToken("+"), FormulaToken(text[1:], role)
    for index, (text, role) in enumerate(compacted):
        if join_tokens(compacted[index + 1 : index + 2]) == "(":
            text = text.removesuffix("·")
        compacted[index] = FormulaToken(text.replace(" + ", "+").replace(" − ", "−"), role)
    return compacted


def _tokenize_result(rounded: RoundedUpdate, value: float, role: TokenRole) -> list[FormulaToken]:
    text = rounded.format_value(value, show_sign=role == "delta")
    return [FormulaToken(" = " if rounded.is_exact else " ≈ "), FormulaToken(text, role)]


def _tokenize_target(
    update: Update, rounded: RoundedUpdate
) -> tuple[list[FormulaToken], list[FormulaToken]]:
    """Return the target of `update` as symbol tokens and as number tokens."""
    rewards = [term for term in update.terms if term.kind == "reward"]
    others = [term for term in update.terms if term.kind != "reward"]
    if len(rewards) > 1:  # a return that reaches a terminal state has only rewards
        others = [term for term in others if term.symbol != _TERMINAL_SYMBOL]
    symbols = [_tokenize_symbol(term) for term in rewards]
    numbers = [_tokenize_number(rounded, term, is_first=term is rewards[0]) for term in rewards]
    if len(rewards) > MAX_REWARD_TERMS:
        symbols = [*symbols[:2], [FormulaToken("…")]]
        numbers = [[FormulaToken(rounded.format_value(sum_rewards(update)), "reward")]]
    symbols += [_tokenize_symbol(term) for term in others]
    numbers += [_tokenize_number(rounded, term, is_first=not numbers) for term in others]
    return _join_with_plus(symbols), _join_with_plus(numbers)


def _tokenize_symbol(term: Term) -> list[FormulaToken]:
    name = FormulaToken(term.symbol, "reward" if term.kind == "bonus" else term.kind)
    return [FormulaToken(f"{term.weight_symbol}·"), name] if term.weight_symbol else [name]


def _tokenize_number(rounded: RoundedUpdate, term: Term, is_first: bool) -> list[FormulaToken]:
    if term.kind == "bonus":
        return [
            FormulaToken(f"{format_significant(term.weight)}·√{round(term.value**2):,}", "reward")
        ]
    is_stored_value = term.kind == "estimate" and term.symbol != _TERMINAL_SYMBOL
    text = rounded.format_value(term.value) if is_stored_value else format_significant(term.value)
    if term.weight_symbol:
        return [
            FormulaToken(f"{format_significant(term.weight)}·"),
            *_wrap_negative(text, term.kind),
        ]
    return [FormulaToken(text, term.kind)] if is_first else _wrap_negative(text, term.kind)


def _wrap_negative(text: str, role: TokenRole) -> list[FormulaToken]:
    if text.startswith("−"):
        return [FormulaToken("("), FormulaToken(text, role), FormulaToken(")")]
    return [FormulaToken(text, role)]


def _join_with_plus(parts: Sequence[list[FormulaToken]]) -> list[FormulaToken]:
    tokens: list[FormulaToken] = []
    for part in parts:
        tokens += [FormulaToken(" + "), *part] if tokens else part
    return tokens
