"""A tie breaker as correctionlib nodes, which spread each tied score to the same value as in Python.

correctionlib's own random numbers would pass other jets. So the formulas compute the hash of
`preprocessing/hashing.py`, in float64 operations that are all exact.
"""

from collections.abc import Sequence

import numpy as np

from unsculpt.decorrelate.export.correction_nodes import (
    FormulaTable,
    Node,
    Rewrite,
    apply_rewrites,
    build_binning,
    build_formula,
    build_rewrite,
    format_floor,
    format_literal,
    format_rounding,
)
from unsculpt.decorrelate.preprocessing import format1_tie_breaking as format1
from unsculpt.decorrelate.preprocessing import hashing
from unsculpt.decorrelate.preprocessing.rounding import FLOAT32_MANTISSA_BITS, FLOAT64_MANTISSA_BITS
from unsculpt.decorrelate.preprocessing.tie_breaking import TieBreaker

# Veltkamp's splitting.
_SPLIT_FACTOR = 2 ** (FLOAT64_MANTISSA_BITS - FLOAT32_MANTISSA_BITS) + 1
FLOAT32_FORMULA = f"x*{_SPLIT_FACTOR}-(x*{_SPLIT_FACTOR}-x)"
# max and min return their first argument if the second is NaN. Larger keys all have the same hash.
FINITE_KEY_FORMULA = f"min(max(0,x),{2**40})+max(min(0,x),-{2**40})"
# By the sign of the tail's scale; y is uniform in (0, 1).
INTERVAL_FORMULAS = {
    0: "[0]+([1]-[0])*y",
    1: "[0]+([1]-[0])*y-[2]*log(1-y)",
    -1: "[0]+([1]-[0])*y-[2]*log(y)",
}
# The runtime's JSON parser can be off by a few units in the last place.
EDGE_TOLERANCE = 2e-15
MIN_EDGE_GAP = 1e-300


def build_tie_rewrites(
    tie_breaker: TieBreaker | format1.Format1TieBreaker, input_names: Sequence[str], formulas: FormulaTable
) -> list[Rewrite]:
    """Return the rewrites of the score, which is the first of `input_names`; none if it has no ties."""
    score_name, fraction_name = input_names[:2]
    untied = formulas.build_reference("x", score_name)
    starts, stops = tie_breaker.starts[0].numpy(), tie_breaker.stops[0].numpy()
    rewrites = []
    if isinstance(tie_breaker, TieBreaker):
        if not tie_breaker.is_active:
            return []
        rewrites.append(Rewrite(fraction_name, _build_hash(input_names)))
        if tie_breaker.is_probability:
            rewrites.append(build_rewrite("min(max(x,0),1)", score_name))
        if not tie_breaker.grid.is_empty:
            untied = formulas.build_reference(_format_grid_dithering(tie_breaker), score_name, fraction_name)
        tail_scales = tie_breaker.tail_scales[0].numpy()
    elif len(starts):
        rewrites.append(Rewrite(fraction_name, _build_format1_hash(input_names)))
        tail_scales = np.zeros_like(starts)
    else:
        return []

    edges: list[float] = []
    content: list[Node] = []
    for start, stop, tail_scale in zip(starts, stops, tail_scales, strict=True):
        # Both ends belong to an interval, unless the next one starts there.
        low = start - EDGE_TOLERANCE * abs(start) - MIN_EDGE_GAP
        if edges and low <= edges[-1] + EDGE_TOLERANCE * abs(low):
            edges.pop()
        elif edges:
            content.append(untied)
        edges += [low, stop + EDGE_TOLERANCE * abs(stop) + MIN_EDGE_GAP]
        parameters = [start, stop, tail_scale] if tail_scale else [start, stop]
        expression = INTERVAL_FORMULAS[int(np.sign(tail_scale))]
        content.append(formulas.build_reference(expression, score_name, fraction_name, parameters=parameters))
    dithering = build_binning(score_name, edges, content, flow=untied) if content else untied
    return [Rewrite(score_name, apply_rewrites(rewrites, dithering))]


def _format_grid_dithering(tie_breaker: TieBreaker) -> str:
    """Return the expression that moves a score x on the rounding grid to the quantile y of its cell."""
    grid = tie_breaker.grid
    min_step, relative_step, offset, tolerance = (
        format_literal(value.item())
        for value in (grid.min_step, grid.relative_step, grid.offset, grid.tolerance)
    )
    shifted = f"(x-{offset})" if grid.offset.item() else "x"
    step = lower_step = upper_step = min_step
    if grid.has_floats:
        # Rump's "unit in the first place": the largest power of two up to the magnitude, with its sign.
        product = f"{shifted}*{2**52 + 1}"
        power = f"({product}-{product}*{format_literal(1 - 2.0**-53)})"
        step = f"max(abs({power})*{relative_step},{min_step})"
        # A float's step halves below each power of two.
        lower_step, upper_step = (
            f"max(abs({power})*{relative_step}/(1+(abs({power})=={sign}{shifted})),{min_step})"
            for sign in ("", "-")
        )
    value = f"({format_rounding(f'{shifted}/{step}')}*{step}+{offset})"
    start, stop = f"({value}-{lower_step}/2)", f"({value}+{upper_step}/2)"
    if tie_breaker.is_probability:
        start, stop = f"max({start},0)", f"min({stop},1)"
    return f"x+(abs(x-{value})<={tolerance})*(({start}-x)*(1-y)+({stop}-x)*y)"


def _format_residue(value: str) -> str:
    """Return the expression of the residue nearest to zero of an integer `value` below 2**62."""
    quotient = format_rounding(f"{value}/{hashing.MODULUS}")
    # The product with the modulus itself would need 62 bits.
    return f"({value}-{quotient}*{2**31}+{quotient}*{2**31 - hashing.MODULUS})"


def _format_product(left: str, right: str) -> str:
    """Return the expression of an integer below 2**45 that is congruent to the product of two residues."""
    high_part = format_rounding(right, 2**15)
    return f"{_format_residue(f'{left}*{high_part}')}+{left}*({right}-{high_part})"


def _build_hash(input_names: Sequence[str]) -> Node:
    """Return the node of `hashing.hash_to_unit_interval` for one stream."""
    state_name, square_name = input_names[:2]
    integers = (
        _format_residue(format_floor(f"min(abs(x)*{format_literal(scale)},{int(hashing.MAX_SCALED_KEY)})"))
        for scale in (hashing.COARSE_SCALE, hashing.FINE_SCALE)
    )
    key_formulas = (FINITE_KEY_FORMULA, FLOAT32_FORMULA, f"(1-2*(x<0))*({'+'.join(integers)})")
    square = [
        Rewrite(square_name, build_formula(_format_product("x", "x"), state_name)),
        build_rewrite(_format_residue("x"), square_name),
    ]
    cube = apply_rewrites(square, build_formula(_format_product("x", "y"), state_name, square_name))
    permutation = [
        build_rewrite(_format_residue(f"(x+{hashing.INCREMENT})"), state_name),
        Rewrite(state_name, cube),
    ]
    rewrites = []
    for name in input_names:
        rewrites += [build_rewrite(expression, name) for expression in key_formulas]
        if name != state_name:
            rewrites.append(build_rewrite("x+y", state_name, name))
        rewrites += permutation
    rewrites += [*permutation, build_rewrite(_format_residue("x"), state_name)]
    return apply_rewrites(rewrites, build_formula(f"(x+0.5)/{hashing.MODULUS}+(x<0)", state_name))


def _build_format1_hash(input_names: Sequence[str]) -> Node:
    """Return the node of the hash of `Format1TieBreaker`, which depends on the conditions alone."""
    state_name, *condition_names = input_names
    modulus = format_literal(format1.HASH_MODULUS)
    reduction = build_rewrite(f"x-{modulus}*{format_floor(f'x/{modulus}')}", state_name)
    mixing = build_rewrite(f"x*(x+{format1.HASH_LINEAR_COEFFICIENT})+{format1.HASH_INCREMENT}", state_name)
    key = format_floor(f"abs(y)*{format_literal(format1.HASH_KEY_SCALE)}")
    rewrites = [build_rewrite("1", state_name)]
    for name in condition_names:
        rewrites += [build_rewrite(FLOAT32_FORMULA, name), build_rewrite(f"x+{key}", state_name, name)]
        rewrites += [reduction, mixing, reduction, mixing, reduction]
    return apply_rewrites(rewrites, build_formula(f"(x+0.5)/{modulus}", state_name))
