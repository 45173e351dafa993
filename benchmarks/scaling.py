"""Time and peak memory of each feature, through each interface, from 2,000 to 10 million rows."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measurement import ProcessCost, measure_python_process
from result_tables import define_column

from unsculpt.io.hdf5_tables import write_table
from unsculpt.simulate.toy import toy_jets
from unsculpt.splot.toy import toy_candidates

ROW_COUNTS = (2000, 100_000, 1_000_000, 10_000_000)
STREAMED_FILE_ROW_COUNT = 3_000_000
THREE_CLASS_FLAGS = "--scores p_qcd p_top p_vb --conditions mass"
ONE_SCORE_FLAGS = "--scores p_vb --conditions mass"
COMMANDS = {
    "inspect": "inspect jets.h5",
    "fit, Cnots": f"fit jets.h5 {THREE_CLASS_FLAGS} --where label==0 -o model",
    "fit, QuantileMap": f"fit jets.h5 {ONE_SCORE_FLAGS} --where label==0 --method quantile -o quantile_model",
    "apply": "apply model jets.h5 -o flat.h5",
    "evaluate": "evaluate jets.h5 --model quantile_model --label label -o report",
    "export": "export model -o model.onnx",
    "sweights": "sweights candidates.h5 --mass mass --range 0 1 -o weights.h5",
    "run, from tables": "run --configfile config.json",
}
SETUP_SCRIPT = """
import h5py, unsculpt
jets = h5py.File("jets.h5")
candidates = h5py.File("candidates.h5")
"""
CNOTS_SCRIPT = """
inputs = jets["p_vb"][:], jets["mass"][:]
unsculpt.Cnots().fit(*inputs).transform(*inputs)
"""
SWEIGHTS_SCRIPT = """
mass = candidates["mass"][:]
weights = unsculpt.SPlot(unsculpt.fit_mass(mass, (0, 1))).weights(mass)["signal"]
"""
CLASSIFIER_SCRIPT = """
unsculpt.SWeightClassifier(epochs=1).fit(candidates["features"], weights)
"""
LIBRARY_SCRIPTS = {
    "Cnots on one score": SETUP_SCRIPT + CNOTS_SCRIPT,
    "fit_mass and SPlot": SETUP_SCRIPT + SWEIGHTS_SCRIPT,
    "SWeightClassifier, 1 epoch": SETUP_SCRIPT + SWEIGHTS_SCRIPT + CLASSIFIER_SCRIPT,
}
CONFIG = {
    "tables": {"files": "jets.h5", "scores": "p_vb", "conditions": "mass", "label": "label"},
    "decorrelators": {"cnots": {"method": "cnots"}},
}


@dataclass(frozen=True)
class ScalingResult:
    """The costs of one task, by the column header that gives the row count."""

    task: str = define_column("task")
    costs: dict[str, ProcessCost] = field(default_factory=dict)


def _generate_jets(row_count: int, seed: int) -> dict[str, np.ndarray]:
    background = toy_jets(row_count * 9 // 10, 0, seed)
    signal = toy_jets(row_count // 10, 2, seed)
    return {name: np.concatenate([background[name], signal[name]]) for name in background}


def _write_inputs(directory: Path, row_count: int) -> None:
    """Write the input files with `row_count` rows, and delete the workflow's previous results."""
    write_table(directory / "jets.h5", _generate_jets(row_count, 300))
    candidates = toy_candidates(row_count, seed=300)
    write_table(directory / "candidates.h5", {"mass": candidates.mass, "features": candidates.features})
    (directory / "config.json").write_text(json.dumps(CONFIG))
    shutil.rmtree(directory / "results", ignore_errors=True)


def benchmark_scaling() -> list[ScalingResult]:
    """Run each task in a new process, so that its cost includes the interpreter's start and the imports."""
    arguments_by_task = {
        f"`unsculpt` {name}": ["-m", "unsculpt", *command.split()] for name, command in COMMANDS.items()
    }
    arguments_by_task |= {f"library: {name}": ["-c", script] for name, script in LIBRARY_SCRIPTS.items()}
    results = [ScalingResult(task) for task in arguments_by_task]
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for row_count in ROW_COUNTS:
            _write_inputs(directory, row_count)
            for result in results:
                cost = measure_python_process(directory, *arguments_by_task[result.task])
                result.costs[f"{row_count:,} rows"] = cost
    return results


def benchmark_evaluate_memory() -> list[ScalingResult]:
    """Evaluate one and ten files of `STREAMED_FILE_ROW_COUNT` rows."""
    result = ScalingResult("`unsculpt` evaluate")
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_table(directory / "fit.h5", toy_jets(100_000, 0, 299))
        fit_command = f"fit fit.h5 {ONE_SCORE_FLAGS} --method quantile -o model"
        measure_python_process(directory, "-m", "unsculpt", *fit_command.split())
        file_names = [f"jets{index}.h5" for index in range(10)]
        for index, file_name in enumerate(file_names):
            jets = _generate_jets(STREAMED_FILE_ROW_COUNT, 300 + index)
            write_table(directory / file_name, {name: jets[name] for name in ("p_vb", "mass", "label")})
        for file_count in (1, 10):
            command = [
                "evaluate",
                *file_names[:file_count],
                "--model",
                "model",
                "--label",
                "label",
                "-o",
                "report",
            ]
            cost = measure_python_process(directory, "-m", "unsculpt", *command)
            result.costs[f"{file_count * STREAMED_FILE_ROW_COUNT:,} rows"] = cost
    return [result]
