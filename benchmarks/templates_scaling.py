"""The time and the peak memory of `unsculpt templates` against the number of background jets."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from measurement import measure_python_process
from result_tables import define_column

from unsculpt.stages.example import write_nanoaod

# The number of jets in a file, and the number of its copies.
INPUT_SIZES = ((20_000, 1), (1_500_000, 2), (1_500_000, 20))
DATASET = """
weight: genWeight
samples:
  qcd: {files: ["qcd_*.root"], role: background, cross_section: 300}
  zprime: {files: [signal.root], role: signal, cross_section: 1}
"""
FIT_COMMAND = (
    "-m unsculpt fit fit.root --scores FatJet_particleNet_WvsQCD --conditions FatJet_msoftdrop "
    "--replicas 50 -o model.safetensors"
)
TEMPLATES_COMMAND = (
    "-m unsculpt templates search.yaml --model model.safetensors --mass FatJet_msoftdrop "
    "--range 40 200 --bins 32 --rejection 0.95 -o search"
)


@dataclass(frozen=True)
class TemplatesResult:
    jet_count: int = define_column("background jets", format_spec=",")
    seconds: float = define_column("time [s]")
    peak_gigabytes: float = define_column("peak memory [GB]")


def benchmark_templates() -> list[TemplatesResult]:
    results = []
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "search.yaml").write_text(DATASET)
        write_nanoaod(directory / "fit.root", 150_000, seed=1)
        write_nanoaod(directory / "signal.root", 10_000, seed=2, label=2)
        measure_python_process(directory, *FIT_COMMAND.split())
        for jet_count, file_count in INPUT_SIZES:
            write_nanoaod(directory / "qcd_0.root", jet_count, seed=3)
            for index in range(1, file_count):
                shutil.copy(directory / "qcd_0.root", directory / f"qcd_{index}.root")
            cost = measure_python_process(directory, *TEMPLATES_COMMAND.split())
            results.append(TemplatesResult(jet_count * file_count, cost.seconds, cost.peak_gigabytes))
    return results
