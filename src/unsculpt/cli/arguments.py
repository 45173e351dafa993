"""Arguments that several commands share. Their choices and defaults come from the options classes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from unsculpt.decorrelate.options import DDTOptions, DecorrelatorOptions
from unsculpt.utils.options import Options

if TYPE_CHECKING:
    from unsculpt.io.sources import Source


def add_option(
    parser: ArgumentParser, options_class: type[Options], key: str, description: str, **keywords: Any
) -> None:
    """Add the flag of the field `key` of `options_class`; it parses to None unless the user passes it."""
    field = options_class.model_fields[key]
    choices = get_args(field.annotation)
    if choices and all(isinstance(choice, str) for choice in choices):
        keywords.setdefault("choices", choices)
    if field.default is not None:
        default = " ".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
        description += f" (default: {default})"
    parser.add_argument(f"--{key.replace('_', '-')}", help=description, **keywords)


def add_tables(parser: ArgumentParser, description: str) -> None:
    """Add the arguments that `resolve_tables` reads."""
    parser.add_argument(
        "tables",
        nargs="+",
        metavar="FILE",
        help=f"{description}: files, FILE:TREE, globs, directories or URLs, or one dataset .yaml file",
    )
    add_friends(parser)


def add_friends(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--friend",
        action="append",
        nargs="+",
        default=[],
        metavar="FILE",
        help="further columns, entry for entry: one file per input, or a directory like theirs; repeatable",
    )


def resolve_tables(arguments: Namespace) -> "list[Source]":
    """Return the input tables with their friends and samples, as the loader and `check_output` take them."""
    from unsculpt.datasets.inputs import resolve_inputs

    return list(resolve_inputs(arguments.tables, arguments.friend))


def add_tree(parser: ArgumentParser) -> None:
    parser.add_argument("--tree", metavar="T", help="the ROOT tree or HDF5 table, if the file has several")


def add_selection(parser: ArgumentParser) -> None:
    parser.add_argument("--where", metavar="EXPR", help="use only the rows for which this expression is true")
    parser.add_argument("--weight", metavar="W", help="the event weight, which may be negative")
    add_tree(parser)


def add_output(parser: ArgumentParser, metavar: str, description: str) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar=metavar, help=description)
    parser.add_argument(
        "--force",
        action="store_true",
        help="replace an existing file even if it is not of the kind that this command writes",
    )


def add_inputs(parser: ArgumentParser, *, is_fit: bool = False) -> None:
    default = " (required, unless a base model has them)" if is_fit else " (default: the model's)"
    parser.add_argument(
        "--scores",
        nargs="+",
        metavar="EXPR",
        help=f"one score, or one per class with the background first; NAME=EXPR gives NAME_flat{default}",
    )
    parser.add_argument(
        "--conditions",
        nargs="+",
        metavar="EXPR",
        help=f"the mass, and optionally the pT{default}",
    )
    tie_key_default = " (default: the layout's phi, if ties limit a working point)" if is_fit else default
    parser.add_argument(
        "--tie-key",
        metavar="EXPR",
        help=f"a value that separates rows with equal rounded scores and conditions{tie_key_default}",
    )


def add_separate(parser: ArgumentParser, description: str) -> None:
    parser.add_argument("--separate", dest="joint", action="store_false", default=None, help=description)


def add_score_kind(parser: ArgumentParser) -> None:
    description = "whether the scores are probabilities, logits or real-valued features"
    add_option(parser, DecorrelatorOptions, "score_kind", description)


def add_signal_side(parser: ArgumentParser, detail: str) -> None:
    choices = get_args(DDTOptions.model_fields["signal_side"].annotation)
    parser.add_argument("--signal-side", choices=choices, help=f"the side of a cut that passes; {detail}")


def add_device(parser: ArgumentParser) -> None:
    default = DecorrelatorOptions.model_fields["device"].default
    description = "where to compute; auto uses a GPU if there is one"
    add_option(parser, DecorrelatorOptions, "device", description, default=default)


def get_specified_arguments(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Return those of `names` that the user passed, so that the library defines every default."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
