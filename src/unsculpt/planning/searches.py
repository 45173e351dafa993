"""The searches and the exports of a run: which decorrelator is cut on which discriminant, and where."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from unsculpt.config.schema import Config, DecorrelatorConfig
from unsculpt.config.search import TemplatesConfig
from unsculpt.core.scores import Discriminant, index_discriminants
from unsculpt.planning.decorrelators import Decorrelators, has_class_scores, is_separate
from unsculpt.planning.figures import PlannedFigure
from unsculpt.utils.options import OptionError

CUTS_SUFFIX = ".cuts.json"


class PlannedSearch(NamedTuple):
    """The cuts on one discriminant of one decorrelator."""

    model_discriminant: str  # a map of one score has that score instead of its ratio to the background
    rejections: tuple[float, ...]
    signals: tuple[str, ...]  # empty for all


# By discriminant, then by decorrelator.
Searches = dict[str, dict[str, PlannedSearch]]


def plan_searches(config: Config, decorrelators: Decorrelators) -> Searches:
    """Return a search for each discriminant and each of `decorrelators` that has its score and replicas."""
    options = config.template_options
    if options is None:
        return {}
    searches: Searches = {}
    discriminants = _select_discriminants(config, options, decorrelators)
    decorrelators = _select_decorrelators(config, options, decorrelators)
    for name, discriminant in discriminants.items():
        score_name = config.score_names[discriminant.column_index]
        signals = options.signals
        if not signals and not config.tables:
            label = discriminant.column_index
            signals = (config.class_names[label] if label else config.signal_name,)
        for decorrelator_name, item in decorrelators.items():
            if score_name in item.scores:
                is_joint = len(item.scores) > 1 and not is_separate(item)
                rejections = [item.options["rejection"]] if item.method == "ddt" else options.rejections
                search = PlannedSearch(
                    name if is_joint else score_name, tuple(sorted(set(rejections))), signals
                )
                searches.setdefault(name, {})[decorrelator_name] = search
        if name not in searches and options.discriminants:
            raise OptionError("templates.discriminants", f"no decorrelator with replicas has {score_name}")
    if config.templates and not searches:
        raise OptionError(
            "templates", "requires a decorrelator of a signal's score with replica_count above 0"
        )
    return searches


def _select_decorrelators(
    config: Config, options: TemplatesConfig, decorrelators: Decorrelators
) -> Decorrelators:
    available = {name: item for name, item in decorrelators.items() if item.options["replica_count"]}
    for name in options.decorrelators:
        if name not in available:
            raise OptionError(
                "templates.decorrelators", f"must name decorrelators that have replicas, got {name!r}"
            )
    if options.decorrelators:
        return {name: available[name] for name in options.decorrelators}
    # The other default targets only illustrate the maps.
    return {
        name: item
        for name, item in available.items()
        if config.decorrelators or item.options.get("target", "source") == "source"
    }


def _select_discriminants(
    config: Config, options: TemplatesConfig, decorrelators: Decorrelators
) -> dict[str, Discriminant]:
    has_classes = has_class_scores(config, decorrelators)
    available = index_discriminants(config.score_names, has_classes)
    for name in options.discriminants:
        if name not in available:
            raise OptionError("templates.discriminants", f"must be of {', '.join(available)}, got {name!r}")
    if options.discriminants:
        return {name: available[name] for name in options.discriminants}
    # A score's last discriminant is its ratio to the background, if it has one.
    name_by_column = {discriminant.column_index: name for name, discriminant in available.items()}
    if config.tables:
        names = list(name_by_column.values())[has_classes:]
    else:
        names = [name_by_column[config.score_names.index(config.signal_score_name)]]
    return {name: available[name] for name in names}


def get_template_fields(options: TemplatesConfig, search: PlannedSearch) -> dict[str, Any]:
    """Return the fields of `TemplateOptions` that do not depend on the input files."""
    fields = options.model_dump(mode="json", include={"mass_range", "bins", "signal_side", "where", "vary"})
    return fields | {"rejections": list(search.rejections), "discriminant": search.model_discriminant}


def format_search_result(decorrelator: str, discriminant: str, rejection: float) -> str:
    """Return the name of the result of one working point."""
    return f"searches/{decorrelator}/{discriminant}/{rejection}"


def plan_search_figures(searches: Searches) -> Iterator[PlannedFigure]:
    """Yield for each discriminant its limits, and the spectra of its first decorrelator's tightest cut."""
    for discriminant, by_decorrelator in searches.items():
        suffix, subtitle = (f"_{discriminant}", discriminant) if len(searches) > 1 else ("", "")
        result_names = (f"limits_{discriminant}", *(f"decorrelators/{name}" for name in by_decorrelator))
        yield PlannedFigure(f"expected_limits{suffix}", "expected_limits", result_names, subtitle)
        name, search = next(iter(by_decorrelator.items()))
        result_name = format_search_result(name, discriminant, search.rejections[-1])
        yield PlannedFigure(f"pass_fail_spectra{suffix}", "pass_fail_spectra", (result_name,), name)


def list_export_suffixes(config: Config, decorrelator: DecorrelatorConfig) -> list[str]:
    """Return the suffixes of the exports that `config` asks for, and that can hold `decorrelator`."""
    options = config.export_options
    if options is None:
        return []
    suffixes = []
    if "onnx" in options.formats and decorrelator.options.get("recipe") != "paper":
        suffixes.append(".onnx")
    if len(decorrelator.scores) == 1 or is_separate(decorrelator):
        suffixes += [".json.gz"] * ("correctionlib" in options.formats)
        suffixes += [CUTS_SUFFIX] * bool(options.working_points)
    return suffixes


def check_exports(config: Config, decorrelators: Decorrelators) -> None:
    """Raise `OptionError` if `config` sets working points that no export of `decorrelators` can hold."""
    suffixes = {suffix for item in decorrelators.values() for suffix in list_export_suffixes(config, item)}
    if config.exports and config.exports.working_points and CUTS_SUFFIX not in suffixes:
        raise OptionError(
            "exports.working_points", "requires a decorrelator of one score, or with joint=false"
        )


def get_export_working_points(
    config: Config, decorrelator: DecorrelatorConfig, suffix: str
) -> list[float] | None:
    """Return the working points of the export with `suffix`; None if it holds the whole map."""
    if suffix != CUTS_SUFFIX or config.export_options is None:
        return None
    is_ddt = decorrelator.method == "ddt"
    return [decorrelator.options["rejection"]] if is_ddt else list(config.export_options.working_points)
