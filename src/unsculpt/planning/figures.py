"""The figures to draw for a set of decorrelators, and their names."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from unsculpt.figures.registry import FIGURES


class PlannedFigure(NamedTuple):
    """One output figure."""

    name: str  # the stem of its files
    kind: str  # its key in FIGURES
    result_names: tuple[str, ...]  # the results that it shows
    subtitle: str = ""

    @property
    def title(self) -> str:
        title = FIGURES[self.kind].title
        return f"{title}: {self.subtitle}" if self.subtitle else title

    @property
    def caption(self) -> str:
        return FIGURES[self.kind].caption


def plan_decorrelator_figures(
    scores: Mapping[str, tuple[str, ...]],
    has_signal: bool,
    are_probabilities: bool,
    separate_results: Collection[str] = (),
    pass_rate_results: Collection[str] = (),
    threshold_results: Collection[str] = (),
) -> Iterator[PlannedFigure]:
    """Yield one sculpting figure per result, and the comparisons of results that have the same scores.

    `scores` maps the name of each result to the names of its scores. The `separate_results` have one map
    per score, and thus other discriminants than a joint map, so they are compared only with each other.
    Each of `pass_rate_results` also gets a figure of its pass rates, and each of `threshold_results` one
    of its cuts against the conditions.
    """
    for result_name in scores:
        decorrelator_name = result_name.rpartition("/")[2]
        names_by_kind = {"sculpting": scores, "pass_rate": pass_rate_results, "thresholds": threshold_results}
        for kind in (kind for kind, names in names_by_kind.items() if result_name in names):
            figure_name = f"{kind}_{decorrelator_name}" if decorrelator_name else kind
            yield PlannedFigure(figure_name, kind, (result_name,), decorrelator_name)

    group_by_result = {name: (score_names, name in separate_results) for name, score_names in scores.items()}
    groups = sorted(dict.fromkeys(group_by_result.values()), key=lambda group: (-len(group[0]), group[1]))
    for group in groups:
        score_group, is_separate = group
        result_names = tuple(name for name in scores if group_by_result[name] == group)
        meets_requirement = {
            "any": True,
            "signal": has_signal,
            "triangle": len(score_group) == 3 and are_probabilities and not is_separate,
        }
        suffix = "" if group == groups[0] else "_separate" if is_separate else f"_{score_group[0]}"
        subtitle = _format_subtitle(score_group, is_separate) if len(groups) > 1 else ""
        for kind, spec in FIGURES.items():
            if spec.compares and meets_requirement[spec.compares]:
                yield PlannedFigure(kind + suffix, kind, result_names, subtitle)


def _format_subtitle(score_names: tuple[str, ...], is_separate: bool) -> str:
    if is_separate:
        return "each score separately"
    return "all classes jointly" if len(score_names) > 1 else f"{score_names[0]} alone"
