import json

from unsculpt.stages.evaluation import collect_costs, collect_metrics


def test_collect_metrics_stores_each_file_under_its_stem(tmp_path):
    for name in ("cnots", "closure"):
        (tmp_path / f"{name}.json").write_text(json.dumps({"name": name}))
    collect_metrics([tmp_path / "cnots.json"], [tmp_path / "closure.json"], tmp_path / "metrics.json")
    assert json.loads((tmp_path / "metrics.json").read_text()) == {
        "closure": {"name": "closure"},
        "decorrelators": {"cnots": {"name": "cnots"}},
    }


def test_collect_costs_groups_wall_times_by_method(tmp_path):
    paths = [tmp_path / "tagger.tsv", tmp_path / "decorrelator.tsv"]
    for path, seconds in zip(paths, (90.5, 2), strict=True):
        path.write_text(f"s\tmax_rss\n{seconds}\t100\n")
    collect_costs(paths, [("cnots", "tagger"), ("cnots", "decorrelator")], tmp_path / "costs.json")
    assert json.loads((tmp_path / "costs.json").read_text()) == {"cnots": {"tagger": 90.5, "decorrelator": 2}}
