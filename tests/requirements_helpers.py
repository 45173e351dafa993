"""The project's requirements, and the values of the environment markers on some platforms."""

import tomllib
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement

REPOSITORY = Path(__file__).parents[1]
LINUX_X86 = {"sys_platform": "linux", "platform_machine": "x86_64", "platform_version": "#1 SMP"}
LINUX_ARM = LINUX_X86 | {"platform_machine": "aarch64"}


def describe_macos(version):
    """Return the markers of macOS 11 to 15 on Apple silicon."""
    kernel = f"Darwin Kernel Version {version + 9}.1.0: Mon Oct  9 21:27:24 PDT 2023"
    return {"sys_platform": "darwin", "platform_machine": "arm64", "platform_version": kernel}


def read_pins(file_name):
    lines = (REPOSITORY / "envs" / file_name).read_text().splitlines()
    return [Requirement(line) for line in lines if line[:1].isalpha()]


def read_declared_requirements():
    """Return the dependencies in pyproject.toml, with those of all extras."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    return list(map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values())))


def select_requirements(requirements, markers):
    return [item for item in requirements if item.marker is None or item.marker.evaluate(markers)]
