"""Fit a mass spectrum and write each row's sWeights."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from unsculpt.cli.arguments import (
    add_option,
    add_output,
    add_selection,
    add_tables,
    get_specified_arguments,
    resolve_tables,
)
from unsculpt.errors import InputError
from unsculpt.splot.mass_fit.options import ParameterOptions
from unsculpt.splot.options import WeightingOptions
from unsculpt.splot.table_options import SWeightsOptions
from unsculpt.utils.options import OptionError

if TYPE_CHECKING:
    from unsculpt.splot.feature_summary import FeatureSummary

SHAPE_HELP = (
    "gaussian, double_gaussian, crystal_ball, double_crystal_ball, johnson_su or voigtian, each with an "
    "optional :POSITION; exponential; polynomial[:DEGREE]; argus[:ENDPOINT]; threshold[:THRESHOLD]; "
    "template:FILE; or morphed_template:FILE, which has a free shift and scale"
)
NO_COMPONENT = "none"
# By key: the flag, the syntax of its value, and its description.
ASSIGNMENT_FLAGS = {
    "fixed": ("--fix", "NAME=VALUE", "fix a parameter, such as signal.mean or signal.yield"),
    "limits": ("--limit", "NAME=LO,HI", "replace a parameter's default limits"),
    "constraints": ("--constrain", "NAME=VALUE,ERROR", "add a Gaussian constraint on a parameter"),
    "ties": ("--tie", "NAME=EXPR", "compute a parameter from others"),
    "shape_paths": (
        "--shape-from",
        "COMPONENT=FIT.json",
        "take a component's shape from a stored fit; only a peak's mean and sigma stay free",
    ),
}
DEFAULT_SIGNAL = "gaussian"
DEFAULT_BACKGROUND = "exponential"
OPTION_KEYS = (
    "mass",
    "mass_range",
    "fit_path",
    "where",
    "weight",
    "tree",
    "template_where",
    "template_weight",
    "excluded_ranges",
    "features",
    "keep",
)


def add_arguments(parser: ArgumentParser) -> None:
    add_tables(parser, "the candidates")
    parser.add_argument("--mass", required=True, metavar="M", help="the column or expression to fit")
    parser.add_argument(
        "--range",
        dest="mass_range",
        type=float,
        nargs=2,
        metavar=("LO", "HI"),
        help="the fit range, in the unit of the mass",
    )
    parser.add_argument(
        "--signal", metavar="SHAPE", help=f"the signal's shape: {SHAPE_HELP} (default: {DEFAULT_SIGNAL})"
    )
    parser.add_argument(
        "--background",
        metavar="SHAPE",
        help=f"the background's shape, as for --signal, or {NO_COMPONENT} (default: {DEFAULT_BACKGROUND})",
    )
    parser.add_argument(
        "--component", action="append", default=[], metavar="NAME=SHAPE", help="add a component; repeatable"
    )
    for key, (flag, syntax, description) in ASSIGNMENT_FLAGS.items():
        parser.add_argument(
            flag, dest=key, action="append", default=[], metavar=syntax, help=f"{description}; repeatable"
        )
    parser.add_argument(
        "--exclude",
        dest="excluded_ranges",
        action="append",
        type=float,
        nargs=2,
        metavar=("LO", "HI"),
        help="omit a mass range from the fit and the weights; repeatable",
    )
    add_selection(parser)
    parser.add_argument(
        "--template-where", metavar="EXPR", help="the selection in template files (default: --where)"
    )
    parser.add_argument("--template-weight", metavar="W", help="the event weight in template files")
    parser.add_argument(
        "--features",
        nargs="+",
        default=[],
        metavar="EXPR",
        help="test each feature for independence of the mass, print its signal mean, and draw its "
        "sWeighted distributions beside FIGURE or else OUT",
    )
    parser.add_argument(
        "--keep", nargs="+", metavar="COLUMN", help="copy these input columns, or NAME=EXPR, to the output"
    )
    add_option(parser, WeightingOptions, "method", "classic sWeights, or custom orthogonal weight functions")
    add_option(
        parser,
        WeightingOptions,
        "degree",
        "for cows: the degree by which the background's shape may vary",
        type=int,
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FIGURE", help="draw the fit and its pulls, as .pdf or .png"
    )
    parser.add_argument("--save-fit", type=Path, metavar="FIT.json", help="store the fit in this file")
    parser.add_argument(
        "--fit", dest="fit_path", type=Path, metavar="FIT.json", help="apply a stored fit instead of fitting"
    )
    add_output(
        parser,
        "OUT",
        "a .root, .h5, .parquet or .csv file with a row per input row, or a directory for a file per input",
    )


def _parse_assignments(arguments: Namespace, key: str) -> dict[str, str]:
    """Return the values of one of `ASSIGNMENT_FLAGS` by name."""
    flag, syntax, _ = ASSIGNMENT_FLAGS[key]
    assignments = {}
    for entry in getattr(arguments, key):
        name, _, value = map(str.strip, entry.partition("="))
        if not (name and value) or ("," in syntax and value.count(",") != 1):
            raise InputError(f"{flag} takes {syntax}, got {entry!r}")
        if name in assignments:
            raise InputError(f"{flag} names {name} twice")
        assignments[name] = value
    return assignments


def _parse_parameters(arguments: Namespace) -> ParameterOptions:
    values: dict[str, object] = {key: _parse_assignments(arguments, key) for key in ("fixed", "ties")}
    for key in ("limits", "constraints"):
        values[key] = {name: pair.split(",") for name, pair in _parse_assignments(arguments, key).items()}
    try:
        return ParameterOptions.from_mapping(values)
    except OptionError as error:
        # The name of a component in the key, as in fixed.signal.mean, would be taken for a flag.
        key, _, name = error.key.partition(".")
        raise OptionError(key, f"{re.sub(r'[.][01]$', '', name)}: {error.reason}") from None


def _parse_components(arguments: Namespace, stored_names: list[str]) -> dict[str, str | None]:
    """Return the shape of each component; None for one of `stored_names` without an explicit shape."""
    if arguments.fit_path:
        for key in ("mass_range", "signal", "background", "component", "excluded_ranges", *ASSIGNMENT_FLAGS):
            if getattr(arguments, key):
                raise InputError(f"--fit defines the range and shapes; omit {arguments.flag_by_key[key]}")
        if arguments.features:
            raise InputError("--features needs a fit of the same rows, so it cannot be combined with --fit")
        return {}
    if not arguments.mass_range:
        raise InputError("either --range LO HI or a stored --fit is required")

    def select_shape(name: str, default: str) -> str | None:
        return getattr(arguments, name) or (None if name in stored_names else default)

    components = {"signal": select_shape("signal", DEFAULT_SIGNAL)}
    for entry in arguments.component:
        name, _, shape = entry.partition("=")
        if not (shape and re.fullmatch(r"\w+", name)) or name in (*components, "background"):
            raise InputError(
                f"--component takes NAME=SHAPE with a new name of letters and digits, got {entry!r}"
            )
        components[name] = shape
    for name in stored_names:
        if not re.fullmatch(r"\w+", name):
            raise InputError(f"--shape-from takes a component's name of letters and digits, got {name!r}")
        if name != "background":
            components.setdefault(name, None)
    components["background"] = select_shape("background", DEFAULT_BACKGROUND)
    return {
        name: shape for name, shape in components.items() if shape != NO_COMPONENT or name in stored_names
    }


def run_command(arguments: Namespace) -> str:
    from unsculpt.stages.sweights import weight_tables

    shape_paths = _parse_assignments(arguments, "shape_paths")
    options = SWeightsOptions.from_mapping(
        get_specified_arguments(arguments, *OPTION_KEYS)
        | {
            "components": _parse_components(arguments, list(shape_paths)),
            "shape_paths": shape_paths,
            "parameters": _parse_parameters(arguments),
            "weighting": get_specified_arguments(arguments, "method", "degree"),
        }
    )
    summary = weight_tables(
        resolve_tables(arguments),
        arguments.output,
        options,
        arguments.save_fit,
        arguments.plot,
        arguments.force,
    )
    lines = [f"the stored fit, {options.fit_path}: {summary.fit}" if options.fit_path else str(summary.fit)]
    lines += [_format_feature(feature, summary.fit.names[0]) for feature in summary.features]
    if summary.feature_plot_paths:
        lines.append(f"wrote {', '.join(map(str, summary.feature_plot_paths))}")
    files = "" if summary.file_count is None else f"{summary.file_count} files in "
    lines.append(
        f"wrote {', '.join(summary.column_names)} to {files}{arguments.output}: "
        f"{summary.row_count} rows, {summary.weighted_count} with weights"
    )
    return "\n".join(lines)


def _format_feature(feature: "FeatureSummary", component: str) -> str:
    line = f"feature {feature.name}: {feature.dependence}"
    if degree := feature.dependence.cow_degree:
        line += f" (--method cows --degree {degree})"
    if feature.mean is not None:
        line += f"; {component} mean {feature.mean}"
    if feature.excluded_count:
        line += f"; {feature.excluded_count} candidates excluded for a sentinel or non-finite value"
    return line
