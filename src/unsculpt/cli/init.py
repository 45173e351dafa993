"""Write a commented config for the workflow, as config/config.yaml."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from unsculpt.errors import InputError
from unsculpt.planning.workflow_paths import get_workflow_directory
from unsculpt.utils.atomic_write import remove_temporary_files, write_atomically

CONFIG_PATH = Path("config", "config.yaml")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        type=Path,
        nargs="?",
        default=Path(),
        metavar="DIR",
        help="the directory that the workflow will run in (default: the current directory)",
    )


def run_command(arguments: Namespace) -> str:
    """Copy the default config, and return the message for the terminal."""
    output_path = arguments.directory / CONFIG_PATH
    if output_path.exists() or output_path.is_symlink():
        raise InputError(f"{output_path} already exists, and is never overwritten")
    remove_temporary_files(output_path)
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes((get_workflow_directory() / CONFIG_PATH).read_bytes())
    return f"wrote {output_path}; edit it as needed, then start the workflow with: unsculpt run"
