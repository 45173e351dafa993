"""Prepare the workflow's searches: their mass range, and a dataset of the tagger's test jets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from unsculpt.core.weighted_stats import compute_weighted_quantile
from unsculpt.datasets.columns import STORED_CONDITIONS
from unsculpt.datasets.samples import FEMTOBARNS_PER_PICOBARN
from unsculpt.io.hdf5_tables import read_table, take_rows, write_table
from unsculpt.io.json_files import read_json, write_json
from unsculpt.search.options import TemplateOptions
from unsculpt.utils.atomic_write import write_atomically

MASS_RANGE_QUANTILES = (0.02, 0.98)


def write_mass_range(fit_split_path: Path, mass_column: str, output_path: Path) -> None:
    """Write the default `mass_range` of the templates: the bulk of the background, rounded inward."""
    table = read_table(fit_split_path)
    # A sentinel of the mass that rho implies shows only as NaN in that condition.
    table = take_rows(table, np.isfinite(table[mass_column]) & np.isfinite(table[STORED_CONDITIONS[0]]))
    mass = table[mass_column].astype(float)
    weights = table.get("weight", np.ones(len(mass)))
    low, high = (float(compute_weighted_quantile(mass, level, weights)) for level in MASS_RANGE_QUANTILES)
    # The step is 1 to 10 % of the range.
    digit_count = 1 - int(np.floor(np.log10(high - low)))
    half_step = 0.5 * 10.0**-digit_count
    write_json(
        output_path,
        {"mass_range": [round(low + half_step, digit_count), round(high - half_step, digit_count)]},
    )


def load_template_options(fields: Mapping[str, Any], override_paths: Sequence[Path]) -> TemplateOptions:
    """Return the options of `fields`, updated by the JSON files `override_paths`."""
    overrides = {key: value for path in override_paths for key, value in read_json(path).items()}
    return TemplateOptions.from_mapping({**fields, **overrides})


def write_class_dataset(
    test_split_path: Path, dataset_path: Path, table_paths: Mapping[str, Path], signal_fraction: float
) -> None:
    """Write each class of the test split to its table, and a dataset file of those, which lie beside it.

    `table_paths` is by class name, in the order of the labels. A background jet weighs 1, and each signal
    has `signal_fraction` of their yield.
    """
    table = read_table(test_split_path)
    signal_yield = signal_fraction * np.count_nonzero(table["label"] == 0)
    samples: dict[str, dict[str, Any]] = {}
    for label, (name, path) in enumerate(table_paths.items()):
        write_table(path, take_rows(table, table["label"] == label))
        samples[name] = {"files": path.name, "role": "signal" if label else "background"}
        if label:
            samples[name]["cross_section"] = float(signal_yield / FEMTOBARNS_PER_PICOBARN)
    with write_atomically(dataset_path) as temporary_path:
        temporary_path.write_text(yaml.safe_dump({"samples": samples}, sort_keys=False), "utf-8")
