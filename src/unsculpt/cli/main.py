"""Parse the command line, run one command, and print an expected failure as one message."""

import argparse
import logging
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import unsculpt
from unsculpt.cli import (
    apply,
    evaluate,
    export,
    fit,
    init,
    inspect,
    reweight,
    run,
    sweights,
    templates,
    train,
)
from unsculpt.errors import UnsculptError
from unsculpt.utils.options import OptionError
from unsculpt.utils.process import skip_final_garbage_collection

# Each has `add_arguments(parser)` and `run_command(arguments)`, and imports its stage only when it runs.
COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (inspect, fit, apply, evaluate, export, templates, sweights, train, reweight, init, run)
}
INTERRUPTED_EXIT_STATUS = 130


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see {self.prog} --help\n")

    def _parse_optional(self, arg_string: str) -> Any:
        """Take an expression such as -6<rho<-2 as a value; argparse does so only for plain numbers."""
        is_value = (
            re.match(r"-[^-]", arg_string) and arg_string.partition("=")[0] not in self._option_string_actions
        )
        # The unknown flags of `run` are Snakemake's.
        if is_value and self.prog not in ("unsculpt", "unsculpt run"):
            return None
        return super()._parse_optional(arg_string)


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of all commands."""
    parser = _ArgumentParser(prog="unsculpt", description=unsculpt.__doc__)
    parser.add_argument("--version", action="version", version=f"unsculpt {unsculpt.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(subparser)
        flags = {
            action.dest: action.option_strings[-1] for action in subparser._actions if action.option_strings
        }
        subparser.set_defaults(flag_by_key=flags)
    return parser


def _format_error(error: Exception, flag_by_key: dict[str, str]) -> str:
    """Name an invalid option by its flag rather than by its key in the library."""
    if isinstance(error, OptionError):
        for key in reversed(error.key.split(".")):
            if key in flag_by_key:
                return f"{flag_by_key[key]}: {error.reason}"
    return str(error)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, and return the exit status."""
    skip_final_garbage_collection()
    parser = build_parser()
    arguments, unknown_arguments = parser.parse_known_args(argv)
    if unknown_arguments and "snakemake_arguments" not in arguments:
        parser.error(f"unrecognized arguments: {' '.join(unknown_arguments)}")
    arguments.snakemake_arguments = unknown_arguments
    # The summaries already hold what the library would log.
    logging.getLogger("unsculpt").addHandler(logging.NullHandler())
    try:
        print(COMMANDS[arguments.command].run_command(arguments))
    except (UnsculptError, OSError) as error:
        print(f"error: {_format_error(error, arguments.flag_by_key)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED_EXIT_STATUS
    return 0
