"""The workflow's sWeights of real data and its classifiers, with their results as files for the figures."""

import logging
from collections.abc import Sequence
from pathlib import Path

from unsculpt.io.json_files import write_json
from unsculpt.io.sources import Source
from unsculpt.splot.classifiers.options import TrainOptions
from unsculpt.splot.table_options import SWeightsOptions

logger = logging.getLogger(__name__)


def weight_data(
    sources: Sequence[Source],
    output_directory: Path,
    mass_fit_path: Path,
    result_path: Path,
    feature_result_paths: Sequence[Path],
    options: SWeightsOptions,
) -> None:
    """Write one table of sWeights per source, the fit, its `MassFitResult` and the `FeatureHistograms`."""
    from unsculpt.splot.mass_fit.result import summarize_fit
    from unsculpt.splot.results import Variable
    from unsculpt.stages.sweights import weight_tables

    summary = weight_tables(sources, output_directory, options, mass_fit_path, draw_features=False)
    logger.info("%s", summary.fit)
    write_json(result_path, summarize_fit(summary.fit, Variable(options.mass, None)))
    for feature, path in zip(summary.features, feature_result_paths, strict=True):
        level = logging.WARNING if feature.dependence.matters else logging.INFO
        logger.log(level, "feature %s: %s", feature.name, feature.dependence)
        write_json(path, feature.histograms)


def fit_classifier(
    sources: Sequence[Source], model_path: Path, result_path: Path, options: TrainOptions
) -> None:
    """Train a classifier on sWeighted `sources`, and write it with its `ClassifierResult`."""
    # Imported here, so that `weight_data` does not load PyTorch.
    from unsculpt.stages.learning import train_classifier

    summary = train_classifier(sources, model_path, options, draw_figures=False)
    logger.info("%s", summary.counts)
    for name, dependence in summary.dependences.items():
        logger.warning("feature %s: %s", name, dependence)
    write_json(result_path, summary.result)
