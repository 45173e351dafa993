"""config/paper.yaml: a dry run at full size, and a scaled-down run."""

import json
import re

from helpers import write_random_jets
from workflow.helpers import REPOSITORY, get_dry_run_jobs, read_json_result, run_workflow

PAPER_CONFIG_PATH = REPOSITORY / "config/paper.yaml"
SCALED_DOWN_CONFIG = {
    "simulation": None,
    "splits": {"qcd_train": 0.1},
    "threads": 1,
    "tagger": {"epochs": 1, "constituents": 8, "batch_size": 64},
    # These replace two of the study's decorrelators. The first has another score, so no figure needs its fit.
    "decorrelators": {
        "cnots_paper_dirichlet": {"method": "quantile", "scores": "p_vb"},
        "cnots_paper_normal": {
            "method": "cnots",
            "options": {"recipe": "paper", "steps": 5, "target": "normal"},
        },
    },
    "paper": {"cnots_rounds": 5, "cflow_steps": 20},
    "metrics": {"bootstraps": 20, "bins": 10},
    "figures": {"dpi": 40},
}


def test_paper_config_plans_every_documented_figure(tmp_path):
    jobs = get_dry_run_jobs(tmp_path, {}, "--configfile", PAPER_CONFIG_PATH)
    documentation = (REPOSITORY / "docs/results.md").read_text("utf-8")
    rows = re.findall(r"^\| (\d+) \|.*\|(.*)\|$", documentation, re.MULTILINE)
    assert [int(figure_number) for figure_number, _ in rows] == list(range(2, 17))
    assert {f"figure/{name}" for _, cell in rows for name in re.findall(r"`(\w+)`", cell)} <= jobs


def test_paper_config_fits_the_published_recipes(tmp_path):
    samples = {
        name: str(write_random_jets(jet_count, tmp_path / f"{name}.h5", seed=jet_count))
        for name, jet_count in {"qcd": 1500, "top": 100, "vb": 200}.items()
    }
    (tmp_path / "small.json").write_text(json.dumps(SCALED_DOWN_CONFIG | {"samples": samples}))
    targets = [f"results/figures/paper_{name}.png" for name in ("quiver", "jsd_sculpting")]
    run_workflow(tmp_path, {}, *targets, "--configfile", PAPER_CONFIG_PATH, "small.json")
    for method, target, schedule_fraction in (("cnots", "source", 5 / 76_800), ("cflow", "normal", 20 / 300)):
        metrics = read_json_result(tmp_path, f"metrics/decorrelators/{method}_paper.json")
        assert metrics["options"]["recipe"] == "paper"
        assert metrics["target"] == target
        assert metrics["fit"]["schedule_share"] == schedule_fraction
