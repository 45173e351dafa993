"""Evaluation results of toy jets, for the tests of the figures and the report."""

from functools import cache

import numpy as np

from unsculpt import Cnots, QuantileMap
from unsculpt.core.jets import CLASSES, SCORE_COLUMNS
from unsculpt.core.results import decode_result, encode_result
from unsculpt.evaluation.inputs import EvaluationInputs
from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.evaluation.results import AnyEvaluationResult
from unsculpt.evaluation.scores import evaluate_scores
from unsculpt.metrics.options import MetricsOptions
from unsculpt.simulate.toy import toy_jets

# Special in mathtext, HTML and Jinja.
MARKUP_NAME = r"$\tau$ <b>21</b> {{7*7}}"


def make_inputs(columns_by_name, jet_counts, seed):
    """Return toy jets with `jet_counts[label]` jets of each class, and the scores under the given names."""
    samples = [toy_jets(jet_count, label, seed) for label, jet_count in jet_counts.items()]
    jets = {column: np.concatenate([sample[column] for sample in samples]) for column in samples[0]}
    return EvaluationInputs(
        scores=np.column_stack([jets[column] for column in columns_by_name.values()]).astype(float),
        score_names=list(columns_by_name),
        conditions=jets["mass"][:, None].astype(float),
        condition_names=["mass"],
        weights=np.ones(len(jets["mass"])),
        labels=jets["label"].astype(float),
        read_row_count=len(jets["mass"]),
    )


def evaluate_arrays(model, score, conditions, labels=None, weights=None, *, score_kind=None, **options):
    """Evaluate one score, named "score", against "mass" and any second column of `conditions`, "pt"."""
    conditions = conditions.reshape(len(score), -1)
    inputs = EvaluationInputs(
        scores=score[:, None],
        score_names=["score"],
        conditions=conditions,
        condition_names=["mass", "pt"][: conditions.shape[1]],
        weights=np.ones(len(score)) if weights is None else weights,
        labels=np.zeros(len(score)) if labels is None else labels,
        read_row_count=len(score),
    )
    settings = EvaluationSettings(score_kind=score_kind)
    return evaluate_scores(inputs, model, MetricsOptions(**{"bootstraps": 20} | options), settings, seed=0)


def evaluate_toy_jets(decorrelator, columns_by_name, jet_counts):
    """Fit `decorrelator`, if any, and return its result on other jets as it is read from a file."""
    if decorrelator:
        background = make_inputs(columns_by_name, {0: jet_counts[0]}, seed=0)
        decorrelator.fit(background.scores, background.conditions)
    inputs = make_inputs(columns_by_name, jet_counts, seed=1)
    settings = EvaluationSettings(unit="GeV", class_names=CLASSES)
    result = evaluate_scores(inputs, decorrelator, MetricsOptions(), settings, seed=0)
    return decode_result(AnyEvaluationResult, encode_result(result))


@cache
def get_raw_result():
    return evaluate_toy_jets(None, {MARKUP_NAME: "p_vb"}, {0: 40_000, 2: 4000})


@cache
def get_one_score_result():
    return evaluate_toy_jets(QuantileMap(), {MARKUP_NAME: "p_vb"}, {0: 40_000, 2: 4000})


@cache
def get_three_class_result():
    columns_by_name = {column: column for column in SCORE_COLUMNS}
    return evaluate_toy_jets(Cnots(steps=10), columns_by_name, {0: 4000, 1: 1000, 2: 1000})
