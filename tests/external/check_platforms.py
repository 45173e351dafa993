"""The requirements resolve to wheels on other platforms. Run with `make test-install`."""

import os
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from requirements_helpers import (
    LINUX_ARM,
    LINUX_X86,
    describe_macos,
    read_declared_requirements,
    read_pins,
    select_requirements,
)

# Pure Python, but published only as source.
SOURCE_PACKAGES = ["connection-pool", "nflows"]


@pytest.fixture(scope="module")
def uv_path(tmp_path_factory):
    """uv, which unlike pip evaluates the markers of dependencies for the target platform."""
    directory = tmp_path_factory.mktemp("uv")
    subprocess.run([sys.executable, "-m", "pip", "install", "--target", directory, "uv"], check=True)
    return directory / "bin/uv"


def resolve_package_names(uv_path, requirements, platform, python_version, macos_version, source_packages):
    command = [uv_path, "pip", "compile", "-", "--no-header", "--no-annotate"]
    command += ["--python-platform", platform, "--python-version", python_version, "--only-binary", ":all:"]
    command += [f"--no-binary={name}" for name in source_packages]
    process = subprocess.run(
        command,
        input="\n".join(f"{item.name}{item.specifier}" for item in requirements),
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{macos_version}.0"},
        text=True,
        capture_output=True,
    )
    assert process.returncode == 0, process.stderr
    return {canonicalize_name(Requirement(line).name) for line in process.stdout.splitlines()}


@pytest.mark.parametrize(
    ("platform", "markers", "python_version", "macos_version", "has_pythia"),
    [
        ("x86_64-manylinux_2_28", LINUX_X86, "3.11", 15, True),
        ("x86_64-manylinux_2_28", LINUX_X86, "3.14", 15, True),
        ("aarch64-manylinux_2_28", LINUX_ARM, "3.11", 15, False),
        ("aarch64-apple-darwin", describe_macos(15), "3.13", 15, True),
        ("aarch64-apple-darwin", describe_macos(14), "3.12", 14, False),
        ("aarch64-apple-darwin", describe_macos(13), "3.12", 13, False),
    ],
)
def test_installation_resolves(uv_path, platform, markers, python_version, macos_version, has_pythia):
    # The Makefile uses the pins from macOS 14 on.
    requirements = read_pins("requirements.txt") if macos_version >= 14 else read_declared_requirements()
    requirements = select_requirements(requirements, markers | {"python_version": python_version})
    # This dependency of Snakemake has no wheel for Python 3.14.
    source_packages = SOURCE_PACKAGES + ["immutables"] * (python_version == "3.14")
    names = resolve_package_names(
        uv_path, requirements, platform, python_version, macos_version, source_packages
    )
    assert ("pythia8mc" in names) == has_pythia
    if python_version == "3.11":
        pins = read_pins("requirements.txt") + read_pins("cuda-constraints.txt")
        assert names <= {canonicalize_name(pin.name) for pin in pins}
