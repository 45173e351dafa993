"""Run the workflow in the current directory. All other flags and targets are passed to Snakemake."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from unsculpt.cli.init import CONFIG_PATH
from unsculpt.errors import InputError
from unsculpt.planning.workflow_paths import get_workflow_directory, snakefile
from unsculpt.utils.optional_imports import import_optional

LOCK_PATH = Path(".snakemake", "unsculpt.lock")
# The rules that read only the stored metrics.
REDRAW_RULES = ("figures", "figure", "report")
# Snakemake's flags.
CONFIG_FLAGS = frozenset({"--configfile", "--configfiles"})
DIRECTORY_FLAGS = frozenset({"--directory", "-d"})
DRY_RUN_FLAGS = frozenset({"--dry-run", "--dryrun", "-n"})


def add_arguments(parser: ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.set_defaults(snakemake_arguments=[])
    parser.add_argument(
        "--slurm", action="store_true", help="submit the jobs to SLURM, with the package's Snakemake profile"
    )
    parser.add_argument(
        "--redraw", action="store_true", help="redraw all figures from the stored metrics; run nothing else"
    )


def run_command(arguments: Namespace) -> None:
    """Run Snakemake in this process, and exit with its status."""
    user_flags = {argument.partition("=")[0] for argument in arguments.snakemake_arguments}
    if not CONFIG_PATH.is_file() and user_flags.isdisjoint(CONFIG_FLAGS | DIRECTORY_FLAGS):
        raise InputError(
            f"{CONFIG_PATH} does not exist in the current directory; create it with: unsculpt init"
        )

    profile_name = "slurm" if arguments.slurm else "default"
    profile_directory = get_workflow_directory() / "workflow" / "profiles" / profile_name
    snakemake_cli = import_optional("snakemake.cli", "workflow")
    flags = ["--snakefile", snakefile(), "--workflow-profile", str(profile_directory)]
    if user_flags.isdisjoint(DRY_RUN_FLAGS | DIRECTORY_FLAGS) and _try_lock_directory():
        flags.append("--nolock")
    if arguments.redraw:
        flags += ["figures", "--forcerun", "figure", "--allowed-rules", *REDRAW_RULES, "--keep-going"]
    snakemake_cli.main([*flags, *arguments.snakemake_arguments])


def _try_lock_directory() -> bool:
    """Lock the current directory; return False if its file system does not support `flock`.

    Unlike Snakemake's lock, this one is released when the process exits, so a killed run needs no --unlock.
    """
    import fcntl

    LOCK_PATH.parent.mkdir(exist_ok=True)
    file_descriptor = os.open(LOCK_PATH, os.O_CREAT | os.O_RDWR)
    try:
        fcntl.flock(file_descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"another run is active in this directory: {LOCK_PATH} is locked") from None
    except OSError:  # Some cluster file systems do not support flock.
        return False
    return True
