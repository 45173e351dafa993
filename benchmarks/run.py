"""Run the benchmarks named on the command line, or all of them, and write one table for each."""

import sys
from pathlib import Path
from pkgutil import resolve_name

import torch
from result_tables import format_table

# Imported on demand, so that a benchmark needs only the reference implementation that it measures.
BENCHMARKS = {
    "three_classes": "decorrelators:benchmark_three_classes",
    "one_score": "decorrelators:benchmark_one_score",
    "map_error": "map_error:benchmark_map_error",
    "replica_coverage": "replica_coverage:benchmark_replica_coverage",
    "blind_fit": "blind_fit:benchmark_blind_fit",
    "streamed_fit": "streamed_fit:benchmark_streamed_fit",
    "search_pulls": "search_pulls:benchmark_search_pulls",
    "templates": "templates_scaling:benchmark_templates",
    "speed_ratios": "speed_ratios:benchmark_speed_ratios",
    "mass_fit": "mass_fit:benchmark_mass_fit",
    "weak_peaks": "weak_peaks:benchmark_weak_peaks",
    "classifiers": "learning:benchmark_classifiers",
    "reweighting": "learning:benchmark_reweighting",
    "training_memory": "learning:benchmark_training_memory",
    "tagger": "tagger:benchmark_tagger",
    "friend_tree": "friend_tree:benchmark_friend_tree",
    "many_files": "friend_tree:benchmark_many_files",
    "scaling": "scaling:benchmark_scaling",
    "evaluate_memory": "scaling:benchmark_evaluate_memory",
}
FLATNESS_BENCHMARKS = ("three_classes", "one_score")
OUTPUT_DIRECTORY = Path("results/speed")


def main(names: list[str]) -> None:
    for name in names:
        if name not in BENCHMARKS:
            sys.exit(f"the benchmark must be one of {', '.join(BENCHMARKS)}, got {name!r}")
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    gpu_name = torch.cuda.get_device_name() if torch.cuda.is_available() else "none"
    print(f"CPU threads: {torch.get_num_threads()}. GPU: {gpu_name}.\n")
    flatness_results = {}
    for name in names or BENCHMARKS:
        results = resolve_name(BENCHMARKS[name])()
        table = format_table(results)
        (OUTPUT_DIRECTORY / f"{name}.md").write_text(table + "\n")
        print(f"{name}\n{table}\n", flush=True)
        if name in FLATNESS_BENCHMARKS:
            from chart import plot_flatness_against_time

            flatness_results[name] = results
            plot_flatness_against_time(flatness_results, OUTPUT_DIRECTORY / "flatness_against_time.png")


if __name__ == "__main__":
    main(sys.argv[1:])
