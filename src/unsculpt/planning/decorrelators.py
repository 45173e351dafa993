"""The decorrelators that each target fits, with all their defaults filled in."""

from collections.abc import Mapping
from typing import NamedTuple

from unsculpt.config.schema import Config, DecorrelatorConfig
from unsculpt.core.scores import is_multiclass
from unsculpt.datasets.columns import STORED_CONDITIONS

Decorrelators = dict[str, DecorrelatorConfig]
# For the maps that are only compared with others, and get no limits.
NO_REPLICAS = {"replica_count": 0}


class ClosureInput(NamedTuple):
    """The decorrelator and the score that the closure test of the sWeights cuts on."""

    decorrelator_name: str
    score_name: str


def is_separate(decorrelator: DecorrelatorConfig) -> bool:
    """Return whether `decorrelator`, with its defaults filled in, has several scores and one map for each."""
    return len(decorrelator.scores) > 1 and not decorrelator.options["joint"]


def is_blind(decorrelator: DecorrelatorConfig) -> bool:
    """Return whether `decorrelator`, with its defaults filled in, is fitted outside a blinded window."""
    return decorrelator.options["blind_range"] is not None


def has_class_scores(config: Config, decorrelators: Decorrelators) -> bool:
    """Return whether the run's scores are one per class, rather than separate discriminants."""
    has_separate_scores = config.tables is not None and all(map(is_separate, decorrelators.values()))
    return is_multiclass(len(config.score_names), config.score_kind) and not has_separate_scores


def list_default_decorrelators(config: Config) -> Decorrelators:
    """Return the decorrelators of a config that names none."""
    if not config.has_jets:
        return {}
    cnots, cflow = DecorrelatorConfig(method="cnots"), DecorrelatorConfig(method="cflow")
    # The other targets, and a score of one signal, assume the probabilities of three or more classes.
    if config.tables or len(config.class_names) == 2:
        return {"cnots": cnots, "cflow": cflow}
    name, scores = config.signal_name, (config.signal_score_name,)
    return {
        "cnots": cnots,
        "cnots_dirichlet": DecorrelatorConfig(method="cnots", options={"target": "dirichlet"} | NO_REPLICAS),
        "cnots_normal": DecorrelatorConfig(method="cnots", options={"target": "normal"} | NO_REPLICAS),
        "cflow": cflow,
        f"cnots_{name}": DecorrelatorConfig(method="cnots", scores=scores),
        f"cnots_{name}_uniform": DecorrelatorConfig(
            method="cnots", scores=scores, options={"target": "uniform"}
        ),
        f"cflow_{name}": DecorrelatorConfig(method="cflow", scores=scores),
    }


def plan_main_decorrelators(config: Config) -> Decorrelators:
    """Return the decorrelators of the default target: those in `config`, or else the defaults."""
    decorrelators = config.decorrelators
    if decorrelators is None:
        decorrelators = list_default_decorrelators(config)
        for name, decorrelator in decorrelators.items():
            config.check_decorrelator(name, decorrelator)
    return _fill_defaults(config, decorrelators)


def plan_paper_decorrelators(config: Config, main_decorrelators: Decorrelators) -> Decorrelators:
    """Return the published recipes, with the paper's targets, for each group of scores in the default run."""
    step_counts = {"cnots": config.paper.cnots_rounds, "cflow": config.paper.cflow_steps}
    decorrelators = {}
    groups = [(item.scores, is_separate(item)) for item in main_decorrelators.values()]
    for scores, has_separate_maps in dict.fromkeys(groups):
        suffix = "" if scores == config.score_names else "_" + scores[0].removeprefix("p_")
        suffix += "_separate" if has_separate_maps else ""
        for method, step_count in step_counts.items():
            options = {"recipe": "paper", "steps": step_count, "joint": not has_separate_maps}
            decorrelators[f"{method}_paper{suffix}"] = DecorrelatorConfig(
                method=method, scores=scores, options=options
            )
        cnots = decorrelators[f"cnots_paper{suffix}"]
        has_classes = config.parse_method_options(cnots).has_classes(len(scores))
        for target in ("dirichlet", "normal") if has_classes else ("uniform",):
            decorrelators[f"cnots_paper{suffix}_{target}"] = cnots.model_copy(
                update={"options": cnots.options | {"target": target}}
            )
    return _fill_defaults(config, decorrelators)


def plan_rival_decorrelators(config: Config, stacked_names: list[str]) -> Decorrelators:
    """Return every method for the signal's score, and a Cnots for each of `stacked_names`."""
    methods = {f"{method}_{config.signal_name}": method for method in ("ddt", "quantile", "cflow", "cnots")}
    methods |= dict.fromkeys(stacked_names, "cnots")
    decorrelators = {
        name: DecorrelatorConfig(method=method, scores=(config.signal_score_name,), options=NO_REPLICAS)
        for name, method in methods.items()
    }
    return _fill_defaults(config, decorrelators)


def select_closure_input(config: Config, decorrelators: Decorrelators) -> ClosureInput | None:
    """Return the score of the pseudo-data's signal and the first decorrelator that flattens it, if any."""
    if config.pseudo_data is None:
        return None
    score_count = len(config.score_names)
    signal_label = config.pseudo_data.signal_label
    has_class_score = has_class_scores(config, decorrelators) and signal_label < score_count
    score_name = config.score_names[signal_label if has_class_score else 0]
    for name, decorrelator in decorrelators.items():
        # DDT flattens one working point, and the closure test scans several.
        if score_name in decorrelator.scores and decorrelator.method != "ddt" and not is_blind(decorrelator):
            return ClosureInput(name, score_name)
    return None


def _fill_defaults(config: Config, decorrelators: Mapping[str, DecorrelatorConfig]) -> Decorrelators:
    completed = {}
    for name, decorrelator in decorrelators.items():
        scores = decorrelator.scores or config.score_names
        parsed = config.parse_method_options(decorrelator)
        options = parsed.model_dump(mode="json")
        # A one-score map is fitted from histograms, so a GPU would be idle.
        if parsed.count_dimensions(len(scores)) == 1 and not parsed.is_published_recipe:
            options["device"] = decorrelator.options.get("device", "cpu")
        conditions = STORED_CONDITIONS[: config.count_conditions(decorrelator)]
        fields = {"scores": scores, "conditions": conditions, "options": options}
        completed[name] = decorrelator.model_copy(update=fields)
    return completed
