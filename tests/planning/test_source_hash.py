"""Which edits change the source hash: on a miniature package, and on a copy of the real one."""

import re
import shutil
from importlib import metadata
from pathlib import Path

import pytest

from unsculpt.decorrelate.registry import METHODS
from unsculpt.figures.registry import FIGURES
from unsculpt.planning import source_hash
from unsculpt.planning.source_hash import DATA_READERS, PACKAGE_DIRECTORY, SourceHasher

WORKFLOW_DIRECTORY = Path(__file__).parents[2] / "workflow"

MINIATURE_FILES = {
    "scripts/rule.py": """
import bootstrap
with bootstrap.run_job():
    from unsculpt.stages.samples import simulate
    simulate(size="script")
""",
    "scripts/bootstrap.py": "from unsculpt.job import run_job\nNAME = 'bootstrap'",
    "unsculpt/__init__.py": "__version__ = '1.0'",
    "unsculpt/job.py": "def run_job(): return 'job'",
    "unsculpt/stages/__init__.py": "",
    "unsculpt/stages/shared.py": "def write(): return 'write'\ndef read(): return 'read'",
    "unsculpt/stages/samples.py": '''
"""Module docstring."""
import numpy
import scipy
from unsculpt.physics import generator, reader
from unsculpt.stages.shared import read, write

LIMIT = "limit"
UNUSED = "unused"
TABLE = {}
TABLE["key"] = "side effect"

def _clip(values):
    return numpy.minimum(values, LIMIT)

def simulate(size):
    """Function docstring."""
    from unsculpt.local import convert  # comment
    return write(convert(_clip(generator.generate(size))))

def split():
    from unsculpt.other import convert
    return scipy.sort(reader, read, UNUSED, "split")
''',
    "unsculpt/physics/__init__.py": "UNITS = 'units'\nCLASSES = 'classes'\nprint('initialize')",
    "unsculpt/physics/generator.py": '''
from typing import TYPE_CHECKING
from . import UNITS
from ..figures.registry import FIGURES
if TYPE_CHECKING:
    from unsculpt.other import convert

class Options:
    size = 1
    """Attribute docstring."""

class Empty:
    pass

def generate(size):
    try:
        return "generate"
    except ValueError:
        import unsculpt.fallback

def calibrate():
    return "calibrate"
''',
    "unsculpt/physics/generator.toml": "cut = 'toml'",
    "unsculpt/physics/reader.py": "NAME = 'reader'",
    "unsculpt/physics/reader.toml": "cut = 'toml'",
    "unsculpt/figures/__init__.py": "",
    "unsculpt/figures/registry.py": "FIGURES = 'figures'",
    "unsculpt/figures/dynamic.py": "NAME = 'dynamic'",
    "unsculpt/local.py": "convert = 'local'",
    "unsculpt/local.jinja": "template",
    "unsculpt/fallback.py": "NAME = 'fallback'",
    "unsculpt/other.py": "convert = 'other'",
}


@pytest.fixture
def miniature_directory(tmp_path):
    for name, source in MINIATURE_FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    return tmp_path


def hash_miniature_script(directory):
    hasher = SourceHasher(directory / "unsculpt")
    return hasher.hash_script(directory / "scripts/rule.py", ["unsculpt.figures.dynamic"])


def has_changed_hash_after_edit(directory, file_name, old, new):
    original_hash = hash_miniature_script(directory)
    assert old in MINIATURE_FILES[file_name]
    (directory / file_name).write_text(MINIATURE_FILES[file_name].replace(old, new))
    return hash_miniature_script(directory) != original_hash


@pytest.mark.parametrize(
    ("file_name", "old", "new"),
    [
        ("scripts/rule.py", '"script"', "0"),
        ("scripts/bootstrap.py", "'bootstrap'", "0"),
        ("unsculpt/job.py", "'job'", "0"),
        ("unsculpt/stages/samples.py", '"limit"', "0"),
        ("unsculpt/stages/samples.py", "minimum", "maximum"),
        ("unsculpt/stages/samples.py", '"side effect"', "0"),
        ("unsculpt/stages/shared.py", "'write'", "0"),
        ("unsculpt/physics/__init__.py", "'units'", "0"),
        ("unsculpt/physics/__init__.py", "'initialize'", "0"),
        ("unsculpt/physics/generator.py", '"generate"', "0"),
        ("unsculpt/physics/generator.py", '"calibrate"', "0"),
        ("unsculpt/physics/generator.toml", "'toml'", "0"),
        ("unsculpt/figures/dynamic.py", "'dynamic'", "0"),
        ("unsculpt/local.py", "'local'", "0"),
        ("unsculpt/local.jinja", "template", "edited"),
        ("unsculpt/fallback.py", "'fallback'", "0"),
    ],
)
def test_hash_script_changes_with_a_dependency(miniature_directory, file_name, old, new):
    assert has_changed_hash_after_edit(miniature_directory, file_name, old, new)


@pytest.mark.parametrize(
    ("file_name", "old", "new"),
    [
        ("scripts/rule.py", "import bootstrap", '"""Added."""\n\nimport bootstrap  # comment'),
        ("unsculpt/stages/samples.py", "Module docstring", "Edited"),
        ("unsculpt/stages/samples.py", '"""Function docstring."""', ""),
        ("unsculpt/stages/samples.py", "# comment", "# edited"),
        ("unsculpt/stages/samples.py", "(values, LIMIT)", "(\n        values,\n        LIMIT,\n    )"),
        ("unsculpt/physics/generator.py", "Attribute docstring", "Edited"),
        ("unsculpt/physics/generator.toml", "cut = ", "# A comment.\ncut="),
        ("unsculpt/physics/generator.py", "pass", '"""Added."""'),
    ],
)
def test_hash_script_ignores_comments_docstrings_and_formatting(miniature_directory, file_name, old, new):
    assert not has_changed_hash_after_edit(miniature_directory, file_name, old, new)


@pytest.mark.parametrize(
    ("file_name", "old", "new"),
    [
        ("unsculpt/__init__.py", "1.0", "2.0"),
        ("unsculpt/stages/samples.py", '"split"', "0"),
        ("unsculpt/stages/samples.py", '"unused"', "0"),
        ("unsculpt/stages/samples.py", "import read, write", "import write"),
        ("unsculpt/stages/shared.py", "'read'", "0"),
        ("unsculpt/physics/__init__.py", "'classes'", "0"),
        ("unsculpt/physics/reader.py", "'reader'", "0"),
        ("unsculpt/physics/reader.toml", "'toml'", "0"),
        ("unsculpt/figures/registry.py", "'figures'", "0"),
        ("unsculpt/other.py", "'other'", "0"),
    ],
)
def test_hash_script_ignores_unreachable_code(miniature_directory, file_name, old, new):
    assert not has_changed_hash_after_edit(miniature_directory, file_name, old, new)


@pytest.mark.parametrize(("library", "expected"), [("numpy", True), ("scipy", False)])
def test_hash_script_changes_with_the_version_of_a_used_library(
    miniature_directory, monkeypatch, library, expected
):
    original_hash = hash_miniature_script(miniature_directory)
    versions = {name: metadata.version(name) for name in ("numpy", "scipy")} | {library: "0"}
    monkeypatch.setattr(source_hash, "_get_library_version", versions.get)
    assert (hash_miniature_script(miniature_directory) != original_hash) == expected


def test_hash_names_covers_a_conditional_definition_and_the_rest_of_its_module(miniature_directory):
    hashes = set()
    for value in (1, 2):
        source = f"if len('a'):\n    def write(): return LIMIT\nLIMIT = {value}"
        (miniature_directory / "unsculpt/stages/shared.py").write_text(source)
        hashes.add(SourceHasher(miniature_directory / "unsculpt").hash_names("unsculpt.stages.shared.write"))
    assert len(hashes) == 2


def test_hash_package_covers_unreachable_modules_but_not_shipped_scripts(miniature_directory):
    package_directory = miniature_directory / "unsculpt"
    original_hash = SourceHasher(package_directory).hash_package()
    shutil.copytree(miniature_directory / "scripts", package_directory / "shipped")
    assert SourceHasher(package_directory).hash_package() == original_hash
    (package_directory / "other.py").write_text("convert = 0")
    assert SourceHasher(package_directory).hash_package() != original_hash


def hash_all_jobs(package_directory):
    """Return the hash of each script, and of each method and figure as `script/name`."""
    hasher = SourceHasher(package_directory)
    script_paths = {path.stem: path for path in WORKFLOW_DIRECTORY.glob("scripts/*.py")}
    hashes = {name: hasher.hash_script(path) for name, path in script_paths.items()}
    for script_name, registry in (("fit_decorrelator", METHODS), ("figure", FIGURES)):
        del hashes[script_name]
        for name, spec in registry.items():
            hashes[f"{script_name}/{name}"] = hasher.hash_script(script_paths[script_name], [spec.module])
    return hashes


@pytest.fixture(scope="module")
def find_affected_jobs(tmp_path_factory):
    """A function that edits one module of a copy of the package, and returns the jobs whose hash changes."""
    package_directory = tmp_path_factory.mktemp("source") / "unsculpt"
    shutil.copytree(PACKAGE_DIRECTORY, package_directory, ignore=shutil.ignore_patterns("__pycache__"))
    original_hashes = hash_all_jobs(package_directory)

    def find_jobs(file_name, function_name=None):
        path = package_directory / file_name
        source = path.read_text("utf-8")
        if function_name:
            path.write_text(
                source.replace(f"def {function_name}(", f"@edited\ndef {function_name}("), "utf-8"
            )
        else:
            path.write_text(source + "EDITED = True\n", "utf-8")
        hashes = hash_all_jobs(package_directory)
        path.write_text(source, "utf-8")
        return {name for name in hashes if hashes[name] != original_hashes[name]}

    return find_jobs


@pytest.mark.parametrize(
    ("file_name", "function_name", "expected_jobs"),
    [
        ("stages/samples.py", "split_samples", {"split"}),
        ("stages/tagger.py", "score_split", {"score"}),
        ("report/html.py", None, {"report"}),
        ("decorrelate/export/onnx.py", None, {"export"}),
        ("decorrelate/methods/ddt.py", None, {"fit_decorrelator/ddt"}),
        ("decorrelate/transforms/coupling_flow.py", None, {"fit_decorrelator/cflow"}),
        ("figures/decorrelation/auc_against_mass.py", None, {"figure/auc_against_mass"}),
    ],
)
def test_package_edit_affects_only_its_jobs(find_affected_jobs, file_name, function_name, expected_jobs):
    assert find_affected_jobs(file_name, function_name) == expected_jobs


def test_loader_edit_does_not_affect_the_simulation_or_the_tagger(find_affected_jobs):
    jobs = find_affected_jobs("datasets/loader.py")
    assert {"import_tables", "fit_decorrelator/cnots", "apply_decorrelator", "measure"} <= jobs
    assert jobs.isdisjoint({"simulate", "train_tagger", "score"})


def test_shared_module_edit_does_not_affect_the_tagger(find_affected_jobs):
    jobs = find_affected_jobs("core/weighted_stats.py", "compute_weighted_quantile")
    assert "measure" in jobs
    assert "train_tagger" not in jobs


def test_module_lists_name_existing_modules():
    modules = {*source_hash.REGISTRY_MODULES, *source_hash.SELECTIVE_MODULES, *source_hash.DYNAMIC_IMPORTS}
    modules.update(*source_hash.DYNAMIC_IMPORTS.values())
    for module in modules:
        assert list(PACKAGE_DIRECTORY.parent.glob(module.replace(".", "/") + ".py")), module


def test_every_data_file_of_the_package_is_hashed():
    for path in PACKAGE_DIRECTORY.rglob("[!.]*.*"):
        if path.suffix not in (".py", ".pyi", ".typed") and "__pycache__" not in path.parts:
            assert path.suffix in DATA_READERS, path
            assert path.with_suffix(".py").is_file(), path


def test_every_rule_hashes_its_script():
    used_names = set()
    for path in WORKFLOW_DIRECTORY.glob("rules/*.smk"):
        pattern = r'(?s)_rerun_params\("(\w+)"(?:(?!_rerun_params).)*?"\.\./scripts/(\w+)\.py"'
        source = path.read_text("utf-8")
        pairs = re.findall(pattern, source)
        assert len(pairs) == source.count("script:"), path
        assert all(hashed_name == name for hashed_name, name in pairs), path
        used_names.update(name for _, name in pairs)
    script_names = {path.stem for path in WORKFLOW_DIRECTORY.glob("scripts/*.py")}
    assert used_names == script_names - {"unsculpt_bootstrap"}
