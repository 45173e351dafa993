"""`unsculpt apply` against a minimal loop of uproot and `transform`, and on many files against one."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import awkward as ak
import uproot
from measurement import SEEDS, measure_python_process
from result_tables import average_results, define_column

from unsculpt.stages.example import write_nanoaod

BLOCK_JET_COUNT = 500_000
BLOCK_COUNTS = (10, 100)
SMALL_FILE_JET_COUNT = 25_000
# Small baskets would slow down the single file, and so lower the ratio.
SMALL_BLOCKS_PER_BASKET = BLOCK_JET_COUNT // SMALL_FILE_JET_COUNT
# The number of files, and of processes.
MANY_FILE_RUNS = ((200, 1), (200, 2), (800, 1))
SCORE_BRANCH = "FatJet_particleNet_WvsQCD"
MASS_BRANCH = "FatJet_msoftdrop"
FIT_COMMAND = f"-m unsculpt fit block.root --scores {SCORE_BRANCH} --conditions {MASS_BRANCH} -o model"
APPLY_COMMAND = "-m unsculpt apply model jets.root -o out.root"
REFERENCE_SCRIPT = f"""
import awkward as ak, uproot, unsculpt
model = unsculpt.load("model")
branches = ["{SCORE_BRANCH}", "{MASS_BRANCH}"]
with uproot.recreate("reference.root", compression=None) as file:
    tree = file.mktree("Events", {{"flat": "var * float64"}})
    for jets in uproot.iterate("jets.root:Events", branches, step_size=2**19):
        transformed = model.transform(*(ak.to_numpy(ak.flatten(jets[name])) for name in branches))
        tree.extend({{"flat": ak.unflatten(transformed, ak.num(jets["{MASS_BRANCH}"]))}})
"""


@dataclass(frozen=True)
class FriendTreeResult:
    """The measurements for one file size. The ratio is the time of `apply` over that of the loop."""

    jet_count: int = define_column("jets", format_spec=",")
    apply_seconds: float = define_column("apply [s]")
    reference_seconds: float = define_column("minimal loop [s]")
    ratio: float = define_column("ratio")
    peak_gigabytes: float = define_column("peak [GB]")
    seed_count: int = define_column("seeds", 1)


@dataclass(frozen=True)
class ManyFilesResult:
    """The measurements for one directory. The ratio is its time over that of one file with as many jets."""

    file_count: int = define_column("files")
    process_count: int = define_column("--jobs")
    seconds: float = define_column("apply [s]")
    one_file_seconds: float = define_column("one file [s]")
    ratio: float = define_column("ratio")
    peak_gigabytes: float = define_column("peak [GB]")
    seed_count: int = define_column("seeds", 1)


def _write_repeated_blocks(directory: Path, block_count: int, blocks_per_basket: int = 1) -> None:
    """Write jets.root with `block_count` copies of the events of block.root."""
    block = uproot.open(directory / "block.root")["Events"].arrays([SCORE_BRANCH, MASS_BRANCH], how=dict)
    block = {name: ak.concatenate([values] * blocks_per_basket) for name, values in block.items()}
    with uproot.recreate(directory / "jets.root") as file:
        tree = file.mktree("Events", block)
        for _ in range(block_count // blocks_per_basket - 1):
            tree.extend(block)


def _measure_apply(directory: Path, jet_count: int) -> FriendTreeResult:
    apply_cost = measure_python_process(directory, *APPLY_COMMAND.split())
    reference_cost = measure_python_process(directory, "-c", REFERENCE_SCRIPT)
    return FriendTreeResult(
        jet_count=jet_count,
        apply_seconds=apply_cost.seconds,
        reference_seconds=reference_cost.seconds,
        ratio=apply_cost.seconds / reference_cost.seconds,
        peak_gigabytes=apply_cost.peak_gigabytes,
    )


def benchmark_friend_tree() -> list[FriendTreeResult]:
    """Measure `unsculpt apply` and the minimal loop on NanoAOD-like files of each size."""
    results = []
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_nanoaod(directory / "block.root", BLOCK_JET_COUNT, seed=500)
        measure_python_process(directory, *FIT_COMMAND.split())
        for block_count in BLOCK_COUNTS:
            _write_repeated_blocks(directory, block_count)
            jet_count = block_count * BLOCK_JET_COUNT
            results.append(average_results([_measure_apply(directory, jet_count) for _ in SEEDS]))
    return results


def _measure_many_files(directory: Path, file_count: int, process_count: int) -> ManyFilesResult:
    # Complete outputs would be skipped.
    shutil.rmtree(directory / "flat", ignore_errors=True)
    cost = measure_python_process(
        directory, *f"-m unsculpt apply model small -o flat --jobs {process_count}".split()
    )
    one_file_cost = measure_python_process(directory, *APPLY_COMMAND.split())
    return ManyFilesResult(
        file_count=file_count,
        process_count=process_count,
        seconds=cost.seconds,
        one_file_seconds=one_file_cost.seconds,
        ratio=cost.seconds / one_file_cost.seconds,
        peak_gigabytes=cost.peak_gigabytes,
    )


def benchmark_many_files() -> list[ManyFilesResult]:
    """Measure `unsculpt apply` on directories of small files, and on one file with all of their jets."""
    results = []
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_nanoaod(directory / "block.root", SMALL_FILE_JET_COUNT, seed=500)
        measure_python_process(directory, *FIT_COMMAND.split())
        (directory / "small").mkdir()
        for file_count, process_count in MANY_FILE_RUNS:
            _write_repeated_blocks(directory, 1)
            for file_index in range(file_count):
                shutil.copy(directory / "jets.root", directory / "small" / f"{file_index}.root")
            _write_repeated_blocks(directory, file_count, SMALL_BLOCKS_PER_BASKET)
            results.append(
                average_results([_measure_many_files(directory, file_count, process_count) for _ in SEEDS])
            )
    return results
