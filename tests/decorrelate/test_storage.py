"""Values that affect the outputs of stored models, but are not in their files."""

import pytest
from nflows.transforms.splines import rational_quadratic

from unsculpt.decorrelate.paper import flow, transport
from unsculpt.decorrelate.preprocessing import encoding, format1_tie_breaking, hashing, rounding
from unsculpt.decorrelate.regression import node_quantiles
from unsculpt.decorrelate.transforms import (
    convex_potential,
    coupling_flow,
    displacement,
    quantile,
    sequence,
    tabulated,
)


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        (encoding, "MAX_LOG_ODDS", 300),
        (encoding, "MAX_LOG_OVERLAP", 10),
        (encoding, "SATURATION_SHARPNESS", 8),
        (encoding, "LEADING_CLASS_SHARPNESS", 4),
        (format1_tie_breaking, "HASH_MODULUS", 1_000_003),
        (format1_tie_breaking, "HASH_KEY_SCALE", 16_777_216),
        (format1_tie_breaking, "HASH_LINEAR_COEFFICIENT", 7919),
        (format1_tie_breaking, "HASH_INCREMENT", 104_729),
        (hashing, "MODULUS", 2_147_483_579),
        (hashing, "INCREMENT", 1_327_217_885),
        (hashing, "COARSE_SCALE", 2**24),
        (hashing, "FINE_SCALE", 2**61),
        (hashing, "MAX_SCALED_KEY", 2**61),
        (rounding, "EXPONENT_BIAS", 200 + 1e-9),
        (rounding, "MIN_MAGNITUDE", 2**-150),
        (tabulated, "TABLE_CORE_SIGMAS", 3),
        (displacement, "MAX_TABLE_POSITION", 4.0),
        (quantile, "MAX_NORMAL_SCORE", 1e6),
        (node_quantiles, "REFINED_LEVEL_COUNT", 301),
        (sequence, "MAX_LOG_RATIO", 80),
        (convex_potential, "MIN_CURVATURE", 0.01),
        (convex_potential, "MIN_RELATIVE_LOGIT", -30),
        (coupling_flow, "TAIL_BOUND", 5),
        (transport, "MIN_PROBABILITY", 1e-12),
        (flow, "BOUNDED_LAYER_COUNT", 5),
        (flow, "UNBOUNDED_LAYER_COUNT", 6),
        (flow, "BIN_COUNT", 12),
        (flow, "TAIL_BOUND", 3.5),
        (flow, "HIDDEN_WIDTH", 64),
        (flow, "LOGIT_EPSILON", 1e-15),
        (rational_quadratic, "DEFAULT_MIN_BIN_WIDTH", 1e-3),
        (rational_quadratic, "DEFAULT_MIN_BIN_HEIGHT", 1e-3),
        (rational_quadratic, "DEFAULT_MIN_DERIVATIVE", 1e-3),
    ],
)
def test_stored_format_constant_is_unchanged(module, name, expected):
    assert getattr(module, name) == expected
