"""Options of the classifiers and of the studies that compare their losses."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from unsculpt.utils.options import Count, Device, Fraction, Options, Positive, Seed

ModelName = Literal["network", "catboost"]
# The keys of `LearnerOptions` that apply to only one model.
KEYS_BY_MODEL = {"network": ("hidden", "epochs", "batch_size"), "catboost": ("trees",)}

ComponentLoss = Literal["constrained_mse", "likelihood"]


class LearnerOptions(Options):
    """The training options of both classifiers, with their defaults."""

    model: ModelName = "network"
    """A fully connected network, or CatBoost's gradient-boosted trees."""
    seed: Seed = 0
    """Seed of the validation split, the initial weights and the batch order."""
    hidden: tuple[Count, ...] = (128, 64, 32)
    """Widths of the network's hidden layers; each is followed by a leaky ReLU of slope 0.05."""
    epochs: Count = 100
    """Maximum number of epochs of the network."""
    batch_size: Count = 256
    """Rows per optimizer step of the network."""
    trees: Count = 1000
    """Maximum number of trees."""
    learning_rate: Positive | None = None
    """By default 0.001 for the network (Adam) and 0.05 for the trees."""
    validation_share: float = Field(default=0.15, ge=0, lt=1)
    """Fraction of the rows that is held out for early stopping; 0 disables early stopping."""
    device: Device = "auto"
    """Device of the network; the trees use the CPU."""
    early_stopping_epochs: Count = 8
    """The network's training stops after this number of epochs without a lower validation loss."""


class TableOptions(Options):
    """The options that `train` and `reweight` share."""

    features: tuple[str, ...] = Field(min_length=1)
    where: str | None = None
    weight: str | None = None
    tree: str | None = None
    folds: int = Field(default=1, ge=1, le=100)
    fold_by: str | None = None
    figure_format: Literal["png", "pdf"] = "png"

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        if (self.folds > 1) != bool(self.fold_by):
            raise ValueError("--fold-by EXPR and --folds K, with K of at least 2, require each other")
        return self


class TrainOptions(TableOptions):
    """The options of `train`: either `sweights`, or the stored fit at `fit_path` with its `mass`."""

    sweights: tuple[str, ...] = ()
    fit_path: Path | None = None
    mass: str | None = None
    loss: ComponentLoss | None = None
    learner: LearnerOptions = LearnerOptions()

    @model_validator(mode="after")
    def _check_source_of_weights(self) -> Self:
        if not bool(self.fit_path) == bool(self.mass) != bool(self.sweights):
            raise ValueError("pass either --sweights COLUMN..., or both --fit FIT.json and --mass M")
        return self


class ReweightOptions(TableOptions):
    """The options of `reweight`; `where` and `tree` are the defaults of the target's."""

    sweights: str
    target_where: str | None = None
    target_tree: str | None = None
    seed: Seed = 0


class StudyOptions(Options):
    """Studies of the losses on toy candidates whose true signal probability is known."""

    signal_share: Fraction = 0.3
    """Signal fraction of the candidates."""
    curve_size: Count = Field(default=10_000, ge=500)
    """Number of training candidates for the learning curves."""
    curve_epochs: Count = 100
    """Number of epochs of the learning curves."""
    sizes: tuple[Count, ...] = Field(default=(4000, 16_000, 64_000, 256_000), min_length=1)
    """Numbers of training candidates of the network in the `sweights_study` target."""
    epochs: Count = 20
    """Number of epochs at each of `sizes`; there is no early stopping."""
    catboost_sizes: tuple[Count, ...] = Field(default=(4000, 16_000), min_length=1)
    """Numbers of training candidates of CatBoost, which is much slower per candidate."""
    trees: Count = 1000
    """Number of trees at each of `catboost_sizes`; there is no early stopping."""
    seeds: Count = Field(default=3, ge=2)
    """Number of seeds from which the error bands of `sweights_study` are computed."""
