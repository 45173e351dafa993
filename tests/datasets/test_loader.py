import numpy as np
import pandas as pd
import pytest
from helpers import load_scores

from unsculpt import InputError
from unsculpt.datasets.columns import Columns

ROW_COUNT = 400


@pytest.fixture
def write_table(tmp_path):
    rng = np.random.default_rng(0)

    def write_parquet(name, mass_scale=1.0, row_count=ROW_COUNT, mass_name="mass", **columns):
        mass = mass_scale * (30 + rng.exponential(70, row_count))
        pd.DataFrame({"score": rng.random(row_count), mass_name: mass} | columns).to_parquet(tmp_path / name)
        return tmp_path / name

    return write_parquet


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("condition", "where"), [("mass", None), ("log(mass)", None), ("mass", "30 < mass < 250")]
)
def test_load_scores_rejects_gev_with_mev(order, condition, where, write_table):
    paths = [write_table("gev_0.pq"), write_table("gev_1.pq", 2), write_table("mev.pq", 1000)][::order]
    with pytest.raises(InputError, match=r"'mass' is around .* in .*gev_1.pq, but around .* in .*mev.pq"):
        load_scores(paths, Columns(scores=("score",), conditions=(condition,), where=where))


def test_load_scores_rejects_mev_in_layout_that_declares_gev(write_table):
    paths = [write_table(f"{scale}.pq", scale, mass_name="FatJet_msoftdrop") for scale in (1, 1000)]
    with pytest.raises(InputError, match="MeV"):
        load_scores(paths, Columns(scores=("score",), conditions=("FatJet_msoftdrop",)))


def test_load_scores_accepts_wide_slices_and_tiny_files(write_table):
    paths = [write_table(f"{scale}.pq", scale) for scale in (0.1, 1, 10, 100)]
    paths += [write_table("massless.pq", 1e-4, row_count=3), write_table("empty.pq", row_count=0)]
    assert (
        len(load_scores(paths, Columns(scores=("score",), conditions=("mass",))).scores) == 4 * ROW_COUNT + 3
    )


def test_load_scores_names_file_in_other_unit_than_model(write_table):
    columns = Columns(scores=("score",), conditions=("mass",))
    schema = load_scores([write_table("mev.pq", 1000)], columns).schema
    with pytest.raises(InputError, match=r"gev.pq.*with \* 1000"):
        load_scores([write_table("gev.pq")], columns, schema)


@pytest.mark.parametrize("order", [1, -1])
def test_load_scores_applies_layout_of_each_file(order, write_table):
    # NanoAOD's layout declares a mass of -1 to be a sentinel, and weaver's does not.
    # It lies among true values here, so that only the layout can identify it.
    mass = np.linspace(-50, 50, 101)
    nanoaod_path = write_table("nanoaod.pq", row_count=101, FatJet_msoftdrop=mass)
    weaver_path = write_table("weaver.pq", row_count=101, FatJet_msoftdrop=mass, score_w=0.5, _label_=0)
    columns = Columns(scores=("score",), conditions=("FatJet_msoftdrop",))
    table = load_scores([nanoaod_path, weaver_path][::order], columns)
    expected = np.concatenate([np.where(mass == -1, np.nan, mass), mass][::order])
    np.testing.assert_array_equal(table.conditions[:, 0], expected)
    assert table.schema.units == ("GeV",)


def test_load_scores_masks_inputs_but_not_weights_or_selection(write_table):
    score = np.linspace(0, 1, ROW_COUNT)
    weight = np.linspace(0.9, 1.1, ROW_COUNT)
    score[:10] = -999
    weight[5:20] = -1
    path = write_table("jets.pq", score=score, weight=weight)
    table = load_scores([path], Columns(scores=("score",), conditions=("mass",), weight="weight"))
    np.testing.assert_array_equal(np.isnan(table.scores[:, 0]), score == -999)
    np.testing.assert_array_equal(table.weights, weight)
    selected = load_scores([path], Columns(scores=("mass",), conditions=("weight",), where="score == -999"))
    assert (selected.read_count, len(selected.scores)) == (ROW_COUNT, 10)


def test_load_scores_masks_untagged_nanoaod_jets(write_table):
    names = ("FatJet_particleNetWithMass_WvsQCD", "FatJet_particleNetWithMass_TvsQCD")
    path = write_table("jets.pq", row_count=3, **dict(zip(names, ([0, 0, 0.5], [0, 0.5, 0.5]), strict=True)))
    table = load_scores([path], Columns(scores=names, conditions=("mass",)))
    assert np.isnan(table.scores).any(axis=1).tolist() == [True, False, False]
