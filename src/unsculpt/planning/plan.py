"""The models, metrics files, figures and pages that a config requires."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unsculpt.config.samples import check_sample_files
from unsculpt.config.schema import Config
from unsculpt.datasets.dataset_file import Role
from unsculpt.datasets.inputs import SIMULATED_ROLES
from unsculpt.errors import InputError
from unsculpt.figures.registry import FIGURES
from unsculpt.planning.decorrelators import (
    Decorrelators,
    is_blind,
    is_separate,
    plan_main_decorrelators,
    plan_paper_decorrelators,
    plan_rival_decorrelators,
    select_closure_input,
)
from unsculpt.planning.figures import PlannedFigure, plan_decorrelator_figures
from unsculpt.planning.searches import check_exports, get_template_fields, plan_search_figures, plan_searches
from unsculpt.planning.tables import TablePlan
from unsculpt.tagger.options import TrainingPenaltyOptions
from unsculpt.utils.options import OptionError


@dataclass(frozen=True)
class Page:
    """One HTML page. A result's name is its path under results/metrics, without the suffix."""

    title: str
    # The results in the page's comparison tables.
    compared_results: list[str]
    # The results that each get a section of the page.
    section_results: list[str]
    figures: list[PlannedFigure]


class Plan:
    """The outputs of all targets of the workflow, for one config.

    Attributes
    ----------
    tables : TablePlan or None
        The jobs on the user's score tables, if the run starts from them.
    rivals : dict
        The options of the taggers that are decorrelated in training, by name.
    stacked_rivals : dict
        For each decorrelator that is fitted to a rival's scores, the name of that rival.
    main_decorrelators, decorrelators : dict
        The decorrelators of the default target and of all targets, by name, with defaults filled in.
    closure : ClosureInput or None
        The input of the sWeights' closure test; None if the run has no such test.
    searches : dict
        The cuts that get templates and limits, by discriminant and then by decorrelator.
    pages, figures : dict
        The pages and figures of all targets, by the stem of their files.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.tables = TablePlan(config) if config.tables else None
        self.rivals: dict[str, TrainingPenaltyOptions] = {}
        self.stacked_rivals: dict[str, str] = {}
        rival_decorrelators: Decorrelators = {}
        if not config.tables:
            penalties = [*config.rivals.scanned_penalties, config.rivals.under_cnots]
            self.rivals = {_format_rival_name(penalty): penalty for penalty in penalties}
            stacked_rival = _format_rival_name(config.rivals.under_cnots)
            self.stacked_rivals = {f"cnots_on_{stacked_rival}": stacked_rival}
            rival_decorrelators = plan_rival_decorrelators(config, list(self.stacked_rivals))

        self.main_decorrelators = plan_main_decorrelators(config)
        paper_decorrelators = plan_paper_decorrelators(config, self.main_decorrelators)
        # A decorrelator in the config replaces a study's decorrelator of the same name.
        self.decorrelators = rival_decorrelators | paper_decorrelators | self.main_decorrelators
        self.closure = select_closure_input(config, self.main_decorrelators)
        self.searches = plan_searches(config, self.main_decorrelators)
        check_exports(config, self.main_decorrelators)

        self.pages = {
            "report": self._plan_main_page(),
            "paper": self._plan_paper_page(paper_decorrelators),
            "sweights_study": _plan_sweights_study_page(),
        }
        if self.rivals:
            self.pages["rivals"] = self._plan_rivals_page(rival_decorrelators)
        self.figures = {figure.name: figure for page in self.pages.values() for figure in page.figures}

    @property
    def resolved_config(self) -> dict[str, Any]:
        """The config as JSON values, with every default filled in."""
        sections = {
            "decorrelators": self.main_decorrelators,
            "sweights": self.config.pseudo_data or False,
            "templates": self.config.template_options or False,
            "exports": self.config.export_options or False,
        }
        return self.config.model_copy(update=sections).model_dump(mode="json", serialize_as_any=True)

    @property
    def evaluation_settings(self) -> dict[str, Any]:
        """The unit, names and mass range, which the workflow's score tables do not store."""
        if self.tables:
            tables = self.tables.tables
            return {
                "unit": tables.unit if tables.unit and self.tables.is_first_condition_mass else None,
                "class_names": tables.label_names,
                "condition_names": tables.condition_names,
            }
        selection = self.config.selection
        return {
            "unit": "GeV",
            "class_names": self.config.class_names,
            "mass_range": (selection.min_mass, selection.max_mass),
        }

    @property
    def mass_column(self) -> str:
        """The column of the score tables that holds the mass, even if the first condition is rho."""
        return self.tables.mass_column if self.tables else "mass"

    def is_fitted_on_data(self, decorrelator_name: str) -> bool:
        """Return whether a decorrelator reads the dataset's data, instead of the background."""
        return is_blind(self.decorrelators[decorrelator_name]) and bool(
            self.config.tables and self.config.tables.dataset
        )

    def get_blind_column(self, decorrelator_name: str) -> str | None:
        """Return `blind_on` as an expression of the score tables."""
        blind_on = self.decorrelators[decorrelator_name].blind_on
        return self.tables.find_stored_column(blind_on) if self.tables and blind_on else blind_on

    @property
    def base_model_paths(self) -> dict[str, Path]:
        """The user's file of each base model that is not one of the config's decorrelators."""
        return {
            name: Path(item.base_model).expanduser()
            for name, item in self.main_decorrelators.items()
            if item.base_model and item.base_model not in self.main_decorrelators
        }

    @property
    def search_roles(self) -> tuple[Role, ...]:
        """The roles of the samples that the templates hold."""
        options = self.config.template_options
        return (*SIMULATED_ROLES, "data") if options and options.unblind else SIMULATED_ROLES

    def get_template_fields(self, decorrelator_name: str, discriminant: str) -> dict[str, Any]:
        """Return the fields of `TemplateOptions` for one search; `mass_range` is None for the default."""
        assert self.config.template_options
        fields = get_template_fields(
            self.config.template_options, self.searches[discriminant][decorrelator_name]
        )
        return fields | (
            self.tables.get_template_fields(fields["where"]) if self.tables else {"mass": "mass"}
        )

    @property
    def data_feature_results(self) -> list[str]:
        """The result of each of `data_sweights.features`; an expression cannot be part of a file name."""
        features = self.config.data_sweights.features if self.config.data_sweights else ()
        return [f"data_sweights_feature_{index + 1}" for index in range(len(features))]

    @property
    def data_classifier_fields(self) -> dict[str, Any]:
        """The fields of `TrainOptions` for the user's candidates, without the stored fit."""
        data = self.config.data_sweights
        if not (data and data.classifier):
            raise OptionError("data_sweights.classifier", "is required to train a classifier")
        table_fields = data.model_dump(include={"mass", "where", "weight", "tree"})
        return self.config.get_classifier_fields(data.classifier) | table_fields

    @property
    def pseudo_data_classifier_fields(self) -> dict[str, Any]:
        """The same for the pseudo-data."""
        pseudo_data = self.config.pseudo_data
        if not (pseudo_data and pseudo_data.classifier):
            raise OptionError("sweights.classifier", "is required to train a classifier")
        table_fields = {"mass": self.mass_column, "weight": "weight" if self.tables else None}
        return self.config.get_classifier_fields(pseudo_data.classifier) | table_fields

    def check_input_files(self) -> None:
        """Open every input file, so that an invalid one raises `InputError` before any job starts."""
        for name, path in self.base_model_paths.items():
            if not path.is_file():
                raise OptionError(
                    f"decorrelators.{name}.base_model",
                    f"must be a model file or one of {', '.join(self.main_decorrelators)}, got {str(path)!r}",
                )
        data = self.config.data_sweights
        for path in (
            *self.config.input_paths,
            *self.base_model_paths.values(),
            *(data.local_paths if data else ()),
        ):
            if set(str(path)) & set("{}"):
                raise InputError(
                    f"{path}: a path must not contain braces, which Snakemake parses as wildcards; "
                    "link the file under another name"
                )
        if self.tables:
            self.tables.check_files()
        elif self.config.samples:
            check_sample_files(self.config.samples)
        if data:
            data.check_files()

    def get_columns(self, scores: tuple[str, ...], conditions: tuple[str, ...] = ("mass",)) -> dict[str, Any]:
        """Return the fields of `Columns` that read `scores` and `conditions` from a workflow score table."""
        weight = "weight" if self.config.tables else None
        return {"scores": scores, "conditions": conditions, "weight": weight}

    def _plan_comparison(self, decorrelator_names: Iterable[str]) -> tuple[list[str], list[PlannedFigure]]:
        """Return the result names of the decorrelators, and the figures that compare them."""
        names = list(decorrelator_names)
        blind_names = [name for name in names if is_blind(self.decorrelators[name])]
        results, figures = self._plan_one_sample([name for name in names if name not in blind_names])
        # A blind fit is evaluated on other jets, so its curves cannot share a figure with the others.
        blind_results, blind_figures = self._plan_one_sample(blind_names)
        for figure in blind_figures:
            subtitle = ", ".join(filter(None, [figure.subtitle, "blind fits"]))
            renamed = figure._replace(name=f"blind_{figure.name}", subtitle=subtitle)
            figures.append(renamed if FIGURES[figure.kind].compares else figure)
        return results + blind_results, figures

    def _plan_one_sample(self, decorrelator_names: list[str]) -> tuple[list[str], list[PlannedFigure]]:
        """Return the same for decorrelators that are evaluated on the same jets."""
        decorrelators = {f"decorrelators/{name}": self.decorrelators[name] for name in decorrelator_names}
        scores = {name: decorrelator.scores for name, decorrelator in decorrelators.items()}
        separate_results = [name for name, decorrelator in decorrelators.items() if is_separate(decorrelator)]
        has_signal = not self.config.tables or self.config.tables.has_signal
        are_probabilities = self.config.score_kind == "probability"
        # The sculpting figure shows only the first condition.
        has_check_variables = self.config.metrics.against or (
            self.config.tables and self.config.tables.against
        )
        pass_rate_results = [
            name for name, item in decorrelators.items() if has_check_variables or len(item.conditions) > 1
        ]
        # Only the map of one score has a single threshold, which an analysis can publish.
        threshold_results = [
            name for name, item in decorrelators.items() if len(item.scores) == 1 or is_separate(item)
        ]
        figures = plan_decorrelator_figures(
            scores, has_signal, are_probabilities, separate_results, pass_rate_results, threshold_results
        )
        return list(scores), list(figures)

    def _plan_main_page(self) -> Page:
        compared_results, figures = self._plan_comparison(self.main_decorrelators)
        section_figures = [*self._plan_pseudo_data_figures(), *self._plan_data_figures()]
        section_results = list(dict.fromkeys(figure.result_names[0] for figure in section_figures))
        section_results += [f"limits_{discriminant}" for discriminant in self.searches]
        figures += plan_search_figures(self.searches)
        title = "Mass decorrelation" if self.config.has_jets else "sWeights"
        return Page(title, compared_results, section_results, figures + section_figures)

    def _plan_pseudo_data_figures(self) -> list[PlannedFigure]:
        if not self.config.pseudo_data:
            return []
        result_by_figure = dict.fromkeys(("sweights_fit", "sweights_distribution"), "sweights")
        if self.closure:
            result_by_figure["sweights_closure"] = "closure"
        result_by_figure["sweights_learning_curves"] = "learning_curves"
        figures = [PlannedFigure(kind, kind, (result,)) for kind, result in result_by_figure.items()]
        return figures + (
            _plan_classifier_figures("pseudo_data") if self.config.pseudo_data.classifier else []
        )

    def _plan_data_figures(self) -> list[PlannedFigure]:
        data = self.config.data_sweights
        if not data:
            return []
        figures = [PlannedFigure("data_sweights_fit", "sweights_fit", ("data_sweights",), "data")]
        for result, name in zip(self.data_feature_results, data.feature_names, strict=True):
            figures.append(PlannedFigure(result, "sweights_feature", (result,), name))
        return figures + (_plan_classifier_figures("data") if data.classifier else [])

    def _plan_paper_page(self, paper_decorrelators: Decorrelators) -> Page:
        compared_results, figures = self._plan_comparison(self.main_decorrelators | paper_decorrelators)
        # All pages share the file of a figure that shows one decorrelator.
        figures = [
            figure._replace(name=f"paper_{figure.name}") if FIGURES[figure.kind].compares else figure
            for figure in figures
        ]
        return Page("The published recipes beside ours", compared_results, [], figures)

    def _plan_rivals_page(self, rival_decorrelators: Decorrelators) -> Page:
        # The config may have replaced one of these by a decorrelator of other scores.
        scores = (self.config.signal_score_name,)
        names = [name for name in rival_decorrelators if self.decorrelators[name].scores == scores]
        compared_results = [f"decorrelators/{name}" for name in names]
        compared_results += [f"rivals/{name}" for name in self.rivals]
        figure = PlannedFigure("rivals_tradeoff", "tradeoff", tuple(compared_results))
        return Page("Decorrelation during and after training", compared_results, ["costs"], [figure])


def _plan_classifier_figures(sample_name: str) -> list[PlannedFigure]:
    result_names, subtitle = (f"{sample_name}_classifier",), sample_name.replace("_", "-")
    kinds = ("classifier_losses", "classifier_roc")
    return [PlannedFigure(f"{sample_name}_{kind}", kind, result_names, subtitle) for kind in kinds]


def _plan_sweights_study_page() -> Page:
    figure = PlannedFigure("sweights_training_size", "sweights_training_size", ("training_size",))
    return Page("Learning from sWeighted data", [], [], [figure])


def _format_rival_name(penalty: TrainingPenaltyOptions) -> str:
    return f"{penalty.method}_{penalty.strength:g}"
