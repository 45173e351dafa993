"""The schema of the workflow's config, composed of the options of each package."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from unsculpt.config.fields import Names, to_tuple
from unsculpt.config.samples import Samples
from unsculpt.config.search import ExportsConfig, TemplatesConfig
from unsculpt.config.slurm import SlurmOptions
from unsculpt.config.studies import PaperOptions, RivalsOptions, StudyName
from unsculpt.config.sweights import ClassifierConfig, DataSWeightsConfig, PseudoDataConfig
from unsculpt.config.tables import TablesConfig
from unsculpt.core.jets import CLASSES, Selection
from unsculpt.core.splits import SplitOptions
from unsculpt.datasets.columns import STORED_CONDITIONS
from unsculpt.decorrelate.options import DecorrelatorOptions, ScoreKind
from unsculpt.decorrelate.registry import METHODS
from unsculpt.errors import InputError
from unsculpt.figures.options import FigureOptions
from unsculpt.metrics.options import MetricsOptions
from unsculpt.simulate.options import SimulationOptions
from unsculpt.splot.classifiers.options import StudyOptions
from unsculpt.tagger.options import TaggerOptions
from unsculpt.utils.options import Count, Device, OptionError, Options, Seed

# The columns of the tagger's score tables, besides the scores, that `sweights.feature` may name.
TAGGER_FEATURES = ("pt", "eta", "phi", "constituent_count")

# The keys that a run without jets, which only computes `data_sweights`, can have.
JET_INDEPENDENT_KEYS = {"seed", "device", "data_sweights", "figures", "slurm", "studies", "sweights_study"}

# The sections that true and false turn on and off.
OPTIONAL_SECTIONS: dict[str, type[Options]] = {
    "sweights": PseudoDataConfig,
    "templates": TemplatesConfig,
    "exports": ExportsConfig,
}
# The defaults for a map of one score and for a joint map, whose replicas take longer to fit and to apply.
REPLICA_COUNT = 20
JOINT_REPLICA_COUNT = 10

# The name becomes part of file names.
DecorrelatorName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=60)]


class DecorrelatorConfig(Options):
    """One decorrelator to fit."""

    method: str
    """cnots, cflow, quantile or ddt."""
    scores: Names = ()
    """One score, such as p_vb; by default all scores jointly."""
    conditions: Names = ()
    """[mass] or [mass, pt], or their names in `tables`; by default the mass, or all in `tables`."""
    options: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Keyword arguments of the method's class, such as replica_count and blind_range."""
    base_model: str | None = None
    """The map to keep and correct, as in a blind fit: the name of another decorrelator, or a model file."""
    blind_on: str | None = None
    """The variable that `options.blind_range` applies to; by default the first condition."""

    @field_validator("method")
    @classmethod
    def _validate_method(cls, method: str) -> str:
        if method not in METHODS:
            raise ValueError(f"must be one of {', '.join(METHODS)}, got {method!r}")
        return method

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.options.get("target") == "sample":
            raise ValueError("options.target must name a distribution; 'sample' requires the Python API")
        options = METHODS[self.method].options_class.from_mapping(self.options)
        if self.blind_on and not options.blind_range:
            raise ValueError(f"blind_on requires options.blind_range, got blind_on={self.blind_on!r} alone")
        return self


class Config(Options):
    """The workflow's config."""

    seed: Seed = 0
    """The seed of every random number of the run."""
    device: Device = "auto"
    """The device that networks run on; auto selects a GPU if there is one."""
    threads: Count = 2
    """Number of CPU threads of a job that trains a tagger. Results depend on this, and not on --cores."""
    samples: Samples = {}  # noqa: RUF012 (pydantic copies defaults)
    """Your jets with their constituents, by class, background first; by default they are simulated."""
    tables: TablesConfig | None = None
    selection: Selection = Selection()
    simulation: SimulationOptions = SimulationOptions()
    splits: SplitOptions = SplitOptions()
    tagger: TaggerOptions = TaggerOptions()
    decorrelators: dict[DecorrelatorName, DecorrelatorConfig] | None = Field(default=None, min_length=1)
    """By name; by default Cnots with each of the paper's targets and CFlow, jointly and for p_vb alone."""
    sweights: PseudoDataConfig | Literal[False] | None = None
    """false skips the sWeights of pseudo-data; with `tables` or without a class vb, they require this key."""
    data_sweights: DataSWeightsConfig | None = None
    templates: TemplatesConfig | Literal[False] | None = None
    """false skips the templates and the limits. With `tables`, they require a dataset with a signal."""
    exports: ExportsConfig | Literal[False] | None = None
    """false skips the exports; without `tables`, they require this key."""
    metrics: MetricsOptions = MetricsOptions()
    figures: FigureOptions = FigureOptions()
    studies: Annotated[tuple[StudyName, ...], BeforeValidator(to_tuple)] = ()
    """The optional targets that the default target includes."""
    paper: PaperOptions = PaperOptions()
    rivals: RivalsOptions = RivalsOptions()
    sweights_study: StudyOptions = StudyOptions()
    slurm: SlurmOptions = SlurmOptions()

    @property
    def has_jets(self) -> bool:
        """False if the config is only about `data_sweights`, so that no jets are simulated."""
        jet_keys = [
            key for key in self.model_fields_set - JET_INDEPENDENT_KEYS if getattr(self, key) is not False
        ]
        return not self.data_sweights or bool(jet_keys or {"paper", "rivals"} & set(self.studies))

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each label; with `tables` they can be unknown."""
        return self.tables.label_names if self.tables else tuple(self.samples) or CLASSES

    @property
    def signal_name(self) -> str:
        """The class of the workflow's tagger whose score is also decorrelated alone: vb, or else the last."""
        return "vb" if "vb" in self.class_names[1:] else self.class_names[-1]

    @property
    def signal_score_name(self) -> str:
        """The score of that class."""
        return f"p_{self.signal_name}"

    @property
    def score_names(self) -> tuple[str, ...]:
        """The score columns of the workflow's score tables."""
        return (
            tuple(self.tables.score_names) if self.tables else tuple(f"p_{name}" for name in self.class_names)
        )

    @property
    def score_kind(self) -> ScoreKind:
        """The kind of those scores."""
        return self.tables.score_kind if self.tables else "probability"

    @cached_property
    def input_paths(self) -> tuple[Path, ...]:
        """The user's files of jets; empty if they are simulated."""
        if self.tables:
            return self.tables.list_local_paths()
        return tuple(dict.fromkeys(path for sample in self.samples.values() for path in sample.list_paths()))

    @property
    def pseudo_data(self) -> PseudoDataConfig | None:
        """The options of the sWeights' pseudo-data, or None if the run has no sWeights."""
        # The default mass range is that of W and Z jets.
        is_enabled_by_default = self.has_jets and not self.tables and self.signal_name == "vb"
        if self.sweights is False or (self.sweights is None and not is_enabled_by_default):
            return None
        options = self.sweights or PseudoDataConfig()
        if "signal_label" in options.model_fields_set or len(self.class_names) < 2:
            return options
        # In `tables`, the default label stays if there is such a class.
        label = min(options.signal_label, len(self.class_names) - 1)
        if not self.tables:
            label = self.class_names.index(self.signal_name)
        return options.model_copy(update={"signal_label": label})

    @property
    def template_options(self) -> TemplatesConfig | None:
        """The options of the templates, or None if the run has none."""
        if self.templates is not None:
            return self.templates or None
        has_signal_sample = not self.tables or bool(self.tables.list_sample_names("signal"))
        return TemplatesConfig() if self.has_jets and has_signal_sample else None

    @property
    def export_options(self) -> ExportsConfig | None:
        """The options of the exports, or None if the run has none."""
        if self.exports is None:
            return ExportsConfig() if self.tables else None
        return self.exports or None

    def get_classifier_fields(self, classifier: ClassifierConfig) -> dict[str, Any]:
        """Return fields of `TrainOptions`, with the run's seed and device as defaults."""
        learner = {"seed": self.seed, "device": self.device} | classifier.learner
        return classifier.model_dump(mode="json") | {"learner": learner}

    def count_conditions(self, decorrelator: DecorrelatorConfig) -> int:
        """Return the number of the run's conditions that `decorrelator` takes."""
        return len(decorrelator.conditions) or (len(self.tables.conditions) if self.tables else 1)

    def parse_method_options(self, decorrelator: DecorrelatorConfig) -> DecorrelatorOptions:
        """Return the options of `decorrelator`, with the run's seed, device and score kind as defaults."""
        defaults = {"seed": self.seed, "device": self.device, "score_kind": self.score_kind}
        options = METHODS[decorrelator.method].options_class.from_mapping(defaults | decorrelator.options)
        if "replica_count" in decorrelator.options or options.is_published_recipe:
            return options
        is_joint = options.count_dimensions(len(decorrelator.scores or self.score_names)) > 1
        return options.model_copy(
            update={"replica_count": JOINT_REPLICA_COUNT if is_joint else REPLICA_COUNT}
        )

    def check_decorrelator(self, name: str, decorrelator: DecorrelatorConfig) -> None:
        """Raise `OptionError` unless `decorrelator` can be fitted to the run's scores and conditions."""
        key = f"decorrelators.{name}"
        scores = decorrelator.scores or self.score_names
        is_single_score = len(scores) == 1 and scores[0] in self.score_names
        if scores != self.score_names and not is_single_score:
            raise OptionError(
                f"{key}.scores", f"must be one or all of {', '.join(self.score_names)}, got {list(scores)}"
            )
        try:
            self.parse_method_options(decorrelator).check_applicable(len(scores))
        except OptionError as error:
            raise OptionError(f"{key}.options.{error.key}", error.reason) from None
        except InputError as error:
            raise OptionError(key, str(error)) from None
        names = self.tables.condition_names if self.tables else STORED_CONDITIONS
        count = len(decorrelator.conditions)
        if decorrelator.conditions not in (STORED_CONDITIONS[:count], tuple(names[:count])):
            choices = " or ".join(f"[{', '.join(names[:stop])}]" for stop in range(1, len(names) + 1))
            raise OptionError(f"{key}.conditions", f"must be {choices}, got {list(decorrelator.conditions)}")
        is_blind = decorrelator.options.get("blind_range")
        if is_blind and self.tables and self.tables.dataset and not self.tables.list_sample_names("data"):
            raise OptionError(
                f"{key}.options.blind_range", "requires a sample of the role data in tables.dataset"
            )
        if self.tables and count > len(self.tables.conditions):
            raise OptionError(
                f"{key}.conditions",
                f"pt requires a second entry in tables.conditions, got {list(self.tables.conditions)}",
            )

    def _check_base_model(self, name: str, decorrelators: dict[str, DecorrelatorConfig]) -> None:
        """Raise `OptionError` unless the decorrelator that `name` has as its base suits it."""
        decorrelator = decorrelators[name]
        if decorrelator.base_model not in decorrelators:
            return
        key, base = f"decorrelators.{name}.base_model", decorrelators[decorrelator.base_model]
        if base.base_model in decorrelators or base.options.get("blind_range"):
            raise OptionError(
                key,
                f"must be an unblinded fit that has no base itself, got {decorrelator.base_model}",
            )
        fields, base_fields = map(self._describe_map, (decorrelator, base))
        for field, value in fields.items():
            if base_fields[field] != value:
                raise OptionError(
                    key, f"must have the same {field}, got {base_fields[field]!r} for {value!r}"
                )
        count, base_count = (self.parse_method_options(item).replica_count for item in (decorrelator, base))
        if base_count < count:
            raise OptionError(key, f"must have a replica_count of at least {count}, got {base_count}")

    def _describe_map(self, decorrelator: DecorrelatorConfig) -> dict[str, Any]:
        return {
            "method": decorrelator.method,
            "scores": decorrelator.scores or self.score_names,
            "number of conditions": self.count_conditions(decorrelator),
        } | self.parse_method_options(decorrelator).get_map_options()

    @model_validator(mode="before")
    @classmethod
    def _drop_null_sections(cls, values: Any) -> Any:
        # A section whose keys are all commented out is null in YAML. An unknown key stays, to be rejected.
        if not isinstance(values, dict):
            return values
        return {
            key: value for key, value in values.items() if value is not None or key not in cls.model_fields
        }

    @field_validator(*OPTIONAL_SECTIONS, mode="plain")
    @classmethod
    def _parse_optional_section(cls, value: Any, info: ValidationInfo) -> Any:
        if value is False:
            return False
        return OPTIONAL_SECTIONS[str(info.field_name)].model_validate({} if value is True else value)

    @model_validator(mode="after")
    def _validate_sections(self) -> Self:
        if self.tables and self.samples:
            raise ValueError("samples and tables are mutually exclusive, got both")
        if self.tables and "rivals" in self.studies:
            raise ValueError("studies: 'rivals' trains taggers, so it requires samples, got tables")
        self._reject_unused_settings()
        for name, decorrelator in (self.decorrelators or {}).items():
            self.check_decorrelator(name, decorrelator)
            self._check_base_model(name, self.decorrelators or {})
        if self.pseudo_data:
            self._check_pseudo_data(self.pseudo_data)
        if self.templates:
            self._check_templates(self.templates)
        return self

    def _reject_unused_settings(self) -> None:
        """Raise `OptionError` for a key that was set, but has no effect with the run's inputs."""
        unused_keys: dict[str, str] = {}
        signal_keys = {"top_train", "vb_train", "signal_train"}
        if self.tables:
            reason = "has no effect with tables, which replace the simulation and the tagger"
            unused_keys |= dict.fromkeys(("simulation", "tagger", "threads", "rivals"), reason)
        else:
            reason = f"has no effect with the classes {', '.join(self.class_names)}"
            signal_keys -= set(map(self.splits.get_signal_key, self.class_names[1:]))
        if self.samples:
            unused_keys["simulation"] = "has no effect with samples, which replace the simulated jets"
        unused_keys |= {f"splits.{key}": reason for key in sorted(signal_keys)}
        specified_keys = self.model_fields_set | {f"splits.{key}" for key in self.splits.model_fields_set}
        for key, reason in unused_keys.items():
            if key in specified_keys:
                raise OptionError(key, f"{reason}; remove it")

    def _check_templates(self, options: TemplatesConfig) -> None:
        signal_names = self.tables.list_sample_names("signal") if self.tables else self.class_names[1:]
        if not signal_names:
            raise OptionError("templates", "requires tables.dataset with a sample of the role signal")
        for name in set(options.signals).difference(signal_names):
            raise OptionError("templates.signals", f"must be of {', '.join(signal_names)}, got {name!r}")
        if options.unblind and not (self.tables and self.tables.list_sample_names("data")):
            raise OptionError("templates.unblind", "requires tables.dataset with a sample of the role data")
        if self.tables and "signal_share" in options.model_fields_set:
            raise OptionError("templates.signal_share", "has no effect with a dataset's weights; remove it")

    def _check_pseudo_data(self, options: PseudoDataConfig) -> None:
        if self.tables and not self.tables.has_signal:
            raise ValueError(
                "sweights requires tables.label or a signal sample, to mix signal with background"
            )
        kinematic_features = (
            STORED_CONDITIONS[1 : len(self.tables.conditions)] if self.tables else TAGGER_FEATURES
        )
        features = (*kinematic_features, *self.score_names)
        if options.feature not in features:
            raise ValueError(
                f"sweights.feature must be one of {', '.join(features)}, got {options.feature!r}"
            )
        if self.tables:
            return
        if options.signal_label >= len(self.class_names):
            labels = [f"{label} ({name})" for label, name in enumerate(self.class_names) if label]
            raise ValueError(
                f"sweights.signal_label must be {' or '.join(labels)}, got {options.signal_label}"
            )
        low, high = options.mass_range
        if low < self.selection.min_mass or high > self.selection.max_mass:
            raise ValueError(
                "sweights.mass_range must be within the selection's mass range, "
                f"{self.selection.min_mass:g} to {self.selection.max_mass:g}, got {low:g} to {high:g}"
            )
