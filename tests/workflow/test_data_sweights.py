"""A run that has only the sWeights of the user's candidates, and their classifier."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from workflow.helpers import get_dry_run_jobs, read_json_result, run_workflow

CONFIG = {
    "data_sweights": {
        "files": "part_*.parquet",
        "mass": "m",
        "mass_range": [0, 10],
        "features": "x",
        "classifier": {"features": "x", "learner": {"hidden": [8], "epochs": 5, "learning_rate": 0.02}},
    },
    "figures": {"dpi": 40},
}


def test_run_weights_each_file_and_trains_a_classifier(tmp_path):
    rng = np.random.default_rng(0)
    signal_mask = np.arange(3000) < 1000
    for index in range(2):
        mass = np.where(signal_mask, rng.normal(5, 0.4, 3000), rng.exponential(6, 3000))
        pd.DataFrame({"m": mass, "x": rng.normal(2.0 * signal_mask)}).to_parquet(
            tmp_path / f"part_{index}.parquet"
        )
    run_workflow(tmp_path, CONFIG, "results/metrics.json", "results/figures/data_classifier_roc.png")

    sweights = pd.read_parquet(tmp_path / "results/data_sweights/tables/part_1.parquet").sweight_signal
    assert sweights[signal_mask].sum() == pytest.approx(1000, abs=100)
    assert sweights[~signal_mask].sum() == pytest.approx(0, abs=100)
    auc = read_json_result(tmp_path, "metrics.json")["data_classifier"]["roc_curves"]["signal"]["auc"]
    assert auc["value"] == pytest.approx(norm.cdf(np.sqrt(2)), abs=3 * auc["error"])
    remaining_rules = {job.partition("/")[0] for job in get_dry_run_jobs(tmp_path, CONFIG)}
    assert remaining_rules == {"figure", "checksums", "provenance", "report"}
