"""Record the inputs, settings and versions of a run."""

import platform
from hashlib import file_digest
from importlib import metadata
from pathlib import Path
from typing import Any

from unsculpt.io.json_files import read_json, write_json


def write_checksums(input_paths: list[Path], output_path: Path) -> None:
    """Write the size in bytes and the SHA-256 digest of each input file as JSON."""
    checksums = {}
    for path in input_paths:
        with path.open("rb") as stream:
            digest = file_digest(stream, "sha256").hexdigest()
        checksums[str(path)] = {"bytes": path.stat().st_size, "sha256": digest}
    write_json(output_path, checksums)


def write_provenance(
    checksum_paths: list[Path], output_path: Path, resolved_config: dict[str, Any], source_hash: str
) -> None:
    """Write the seeds, the config with its defaults, the input checksums and the versions as JSON."""
    decorrelator_seeds = {
        name: decorrelator["options"]["seed"]
        for name, decorrelator in resolved_config["decorrelators"].items()
    }
    provenance = {
        "seeds": {"run": resolved_config["seed"], "decorrelators": decorrelator_seeds},
        "config": resolved_config,
        "inputs": dict(sorted(item for path in checksum_paths for item in read_json(path).items())),
        "versions": {"unsculpt source": source_hash} | collect_versions(),
    }
    write_json(output_path, provenance)


def collect_versions() -> dict[str, str]:
    """Return the versions of Python, the platform and every installed distribution, by name."""
    package_versions: dict[str, str] = {}
    for distribution in metadata.distributions():
        if name := distribution.name:
            # If a package is installed twice, the first on sys.path is the one in use.
            package_versions.setdefault(name, distribution.version)
    system = {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    return system | dict(sorted(package_versions.items()))
