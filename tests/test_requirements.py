"""The pins cover the declared dependencies, and Pythia is required only where it has wheels."""

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from requirements_helpers import (
    LINUX_ARM,
    LINUX_X86,
    REPOSITORY,
    describe_macos,
    read_declared_requirements,
    read_pins,
    select_requirements,
)


def test_pins_satisfy_the_declared_dependencies():
    versions = {
        canonicalize_name(pin.name): next(iter(pin.specifier)).version
        for pin in read_pins("requirements.txt")
    }
    for requirement in read_declared_requirements():
        assert versions[canonicalize_name(requirement.name)] in requirement.specifier, requirement


@pytest.mark.parametrize(
    ("markers", "expected"),
    [
        (LINUX_X86, True),
        (LINUX_X86 | {"python_version": "3.16"}, False),
        (LINUX_ARM, False),
        (describe_macos(15), True),
        (describe_macos(15) | {"platform_machine": "x86_64"}, False),
        *((describe_macos(version), False) for version in range(11, 15)),
    ],
)
def test_pythia_is_required_only_where_it_has_wheels(markers, expected):
    conda_environment = yaml.safe_load((REPOSITORY / "envs/conda.yaml").read_text())
    conda_pins = list(map(Requirement, conda_environment["dependencies"][-1]["pip"]))
    for requirements in (read_declared_requirements(), read_pins("requirements.txt"), conda_pins):
        selected = select_requirements(requirements, {"python_version": "3.11"} | markers)
        assert ("pythia8mc" in [requirement.name for requirement in selected]) == expected
