"""The names of methods in legends and in the report, such as "Cnots, Dirichlet target"."""

from collections import Counter
from collections.abc import Mapping

from unsculpt.evaluation.results import DecorrelatorResult, EvaluationResult

METHOD_LABELS = {
    "cnots": "Cnots",
    "cflow": "CFlow",
    "quantile": "Quantile map",
    "ddt": "DDT",
    "planing": "Planing",
    "disco": "DisCo",
    "mode": "MoDe",
    "adversary": "Adversary",
}
TARGET_LABELS = {"dirichlet": "Dirichlet"}


def format_method_name(method: str) -> str:
    return METHOD_LABELS.get(method, method)


def has_paper_recipe(result: DecorrelatorResult) -> bool:
    return result.options.get("recipe") == "paper"


def format_result_labels(results: Mapping[str, EvaluationResult]) -> dict[str, str]:
    """Return a distinct label for each result, by its name; an empty name gives an empty label.

    A label gives the scores only if the results differ in them, and the name only if nothing else differs.
    """
    max_score_count = max((len(result.score_names) for result in results.values()), default=0)
    labels = {name: _format_label(name, result, max_score_count) for name, result in results.items()}
    counts = Counter(labels.values())
    return {name: label if counts[label] == 1 else f"{label} ({name})" for name, label in labels.items()}


def _format_label(name: str, result: EvaluationResult, max_score_count: int) -> str:
    if not name:
        return ""
    penalty = result.in_training
    tagger = f"{format_method_name(penalty.method)}, strength {penalty.strength:g}" if penalty else None
    if not isinstance(result, DecorrelatorResult):
        return tagger or name
    parts = [format_method_name(result.method)]
    if result.target and "target" in result.options:
        parts.append(f"{TARGET_LABELS.get(result.target, result.target)} target")
    if has_paper_recipe(result):
        parts.append("published recipe")
    if len(result.score_names) < max_score_count:
        parts.append(f"{' and '.join(result.score_names)} alone")
    elif max_score_count > 1 and not result.options.get("joint", True):
        parts.append("separate maps")
    if tagger:
        parts.append(f"after {tagger}")
    if result.fit.schedule_share < 1:
        parts.append(f"{100 * result.fit.schedule_share:.2g} % of its schedule")
    return ", ".join(parts)
