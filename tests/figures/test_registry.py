import subprocess
import sys


def list_imported_modules(code):
    return set(
        subprocess.check_output(
            [sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)"], text=True
        ).split()
    )


def test_figure_titles_and_captions_do_not_import_matplotlib():
    code = """
from unsculpt.planning.figures import FIGURES, PlannedFigure
assert all(PlannedFigure(name, name, ()).title and PlannedFigure(name, name, ()).caption for name in FIGURES)
"""
    assert not {"matplotlib", "scipy", "torch"} & list_imported_modules(code)


def test_figure_modules_define_their_function_and_do_not_import_torch_or_scipy():
    code = """
from importlib import import_module
from unsculpt.stages.reporting import FIGURES
for name, spec in FIGURES.items():
    assert hasattr(import_module(spec.module), f"plot_{name}")
"""
    assert not {"scipy", "torch"} & list_imported_modules(code)
