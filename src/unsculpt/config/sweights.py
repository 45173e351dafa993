"""The config sections `sweights` (pseudo-data) and `data_sweights`, and their classifier."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from unsculpt.config.fields import Names, to_tuple
from unsculpt.datasets.inputs import resolve_inputs, select_samples
from unsculpt.io.expressions import split_name
from unsculpt.io.sources import to_table_source
from unsculpt.splot.classifiers.options import KEYS_BY_MODEL, ComponentLoss, LearnerOptions
from unsculpt.splot.options import PseudoDataOptions, validate_shape
from unsculpt.splot.table_options import TEMPLATE_PATTERN, SWeightsOptions
from unsculpt.utils.options import Options


class ClassifierConfig(Options):
    """A classifier of the fit's components, as from `unsculpt train --fit`."""

    features: Names = Field(min_length=1)
    """The inputs, as columns or expressions; they must be independent of the mass."""
    loss: ComponentLoss = "likelihood"
    """The loss."""
    folds: int = Field(default=1, ge=1, le=100)
    """Number of models; each row is scored by the one that was not trained on it."""
    fold_by: str | None = None
    """An integer such as the event number; its remainder on division by `folds` is the row's fold."""
    learner: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Keyword arguments of `SWeightClassifier`, such as model, hidden and epochs."""

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if (self.folds > 1) != bool(self.fold_by):
            raise ValueError(f"fold_by and folds above 1 require each other, got folds={self.folds}")
        model = LearnerOptions.from_mapping(self.learner).model
        unused_keys = [key for other, keys in KEYS_BY_MODEL.items() if other != model for key in keys]
        for key in self.learner.keys() & unused_keys:
            raise ValueError(f"learner.{key} has no effect with model={model!r}; remove it")
        return self


class PseudoDataConfig(PseudoDataOptions):
    """The workflow's pseudo-data, a mixture of signal and background test jets, and its mass fit."""

    classifier: ClassifierConfig | None = None


class DataSWeightsConfig(SWeightsOptions):
    """The sWeights of your own candidates, as from `unsculpt sweights`."""

    files: Names = Field(min_length=1)
    """Files, globs, directories and URLs; or one dataset file, of which the data are fitted."""
    components: dict[str, str | None] = {"signal": "gaussian", "background": "exponential"}  # noqa: RUF012
    """The shape of each component, as for `--signal`; null for one that has its shape from `shape_paths`."""
    classifier: ClassifierConfig | None = None

    _accept_single_item = field_validator("features", "keep", mode="before")(to_tuple)

    @property
    def stage_fields(self) -> dict[str, Any]:
        """The fields of `SWeightsOptions`."""
        fields = self.model_dump(exclude={"files", "classifier"})
        paths = {name: str(path) for name, path in self.shape_paths.items()}
        stored_fit = {"components": {}, "fit_path": str(self.fit_path)} if self.fit_path else {}
        return fields | {"shape_paths": paths} | stored_fit

    @property
    def feature_names(self) -> list[str]:
        return [split_name(entry)[0] for entry in self.features]

    @cached_property
    def local_paths(self) -> tuple[Path, ...]:
        """The local files of the candidates, the templates and the stored fits."""
        sources = select_samples(resolve_inputs(self.files))
        for shape in self.components.values():
            if (match := TEMPLATE_PATTERN.fullmatch(shape or "")) and match[2]:
                sources += resolve_inputs([match[2]])
        paths = [path for source in sources for path in to_table_source(source).list_local_paths()]
        return tuple(dict.fromkeys([*paths, *self.shape_paths.values(), *filter(None, [self.fit_path])]))

    def check_files(self) -> None:
        """Open every file, so that an invalid one raises `InputError` before any job starts."""
        from unsculpt.datasets.loader import check_tables

        sources = select_samples(resolve_inputs(self.files))
        entries = [*self.features, *self.keep, *(self.classifier.features if self.classifier else ())]
        expressions = [self.mass, self.where, *(split_name(entry)[1] for entry in entries)]
        expressions.append(self.classifier.fold_by if self.classifier else None)
        check_tables(sources, expressions, self.tree, weight=self.weight)

    @model_validator(mode="after")
    def _validate_fit(self) -> Self:
        fit_keys = {"mass_range", "components", "shape_paths", "parameters", "excluded_ranges", "features"}
        if self.fit_path and (keys := sorted(fit_keys & self.model_fields_set)):
            raise ValueError(f"fit_path replaces the fit; remove {', '.join(keys)}")
        if not self.fit_path and not self.mass_range:
            raise ValueError("either mass_range or fit_path is required, got neither")
        for name in self.shape_paths.keys() - self.components.keys():
            raise ValueError(f"shape_paths must name one of the components, got {name!r}")
        for name, shape in self.components.items():
            if not re.fullmatch(r"\w+", name):
                raise ValueError(f"a component's name must have only letters and digits, got {name!r}")
            if shape is None and name not in self.shape_paths:
                raise ValueError(f"components.{name} requires a shape, or an entry in shape_paths")
            if shape and not TEMPLATE_PATTERN.fullmatch(shape):
                validate_shape(shape)
        if self.classifier and self.weighting.method == "cows":
            raise ValueError("classifier trains on classic sWeights, got weighting.method='cows'")
        return self
