"""The imports of the registry and of each method, which determine start-up times and workflow reruns."""

import subprocess
import sys

import pytest

from unsculpt.decorrelate.registry import METHODS


def list_imported_modules(module):
    code = f"import sys, {module}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_registry_does_not_import_torch():
    modules = list_imported_modules("unsculpt.decorrelate.registry")
    assert "unsculpt.decorrelate.options" in modules
    assert "torch" not in modules


@pytest.fixture(scope="module")
def modules_by_method():
    """The modules after each method's import, in forks of one process that has imported PyTorch."""
    code = f"""
import os, sys, torch, scipy.stats
for module in {[spec.module for spec in METHODS.values()]}:
    if os.fork() == 0:
        __import__(module)
        print(*sys.modules, flush=True)
        os._exit(0)
    os.wait()
"""
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    return {method: set(line.split()) for method, line in zip(METHODS, lines, strict=True)}


@pytest.mark.parametrize("method", METHODS)
def test_method_imports_no_other_method_registry_or_sklearn(method, modules_by_method):
    other_modules = {spec.module for name, spec in METHODS.items() if name != method}
    forbidden_modules = {*other_modules, "unsculpt.decorrelate.registry", "sklearn"}
    assert METHODS[method].module in modules_by_method[method]
    assert not modules_by_method[method] & forbidden_modules
