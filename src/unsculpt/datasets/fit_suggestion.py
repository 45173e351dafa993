"""Heuristic selection of the scores, the mass, the weight and the background rows of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unsculpt.core.scores import MIN_JETS_PER_COORDINATE
from unsculpt.datasets.column_profile import TableProfiler
from unsculpt.datasets.columns import Columns
from unsculpt.io.expressions import find_valid_expression, to_boolean
from unsculpt.io.layouts import Layout, match_columns

MAX_CLASS_COUNT = 10
PROBABILITY_SUM_TOLERANCE = 0.01
# Fallbacks for what the layout does not specify, most specific first.
MASS_PATTERNS = (r"(?i).*(sdmass|msoftdrop|msd)", r"(?i)(.*[_.])?mass", r"(?i)(.*[_.])?m", r"(?i).*mass.*")
PROBABILITY_PATTERNS = (r"(?i)(.*[_.])?(p_.*|.*(score|prob(?!e)|tag|disc|bdt|dnn|mva).*)",)
# An unbounded column could be anything, so its name must be that of a classifier or a substructure ratio.
REAL_SCORE_PATTERNS = (
    r"(?i).*(score|logit|discrimina|tagger|bdt|dnn|mva).*|(.*[_.])?disc",
    r"(?i)(.*[_.])?(tau_?\d\d|[cdn]2|n[23]b1)(_?ddt|_wta)?",
)
# Such as the pT after a tagger's calibration.
KINEMATIC_PATTERN = r"(?i)(.*[_.])?(e|energy|et|p[txyz]|eta|phi|m|mass|weight|sf)\d*([_.].*)?"
BACKGROUND_SELECTIONS = ("label == 0", "labels == 0", "is_signal == 0")
WEIGHT_COLUMNS = ("weight", "weights", "genWeight", "event_weight")
# Identifies the background among class probabilities.
BACKGROUND_CLASS_PATTERN = r"(?i).*(qcd|bkg|background|(^|_)(q|bg|pu)(_|$)).*"
# Narrower, since a single score such as "WvsQCD" is a signal score.
BACKGROUND_SCORE_PATTERN = r"(?i)(.*[_.])?(p|is)?(qcd|bkg|background)(_.*)?|.*_pu"
EMPTY_LAYOUT = Layout(title="", recognised_by=(), unit="GeV")


@dataclass(frozen=True)
class FitSuggestion:
    """The arguments of a fit, and the number of rows that it would get from the table."""

    columns: Columns
    score_kind: str
    selected_row_count: int | None  # None unless the whole table was profiled
    needs_selection: bool = False  # whether the rows have classes, of which none is known as background

    @property
    def min_row_count(self) -> int:
        """The number of rows that the fit requires; K class probabilities have K - 1 coordinates."""
        return MIN_JETS_PER_COORDINATE * max(len(self.columns.scores) - 1, 1)


def suggest_fit(profiler: TableProfiler) -> FitSuggestion | None:
    """Return a fit that the table supports, or None if it has no mass with a corresponding score."""
    layout = profiler.layout or EMPTY_LAYOUT
    mass_candidates = (*layout.mass, *_match_patterns(profiler, MASS_PATTERNS))
    mass = next(filter(profiler.can_read, mass_candidates), None)
    if mass is None:
        return None

    scores = _find_probability_scores(profiler, layout, mass)
    score_kind = "probability"
    if not scores:
        real_score = _find_real_score(profiler, layout, mass)
        if real_score is None:
            return None
        scores = [real_score]
        score_kind = "real"

    weight = find_valid_expression(layout.weight or WEIGHT_COLUMNS, profiler.reader.columns)
    if weight and not profiler.can_read(weight, mass):
        weight = None
    selection = _find_background_selection(profiler, layout)
    columns = Columns(scores=tuple(scores), conditions=(mass,), weight=weight, where=selection)
    needs_selection = selection is None and layout.background_flags is not None
    return FitSuggestion(
        columns, score_kind, _count_selected_rows(profiler, mass, selection), needs_selection
    )


def _find_background_selection(profiler: TableProfiler, layout: Layout) -> str | None:
    columns = profiler.reader.columns
    if layout.background_flags:
        flags = match_columns(layout.background_flags, columns)
        return " or ".join(f"{flag} == 1" for flag in flags) or None
    return find_valid_expression(layout.background or BACKGROUND_SELECTIONS, columns)


def _match_patterns(profiler: TableProfiler, patterns: Sequence[str]) -> list[str]:
    """Return the columns that match any of `patterns`, in the order of the patterns."""
    names = (name for pattern in patterns for name in match_columns(pattern, profiler.reader.columns))
    return list(dict.fromkeys(names))


def _is_score_candidate(profiler: TableProfiler, name: str, mass: str, require_probability: bool) -> bool:
    """Return whether column `name` is continuous and has one value for each value of `mass`."""
    profile = profiler.profile_column(name)
    mass_profile = profiler.profile_column(mass)
    if name == mass or profile is None or mass_profile is None:
        return False
    if not profiler.can_read(name, mass) or profile.row_count != mass_profile.row_count:
        return False
    if profile.row_count == 0:
        return True
    return profile.is_probability if require_probability else profile.is_continuous


def _find_probability_scores(profiler: TableProfiler, layout: Layout, mass: str) -> list[str]:
    """Return class probabilities with the background's first, or else one probability, or else none."""
    candidates = [
        name
        for name in _match_patterns(profiler, layout.scores or PROBABILITY_PATTERNS)
        if _is_score_candidate(profiler, name, mass, require_probability=True)
    ]
    if not candidates:
        return []
    same_prefix = [name for name in candidates if _get_prefix(name) == _get_prefix(candidates[0])]
    for names in (same_prefix, candidates):
        backgrounds = match_columns(BACKGROUND_CLASS_PATTERN, names)
        if backgrounds and 2 < len(names) <= MAX_CLASS_COUNT and _is_normalized(profiler, names):
            return [backgrounds[0], *(name for name in names if name != backgrounds[0])]
    signal_scores = [name for name in candidates if not re.fullmatch(BACKGROUND_SCORE_PATTERN, name)]
    return (signal_scores or candidates)[:1]


def _get_prefix(name: str) -> str:
    return name.rpartition("_")[0]


def _is_normalized(profiler: TableProfiler, names: list[str]) -> bool:
    """Return whether the columns `names` sum to 1 in most rows."""
    columns = profiler.read_columns(*names)
    if columns is None or len(columns[0]) == 0:
        return False
    return bool(np.mean(np.abs(np.sum(columns, axis=0) - 1) < PROBABILITY_SUM_TOLERANCE) > 0.5)


def _find_real_score(profiler: TableProfiler, layout: Layout, mass: str) -> str | None:
    """Return the first of the layout's features that the table has, or else a column named like a score."""
    for feature in layout.features:
        if profiler.can_read(feature, mass):
            return feature
    for name in _match_patterns(profiler, REAL_SCORE_PATTERNS):
        if not re.fullmatch(KINEMATIC_PATTERN, name) and _is_score_candidate(
            profiler, name, mass, require_probability=False
        ):
            return name
    return None


def _count_selected_rows(profiler: TableProfiler, mass: str, selection: str | None) -> int | None:
    # Reading the mass too gives one row per jet, even if the selection is per event.
    columns = profiler.read_columns(mass, selection or "1") if profiler.is_complete else None
    return None if columns is None else int(to_boolean(columns[1]).sum())
