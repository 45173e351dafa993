"""Cut values that select the same jets when a user types them in."""

import numpy as np

from unsculpt.core.scores import Discriminant

MAX_DIGIT_COUNT = 17
# Fractions that are closer than this can swap their order when a user computes them in another way.
MIN_RELATIVE_GAP = 1e-14


def find_short_cut(last_failing: float, first_passing: float) -> float:
    """Return a number with few digits between two values, or `last_failing` if there is none.

    It lies in the half of the gap next to `last_failing`. So it also separates two float32 values after it
    is rounded to float32, as NumPy does in a comparison.
    """
    gap = first_passing - last_failing
    if np.isfinite(gap):
        center = last_failing + gap / 4
        for digit_count in range(1, MAX_DIGIT_COUNT):
            candidate = float(f"{center:.{digit_count}g}")
            if abs(candidate - center) < abs(gap) / 5:
                return candidate
    return last_failing


def round_cut(
    discriminant: Discriminant, last_failing: float, first_passing: float
) -> tuple[float, float | None]:
    """Return the cut between two results of `compute_values`, on the discriminant and on its odds.

    The second is None unless the discriminant cannot resolve the two jets.
    """
    failing, passing = discriminant.convert_values(np.array([last_failing, first_passing])).tolist()
    is_resolved = abs(passing - failing) > MIN_RELATIVE_GAP * failing
    needs_odds = discriminant.kind != "column" and not is_resolved and np.isfinite(last_failing)
    odds_cut = find_short_cut(float(last_failing), float(first_passing)) if needs_odds else None
    return find_short_cut(failing, passing), odds_cut
