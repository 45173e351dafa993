"""Input values that mean "not computed" in a model's tables, which `apply` masks before the map sees them."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor

from unsculpt.decorrelate.preprocessing.input_validation import InputValidator, add_float32_copies
from unsculpt.decorrelate.transforms.separate import FittedMap, list_pipelines

# By the index of a score: its value for an untagged jet. The jet is untagged if all these scores have it.
UntaggedValues = Mapping[int, float]


@dataclass(frozen=True)
class InputCodes:
    score_sentinels: Sequence[Sequence[float]]  # for each score
    condition_sentinels: Sequence[Sequence[float]]
    untagged_values: Sequence[UntaggedValues]

    def add_sentinels(self, fitted_map: FittedMap, are_scores_isolated: bool) -> FittedMap:
        """Return a CPU copy of `fitted_map` that rejects the sentinels.

        If `are_scores_isolated`, no score can be compared with another, so its untagged value is one too.
        """
        score_sentinels = [list(values) for values in self.score_sentinels]
        for group in self.untagged_values if are_scores_isolated else ():
            for index, value in group.items():
                score_sentinels[index].append(value)
        fitted_map = deepcopy(fitted_map).cpu()
        for index, pipeline in enumerate(list_pipelines(fitted_map)):
            _extend_validator(pipeline.score_validator, score_sentinels[index : index + pipeline.score_count])
            _extend_validator(pipeline.condition_validator, self.condition_sentinels)
        return fitted_map


def _extend_validator(validator: InputValidator, sentinels: Sequence[Sequence[float]]) -> None:
    limits = (validator.low[:, 0].numpy(), validator.high[:, 0].numpy())
    added = InputValidator.from_sentinels([add_float32_copies(list(values)) for values in sentinels], *limits)
    validator.sentinels = torch.cat([validator.sentinels.expand(-1, len(sentinels), 1), added.sentinels])


def mask_untagged(scores: Tensor, groups: Sequence[UntaggedValues]) -> Tensor:
    """Return `scores`, shape (K, N), with NaN for the scores of each group in its untagged rows."""
    for group in groups:
        indices = range(int(scores.shape[0]))
        member_mask = torch.tensor([[index in group] for index in indices])
        values = torch.tensor([[group.get(index, 0.0)] for index in indices], dtype=torch.float32).double()
        untagged_mask = ((scores == values) | ~member_mask).all(dim=0)
        scores = scores.where(~(member_mask & untagged_mask), torch.nan)
    return scores
