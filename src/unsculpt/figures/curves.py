"""The curves of a comparison. A method with one target has the same style in all figures."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from unsculpt.evaluation.labels import format_result_labels, has_paper_recipe
from unsculpt.evaluation.results import DecorrelatorResult, EvaluationResult, ScoreMetrics, ScoreVersion
from unsculpt.figures.style import COLORS, RAW_COLOR, escape_mathtext, get_line_style

RAW_LABEL = "Raw score"
RAW_STYLE = {"color": RAW_COLOR, "marker": "o", "linestyle": "-", "linewidth": 1}
# The preferred index of the color, the marker and the dash pattern: by method and target, or by method.
STYLE_INDICES = {
    "cnots": 0,
    "cflow": 1,
    "cnots dirichlet": 2,
    "cnots uniform": 2,
    "cnots normal": 3,
    "quantile": 4,
    "ddt": 5,
    "cflow paper": 6,
    "cnots paper": 7,
}


class Curve(NamedTuple):
    """The raw or the flat scores of one result, with their legend label and matplotlib style."""

    label: str
    style: dict[str, Any]
    result: EvaluationResult
    version: ScoreVersion

    def get_metrics(self, score_name: str) -> ScoreMetrics:
        return self.result.discriminants[score_name].versions[self.version]


def allocate_style(preferred_index: int, used_indices: set[int]) -> dict[str, Any]:
    """Return the style `preferred_index`, or else the first unused one, and add it to `used_indices`."""
    index = preferred_index
    if index in used_indices:
        index = min(set(range(len(used_indices) + 1)) - used_indices)
    used_indices.add(index)
    return {"color": COLORS[index % len(COLORS)], **get_line_style(index)}


def build_styles(
    results: Mapping[str, EvaluationResult], used_indices: set[int]
) -> dict[str, dict[str, Any]]:
    """Return a distinct style for each decorrelator, by its name."""
    styles = {}
    for name, result in results.items():
        if isinstance(result, DecorrelatorResult):
            variant = "paper" if has_paper_recipe(result) else result.target
            index = STYLE_INDICES.get(f"{result.method} {variant}", STYLE_INDICES.get(result.method, 0))
            styles[name] = allocate_style(index, used_indices)
    return styles


def format_score_label(result: EvaluationResult, score_name: str) -> str:
    """Return the discriminant's formula if it is a ratio, and else its name."""
    return escape_mathtext(result.discriminants[score_name].ratio_formula or score_name)


def get_first_result(results: Mapping[str, EvaluationResult]) -> EvaluationResult:
    """Return the result that supplies the raw scores, the mass bins and the ideal bands of a comparison."""
    return next(iter(results.values()))


def build_curves(results: Mapping[str, EvaluationResult]) -> list[Curve]:
    """Return the curve of the raw scores, followed by the flat curves."""
    return [Curve(RAW_LABEL, RAW_STYLE, get_first_result(results), "raw"), *build_flat_curves(results)]


def build_flat_curves(results: Mapping[str, EvaluationResult]) -> list[Curve]:
    """Return one curve for each decorrelator."""
    labels = format_result_labels(results)
    return [
        Curve(escape_mathtext(labels[name]), style, results[name], "flat")
        for name, style in build_styles(results, set()).items()
    ]


def list_score_signal_pairs(results: Mapping[str, EvaluationResult]) -> list[tuple[str, str]]:
    """Return the name of each score with the name of each signal that it targets."""
    return [
        (score_name, signal_name)
        for score_name, discriminant in get_first_result(results).discriminants.items()
        for signal_name in discriminant.auc_against_mass
    ]


def format_signal_title(results: Mapping[str, EvaluationResult], score_name: str, signal_name: str) -> str:
    """Return the title of the subplot of one pair of `list_score_signal_pairs`."""
    score_label = format_score_label(get_first_result(results), score_name)
    return f"Signal {escape_mathtext(signal_name)}, cut on {score_label}"
