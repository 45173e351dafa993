"""Run the studies of classifiers on sWeighted data, and write their results."""

from pathlib import Path

import numpy as np

from unsculpt.io.json_files import read_result, write_json
from unsculpt.splot.classifiers.options import ModelName, StudyOptions
from unsculpt.splot.results import AucStatistics, AveragedSizeScan, SizeScan, TrainingSizeResult
from unsculpt.utils.options import Device

BASELINE_LOSS = "sweights"


def write_learning_curves(result_path: Path, options: StudyOptions, seed: int, device: Device) -> None:
    """Write the `LearningCurves` of every loss."""
    # Imported here, so that `summarize_size_scans` does not load PyTorch.
    from unsculpt.splot.classifiers.studies import compute_learning_curves

    write_json(result_path, compute_learning_curves(options, seed, device))


def write_size_scan(
    result_path: Path, problem: str, model: ModelName, options: StudyOptions, seed: int, device: Device
) -> None:
    """Write one seed's `SizeScan`; `problem` is "one_sample" or "two_samples"."""
    from unsculpt.splot.classifiers.studies import scan_training_sizes

    write_json(result_path, scan_training_sizes(problem, model, options, seed, device))


def summarize_size_scans(scan_paths: list[Path], result_path: Path) -> None:
    """Write a `TrainingSizeResult` that averages the scans of each problem and model over their seeds."""
    groups: dict[tuple[str, str], list[SizeScan]] = {}
    for path in scan_paths:
        scan = read_result(SizeScan, path)
        groups.setdefault((scan.problem, scan.model), []).append(scan)
    write_json(result_path, TrainingSizeResult([_average_scans(scans) for scans in groups.values()]))


def _average_scans(scans: list[SizeScan]) -> AveragedSizeScan:
    first = scans[0]
    aucs = {loss: np.array([scan.auc[loss] for scan in scans]) for loss in first.auc}
    return AveragedSizeScan(
        first.problem,
        first.model,
        first.sizes,
        first.best_auc,
        auc={loss: _compute_statistics(values) for loss, values in aucs.items()},
        seeds=len(scans),
        gain={
            loss: _compute_statistics(values - aucs[BASELINE_LOSS])
            for loss, values in aucs.items()
            if loss not in (BASELINE_LOSS, "labels")
        },
    )


def _compute_statistics(values: np.ndarray) -> AucStatistics:
    """Summarize `values` of shape (seeds, sizes) over the seeds."""
    return AucStatistics(mean=values.mean(axis=0), deviation=values.std(axis=0, ddof=1))
