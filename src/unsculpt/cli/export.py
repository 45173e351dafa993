"""Export a model to ONNX or correctionlib, and verify it in that runtime."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from unsculpt.cli.arguments import add_output
from unsculpt.cli.learned_models import export_model


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model from fit, train or reweight")
    parser.add_argument(
        "--working-points",
        nargs="+",
        type=float,
        metavar="R",
        help="instead of the map, write the raw score's cuts at these rejections, such as 0.99",
    )
    add_output(parser, "OUT", "a .onnx file, or a .json or .json.gz file for correctionlib")


def run_command(arguments: Namespace) -> str:
    from unsculpt.splot.classifiers.storage import is_fold_model

    if is_fold_model(arguments.model):
        return export_model(arguments)

    from unsculpt.stages import export

    summary = export.export_model(
        arguments.model, arguments.output, working_points=arguments.working_points, force=arguments.force
    )
    return f"{summary}\nwrote {arguments.output}"
