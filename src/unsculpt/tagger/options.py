"""Options of the tagger."""

from typing import Literal, Self

from pydantic import Field, model_validator

from unsculpt.core.jets import MAX_CONSTITUENTS
from unsculpt.utils.options import Count, Options, Positive

TrainingPenaltyName = Literal["planing", "disco", "mode", "adversary"]


class TrainingPenaltyOptions(Options):
    """A training-time method that reduces the dependence of the tagger's scores on the mass."""

    method: TrainingPenaltyName
    """Reweight to one mass spectrum, or penalise distance correlation, moments or an adversary's accuracy."""
    strength: Positive = 1.0
    """Coefficient of the penalty; for planing, the exponent of the weights, at most 1."""

    @model_validator(mode="after")
    def _check_planing_strength(self) -> Self:
        if self.method == "planing" and self.strength > 1:
            raise ValueError(f"strength must be at most 1 for method='planing', got {self.strength:g}")
        return self


class TaggerOptions(Options):
    """The architecture and training of the network; the defaults are sized for a laptop."""

    constituents: Count = Field(default=24, le=MAX_CONSTITUENTS)
    """Maximum number of constituents per jet; those with the highest pT are used."""
    width: Count = 32
    """Embedding dimension."""
    heads: Count = 4
    """Number of attention heads; must divide `width`."""
    hidden: Count = 64
    """Width of the hidden layer of each feed-forward network."""
    pair_hidden: Count = 16
    """Width of the hidden layer of the network that embeds pairs of constituents."""
    self_attention_layers: Count = 2
    """Number of layers in which constituents attend to each other."""
    class_attention_layers: Count = 1
    """Number of layers in which the class token attends to the constituents."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """Dropout probability in the feed-forward networks."""
    epochs: Count = 8
    """Number of passes over the training split."""
    batch_size: Count = 256
    """Number of jets per optimizer step."""
    learning_rate: Positive = 5e-3
    """Maximum learning rate of AdamW's one-cycle schedule."""
    weight_decay: float = Field(default=1e-4, ge=0)
    """AdamW's weight decay."""
    jets_in_memory: Count = Field(default=250_000, ge=256)
    """Number of jets that are read and shuffled together; a checkpoint is saved after each such window."""
    decorrelation: TrainingPenaltyOptions | None = None
    """Training-time decorrelation method; none by default."""

    @model_validator(mode="after")
    def _check_head_count(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads must divide width, got heads={self.heads} and width={self.width}")
        return self
