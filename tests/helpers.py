"""Toy jets, a measure of flatness that shares no code with the package, and file helpers."""

import numpy as np
from scipy.stats import chi2_contingency

from unsculpt.core.jets import SCORE_COLUMNS, Jets
from unsculpt.datasets.inputs import SIMULATED_ROLES, select_samples
from unsculpt.datasets.loader import load_rows
from unsculpt.datasets.score_stream import ScoreStream
from unsculpt.io.jet_writers import write_rodem
from unsculpt.simulate.toy import toy_jets


def make_toy_jets(size, seed=0, label=0, one_score=False, with_pt=False):
    """Return the scores and the conditions of `size` toy jets."""
    jets = toy_jets(size, label, seed)
    scores = jets["p_vb"] if one_score else np.column_stack([jets[name] for name in SCORE_COLUMNS])
    return scores, np.column_stack([jets["mass"], jets["pt"]]) if with_pt else jets["mass"]


def compute_chi2_per_ndf(scores, condition, rejections=(0.5, 0.9), bins=20):
    """Return the mean chi2/ndf of the pass rate over equal-population bins; 1 means independence."""
    columns = scores.reshape(len(scores), -1).T
    # The few jets beyond the supported conditions are unscored; more would be a fault of the map.
    scored_mask = np.isfinite(columns).all(axis=0)
    assert scored_mask.mean() > 0.995
    columns, condition = columns[:, scored_mask], condition[scored_mask]
    columns = [-columns[0], *columns[1:]] if len(columns) > 1 else columns
    bin_indices = np.digitize(condition, np.quantile(condition, np.arange(1, bins) / bins))
    values = []
    for column in columns:
        for rejection in rejections:
            pass_mask = column > np.quantile(column, rejection)
            table = [np.bincount(bin_indices[mask], minlength=bins) for mask in (pass_mask, ~pass_mask)]
            values.append(chi2_contingency(table).statistic / (bins - 1))
    return np.mean(values)


def load_scores(sources, columns, schema=None, roles=SIMULATED_ROLES):
    """Return the score table of small files, as the commands read it."""
    return ScoreStream(select_samples(sources, roles), columns, schema, [], None).subsample


def read_expressions(path, expressions, where=None, tree=None):
    """Return one array per expression, with sentinels as they are stored."""
    rows = load_rows([path], expressions, where, tree)
    return [rows.evaluate_unmasked(expression) for expression in expressions]


def write_random_jets(jet_count, path, seed, pt_scale=1):
    """Write a RODEM file of jets with ten random constituents, which pass the default selection."""
    rng = np.random.default_rng(seed)
    pt = pt_scale * rng.uniform(60, 100, (jet_count, 10))
    write_rodem(path, Jets.from_constituents(np.stack([pt, *rng.normal(0, 0.15, (2, *pt.shape))], axis=-1)))
    return path
