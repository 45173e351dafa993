from pathlib import Path

import pytest

from unsculpt.datasets.file_groups import FileGroup, plan_file_groups

NAMES = [f"qcd/part_{index}.root" for index in range(200)]


def plan_groups(names, max_file_count, directory="dataset"):
    tables = [f"{directory}/{name}" for name in names]
    group = FileGroup(sample="a b", role="background", tables=tables, dataset_path=Path(directory, "a.yaml"))
    return plan_file_groups(group.create_sample(), max_file_count)


def list_file_names(groups):
    return [Path(table).name for group in groups.values() for table in group.tables]


@pytest.mark.parametrize("max_file_count", [1, 20])
def test_groups_partition_the_files(max_file_count):
    groups = plan_groups(NAMES, max_file_count)
    assert sorted(list_file_names(groups)) == sorted(Path(name).name for name in NAMES)
    assert max(len(group.tables) for group in groups.values()) <= max_file_count
    assert len(groups) <= 2 * len(NAMES) / max_file_count
    assert all(name.isidentifier() for name in groups)


@pytest.mark.parametrize(("max_file_count", "max_changed_count"), [(1, 0), (20, 1)])
def test_added_file_changes_at_most_one_group(max_file_count, max_changed_count):
    groups = plan_groups(NAMES, max_file_count)
    for index in range(0, 200, 40):
        extended = plan_groups([*NAMES[:index], f"qcd/new_{index}.root", *NAMES[index:]], max_file_count)
        assert sum(extended.get(name) != group for name, group in groups.items()) <= max_changed_count


def test_file_order_depends_on_neither_the_group_size_nor_the_directory():
    assert list_file_names(plan_groups(NAMES, 3)) == list_file_names(plan_groups(NAMES[::-1], 50, "/moved"))


def test_trees_of_one_file_share_a_group():
    (group,) = plan_groups(["a.root:First", "a.root:Second"], 1).values()
    assert [source.tree for source in group.list_tables()] == ["First", "Second"]
