"""Mapping of values to shades."""

import numpy as np
import pytest

from tdtui.rendering.colormaps import SHADE_COUNT, ColourScale


@pytest.mark.filterwarnings("error")
def test_zero_width_scale_shades_infinity_and_leaves_nan_blank():
    values = np.array([-3.0, np.inf, np.nan])
    known, overflowed, unknown = ColourScale.from_values([values[:1]]).to_shades(values)
    assert 0 <= known == overflowed < SHADE_COUNT and unknown == -1
