import random

import pytest

from tdtui.formatting import (
    ASCII_ERRORS,
    format_count,
    format_decimal,
    format_significant,
    format_to_width,
    sanitize_text,
    to_ascii,
)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (-16.6, "−16.60"),
        (-0.0, "0.00"),
        (0.004, "0.004"),
        (-3e-9, "−3e−9"),
        (-3.6e-15, "0.00"),
        (2.5e7, "25,000,000"),
        (2.5e17, "2.5e17"),
    ],
)
def test_format_decimal_handles_all_magnitudes(value, text):
    assert format_decimal(value) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [(-19_999, "−19,999"), (9_999.7, "10,000"), (-92.751, "−92.75"), (0.3 - 0.1 - 0.2, "0")],
)
def test_format_significant_keeps_integer_part_and_drops_rounding_error(value, text):
    assert format_significant(value) == text


def test_format_decimal_adds_plus_sign_on_request():
    assert format_decimal(0.8, 1, sign=True) == "+0.8"


@pytest.mark.parametrize(
    ("value", "width", "text"),
    [
        (-12.345, 6, "−12.3"),
        (-2.346, 6, "−2.35"),
        (-12.345, 4, "−12"),
        (0.51, 3, ".51"),
        (0.97, 2, "1"),
        (-0.8, 2, "−1"),
        (0.012, 4, ".012"),
        (2e-7, 4, "2e−7"),
        (2e-7, 3, "≈0"),
        (-3.6e-15, 8, "≈0"),
        (-19_999, 6, "−19999"),
        (-65_104, 4, "−65k"),
        (3e12, 4, "3e12"),
        (-500, 2, ""),
    ],
)
def test_format_to_width_selects_longest_format_that_fits(value, width, text):
    assert format_to_width(value, width) == text


def test_format_to_width_fits_and_is_within_factor_of_two():
    rng = random.Random(0)
    for _ in range(5_000):
        value, width = rng.choice([-1, 1]) * 10 ** rng.uniform(-6, 9), rng.randint(1, 8)
        text = format_to_width(value, width)
        assert len(text) <= width
        if text == "≈0":
            assert abs(value) <= 0.5
        elif text:
            literal = text.replace("−", "-").replace("k", "e3").replace("M", "e6")
            assert 0.5 <= float(literal) / value <= 2


def test_to_ascii_preserves_cell_width():
    assert to_ascii("╭─╮ ↑→ −1 α₂ 崖") == "+-+ ^> -1 a2 ??"


def test_ascii_error_handler_transliterates_symbols():
    assert "γ ≥ 0.9, S′".encode("ascii", ASCII_ERRORS) == b"gamma >= 0.9, S'"


def test_sanitize_text_replaces_control_characters():
    assert sanitize_text("a\x1b[2J\tb\r\n崖\x9b") == "a?[2J b \n崖?"


def test_format_count_pluralizes_and_groups_digits():
    assert [format_count(n, "step") for n in (0, 1, 1200)] == ["0 steps", "1 step", "1,200 steps"]
