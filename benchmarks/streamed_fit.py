"""Time, peak memory and true error of `unsculpt fit` on one score, up to 100 million jets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
from measurement import measure_python_process
from result_tables import define_column, format_table
from scipy.stats import norm

import unsculpt

FILE_ROW_COUNT = 1_000_000
FILE_COUNTS = (3, 30, 100)
REJECTIONS = (0.9, 0.99, 0.999)
MASS_RANGE = (30.0, 300.0)
FLAGS = "--scores score --conditions mass --method quantile --score-kind logit --replicas 20 -o model"


@dataclass(frozen=True)
class StreamedFitResult:
    """The errors are the root mean square of the true pass rate's relative deviation, over the masses."""

    row_count: int = define_column("jets", format_spec=",")
    seconds: float = define_column("time [s]")
    peak_gigabytes: float = define_column("peak [GB]")
    errors: str = define_column(f"error at {', '.join(f'{100 * level:g}' for level in REJECTIONS)} %")


def compute_moments(mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the width of a Gaussian score, whose true pass rate needs no test sample."""
    resonance = np.exp(-0.5 * (np.log(mass / 85) / 0.12) ** 2)
    return 0.8 * np.log(mass / 100) + 1.2 * resonance - 3, 1 + 0.5 * resonance


def _write_jets(path: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    mass = np.exp(rng.uniform(*np.log(MASS_RANGE), FILE_ROW_COUNT))
    with h5py.File(path, "w") as file:
        file["score"] = rng.normal(*compute_moments(mass)).astype(np.float32)
        file["mass"] = mass.astype(np.float32)


def _format_errors(model_path: Path) -> str:
    model = unsculpt.load(model_path)
    mass = np.geomspace(*MASS_RANGE, 200)
    cuts = [model.inverse_transform(np.full(len(mass), level), mass) for level in REJECTIONS]
    ratios = norm.sf(cuts, *compute_moments(mass)) / (1 - np.array(REJECTIONS)[:, None])
    return ", ".join(f"{error:.2%}" for error in np.sqrt(np.mean((ratios - 1) ** 2, axis=1)))


def benchmark_streamed_fit(file_counts: Sequence[int] = FILE_COUNTS) -> list[StreamedFitResult]:
    """Fit each of `file_counts` files in a new process."""
    results = []
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        names = [f"jets_{index}.h5" for index in range(max(file_counts))]
        for seed, name in enumerate(names):
            _write_jets(directory / name, seed)
        for count in file_counts:
            cost = measure_python_process(directory, "-m", "unsculpt", "fit", *names[:count], *FLAGS.split())
            errors = _format_errors(directory / "model")
            results.append(
                StreamedFitResult(count * FILE_ROW_COUNT, cost.seconds, cost.peak_gigabytes, errors)
            )
    return results


if __name__ == "__main__":
    print(format_table(benchmark_streamed_fit()))
