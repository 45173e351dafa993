"""The check that Pythia is installed; its package has wheels for some platforms only."""

from importlib.util import find_spec

from unsculpt.errors import UnsculptError


def check_pythia_installed() -> None:
    """Raise an `UnsculptError` that names the alternatives if the simulation cannot run."""
    if find_spec("pythia8mc") is None:
        raise UnsculptError(
            'the simulation requires pythia8mc, which the extra "unsculpt[workflow]" installs only on '
            "x86-64 Linux, and on macOS 15 or later on Apple silicon. Name your jets under `samples` or "
            "your scores under `tables` in the config; or simulate on such a machine, and name its "
            "results/samples files under `samples`; or build it with a C++ compiler: pip install pythia8mc"
        )
