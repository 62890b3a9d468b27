"""NumPy's PCG64 for compiled code, which cannot reseed a `Generator`. Both give the same bits."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdtui.learning.allocation import RNG_JUMP_SIZE, create_generator

_MULTIPLIER, _MODULUS = 0x2360ED051FC65DA44385DF649FCCF645, 2**128
_MULTIPLIER_HIGH, _MULTIPLIER_LOW = map(np.uint64, divmod(_MULTIPLIER, 2**64))
# numba converts a mix of signed and unsigned integers to float, so each operand is unsigned.
_LOW_MASK, _ROTATION_MASK = np.uint64(2**32 - 1), np.uint64(63)
_HALF_SHIFT, _ROTATION_SHIFT, _MANTISSA_SHIFT = map(np.uint64, (32, 58, 11))


class CompiledGenerator(NamedTuple):
    """Replaces `Agent.rng` in compiled code, where it has the one method `random()`."""

    words: NDArray[np.uint64]  # the state and then the increment, each as its high and low half


def draw_uniform(generator: CompiledGenerator) -> float:
    """Return the next number in [0, 1): a 128-bit linear congruential step, then XSL-RR output."""
    words = generator.words
    high = words[0] * _MULTIPLIER_LOW + words[1] * _MULTIPLIER_HIGH
    high += multiply_high(words[1], _MULTIPLIER_LOW) + words[2]
    low = words[1] * _MULTIPLIER_LOW + words[3]
    high += np.uint64(low < words[3])  # the carry
    words[0], words[1] = high, low
    bits, rotation = high ^ low, high >> _ROTATION_SHIFT
    bits = bits >> rotation | bits << (-rotation & _ROTATION_MASK)
    return float(np.int64(bits >> _MANTISSA_SHIFT)) * 2.0**-53


def multiply_high(x: np.uint64, y: np.uint64) -> np.uint64:
    """Return the high 64 bits of `x` × `y`."""
    x_high, x_low, y_high, y_low = x >> _HALF_SHIFT, x & _LOW_MASK, y >> _HALF_SHIFT, y & _LOW_MASK
    middle = x_high * y_low + (x_low * y_low >> _HALF_SHIFT)
    carry = (x_low * y_high + (middle & _LOW_MASK)) >> _HALF_SHIFT
    return x_high * y_high + (middle >> _HALF_SHIFT) + carry


def export_state(rng: np.random.Generator, generator: CompiledGenerator) -> None:
    """Copy the state of `rng` to `generator`."""
    state = rng.bit_generator.state["state"]
    generator.words[:] = *divmod(state["state"], 2**64), *divmod(state["inc"], 2**64)


def import_state(rng: np.random.Generator, generator: CompiledGenerator) -> None:
    """Copy the state of `generator` to `rng`."""
    high, low = generator.words[:2].tolist()
    state = rng.bit_generator.state
    state["state"]["state"] = high << 64 | low
    rng.bit_generator.state = state


def compute_seed_states(seeds: Sequence[int]) -> NDArray[np.uint64]:
    """Return the state of `create_generator(seed)` for each of `seeds`, as [run, high or low]."""
    multiplier, increment = _compute_jump()
    states: list[int] = []
    for run, seed in enumerate(seeds):
        is_successor = run and seed == seeds[run - 1] + 1
        states.append(
            (states[-1] * multiplier + increment) % _MODULUS if is_successor else _get_state(seed)
        )
    return np.array([divmod(state, 2**64) for state in states], np.uint64)


@cache
def _compute_jump() -> tuple[int, int]:
    """Return the multiplier and the increment that map one seed's state to the next seed's."""
    multiplier = pow(_MULTIPLIER, RNG_JUMP_SIZE, _MODULUS)
    return multiplier, (_get_state(1) - multiplier * _get_state(0)) % _MODULUS


def _get_state(seed: int) -> int:
    state: int = create_generator(seed).bit_generator.state["state"]["state"]
    return state
