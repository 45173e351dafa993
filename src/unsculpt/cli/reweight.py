"""Learn the weights that make simulation match sWeighted data."""

from argparse import ArgumentParser, Namespace

from unsculpt.cli.arguments import add_selection, add_tables, get_specified_arguments, resolve_tables
from unsculpt.cli.learning_arguments import add_features, add_folds_and_outputs, format_row_counts
from unsculpt.splot.classifiers.options import ReweightOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_tables(parser, "the simulated signal")
    add_selection(parser)
    parser.add_argument(
        "--target", nargs="+", required=True, metavar="FILE", help="the data, in any form of FILE"
    )
    parser.add_argument(
        "--target-friend",
        action="append",
        nargs="+",
        default=[],
        metavar="FILE",
        help="like --friend for the data, such as the output of unsculpt sweights",
    )
    parser.add_argument("--target-where", metavar="EXPR", help="the selection of the data (default: --where)")
    parser.add_argument("--target-tree", metavar="T", help="the tree of the data (default: --tree)")
    parser.add_argument(
        "--sweights", required=True, metavar="COLUMN", help="the signal's sWeight in the data"
    )
    add_features(parser)
    add_folds_and_outputs(parser)


def run_command(arguments: Namespace) -> str:
    options = ReweightOptions.from_mapping(get_specified_arguments(arguments, *ReweightOptions.model_fields))

    from unsculpt.datasets.inputs import resolve_inputs
    from unsculpt.stages.learning import train_reweighter

    targets = resolve_inputs(arguments.target, arguments.target_friend)
    summary = train_reweighter(resolve_tables(arguments), targets, arguments.output, options, arguments.force)
    result = summary.result
    lines = format_row_counts(summary.simulation_counts, "rows of the simulation")
    lines += format_row_counts(summary.target_counts, "rows of the target")
    lines += [
        f"feature {feature.name}: chi2/ndf {feature.chi2_per_ndf_before:.2f} before, "
        f"{feature.chi2_per_ndf_after:.2f} after"
        for feature in result.features
    ]
    lines.append(
        f"effective rows of the simulation: {result.effective_count_before:.0f} before, "
        f"{result.effective_count_after:.0f} after; largest weight_ratio: {result.max_ratio:.3g}"
    )
    return "\n".join([*lines, f"wrote {', '.join(map(str, summary.output_paths))}"])
