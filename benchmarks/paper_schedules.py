"""Fit the published recipes on a workflow run's scores, in calls of limited length, and measure them.

Repeat the command until its exit status is 0; each call resumes from the checkpoints of the last.
"""

import argparse
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from result_tables import define_column, format_table

from unsculpt.core.jets import CLASSES, SCORE_COLUMNS, Selection
from unsculpt.datasets.columns import Columns
from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.evaluation.results import DecorrelatorResult
from unsculpt.io.json_files import read_result
from unsculpt.metrics.options import MetricsOptions
from unsculpt.stages.decorrelation import fit_decorrelator
from unsculpt.stages.evaluation import write_metrics

# By name: the method and its options.
RECIPES = {
    "cflow": ("cflow", {}),
    "cnots": ("cnots", {}),
    "cnots_dirichlet": ("cnots", {"target": "dirichlet"}),
    "cnots_normal": ("cnots", {"target": "normal"}),
}
COLUMNS = Columns(scores=SCORE_COLUMNS, conditions=("mass",))
DISCRIMINANTS = ("p_vb", "p_vb_vs_background")
UNFINISHED_STATUS = 75


@dataclass(frozen=True)
class ScheduleResult:
    """The measurements of one recipe. A cell with two values gives those of `DISCRIMINANTS`."""

    name: str = define_column("recipe")
    schedule_fraction: float = define_column("schedule run", format_spec=".1%")
    fit_seconds: float = define_column("fit [s]")
    chi2_per_ndf: str = define_column("chi2/ndf")
    spurious_signal: str = define_column("largest spurious signal")
    auc_loss: str = define_column("AUC lost in mass bins")
    reversed_pairs: float = define_column("reversed pairs", format_spec=".1%")


def fit_recipe(name: str, step_count: int | None, scores_directory: Path, stem: Path) -> None:
    """Fit the model unless it exists, and append the duration of this call to the file of times."""
    model_path = stem.with_suffix(".safetensors")
    if model_path.exists():
        return
    method, options = RECIPES[name]
    start_time = time.monotonic()
    try:
        options = options | {"recipe": "paper", "steps": step_count}
        fit_decorrelator([scores_directory / "fit.h5"], model_path, COLUMNS, method, options)
    finally:
        with stem.with_suffix(".seconds").open("a") as file:
            print(time.monotonic() - start_time, file=file)


def measure_recipe(name: str, scores_directory: Path, stem: Path) -> ScheduleResult:
    """Evaluate the model as the workflow does, unless its metrics exist, and summarize them."""
    metrics_path = stem.with_suffix(".json")
    if not metrics_path.exists():
        selection = Selection()
        write_metrics(
            [scores_directory / "test.h5"],
            metrics_path,
            columns=COLUMNS.model_dump() | {"label": "label"},
            options=MetricsOptions(),
            settings=EvaluationSettings(
                class_names=CLASSES, mass_range=(selection.min_mass, selection.max_mass)
            ),
            seed=0,
            model_path=stem.with_suffix(".safetensors"),
        )
    result = read_result(DecorrelatorResult, metrics_path)
    discriminants = [result.discriminants[name] for name in DISCRIMINANTS]
    scans = [item.flat.search.spurious for item in discriminants]
    return ScheduleResult(
        name,
        result.fit.schedule_share,
        sum(map(float, stem.with_suffix(".seconds").read_text().split())),
        ", ".join(f"{item.flat.flatness.chi2_per_ndf:.1f}" for item in discriminants),
        ", ".join(f"{max(scan.largest, -scan.smallest):.1f}" for scan in scans),
        ", ".join(f"{item.auc_kept['vb'].loss.value:.3f}" for item in discriminants),
        result.order.reversed_pairs.value,
    )


def exit_unfinished(*_: object) -> None:
    print("\nThe time limit is reached. Repeat the command to resume.", file=sys.stderr)
    sys.exit(UNFINISHED_STATUS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", type=Path, default="results/scores", help="holds fit.h5 and test.h5")
    parser.add_argument("--output", type=Path, default="results/paper_schedules")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=["cflow", "cnots"])
    parser.add_argument("--cnots-steps", type=int, help="default: the whole schedule")
    parser.add_argument("--cflow-steps", type=int, help="default: the whole schedule")
    parser.add_argument("--timeout", type=int, default=540, help="seconds per call; 0 for no limit")
    arguments = parser.parse_args()

    signal.signal(signal.SIGALRM, exit_unfinished)
    signal.alarm(arguments.timeout)
    print(f"GPU: {torch.cuda.get_device_name() if torch.cuda.is_available() else 'none'}")
    arguments.output.mkdir(parents=True, exist_ok=True)
    results = []
    for name in arguments.recipes:
        step_count = getattr(arguments, f"{RECIPES[name][0]}_steps")
        stem = arguments.output / f"{name}_{step_count or 'whole'}"
        fit_recipe(name, step_count, arguments.scores, stem)
        results.append(measure_recipe(name, arguments.scores, stem))
        print(format_table(results), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
