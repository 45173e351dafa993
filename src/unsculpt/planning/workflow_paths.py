"""The location of the Snakefile and its files: inside a wheel's package, or at the root of a checkout."""

from pathlib import Path


def get_workflow_directory() -> Path:
    """Return the directory that contains `Snakefile`, `workflow/`, `config/` and `envs/`."""
    package_directory = Path(__file__).resolve().parents[1]
    shipped_directory = package_directory / "shipped"
    return shipped_directory if shipped_directory.is_dir() else package_directory.parents[1]


def snakefile() -> str:
    """Return the path of the workflow's Snakefile, for Snakemake's `module` directive.

    Returns
    -------
    str
        Absolute path of the Snakefile of the installed package.
    """
    return str(get_workflow_directory() / "Snakefile")
