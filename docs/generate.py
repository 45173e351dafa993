"""Write the reference pages and the rule graph from the code. Run with `make docs`."""

import inspect
import json
import re
import subprocess
import sys
from argparse import Action, ArgumentParser
from collections.abc import Iterator
from copy import copy
from dataclasses import is_dataclass
from html import escape
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, get_args, get_origin

import griffe
import griffe2md
from metrics_schema import format_metrics_page
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from tabulate import tabulate

import unsculpt
from unsculpt.cli.main import COMMANDS
from unsculpt.config.schema import Config

DOCS_DIRECTORY = Path(__file__).parent
NOTICE = "<!-- Written by docs/generate.py; edit the code, then run `make docs`. -->"
# Paths are relative to `unsculpt`. Every name in `unsculpt.__all__` must be here.
API_SECTIONS = {
    "Decorrelation": [
        "Decorrelator",
        "Cnots",
        "CFlow",
        "QuantileMap",
        "DDT",
        "load",
        "export_model",
        "FitReport",
    ],
    "Mass fits and sWeights": [
        "fit_mass",
        "MassFit",
        "Quality",
        "Template",
        "CustomShape",
        "SPlot",
        "Histogram",
        "DensityFit",
        "save_fit",
        "load_fit",
        "plot_fit",
        "mass_dependence",
        "Dependence",
        "efficiency_from_fits",
        "probabilities_from_sweights",
    ],
    "Classifiers and losses": [
        "SWeightClassifier",
        "TwoSampleClassifier",
        "splot.losses.constrained_mse",
        "splot.losses.likelihood",
    ],
    "Metrics": ["weighted_auc", "sweighted_auc", "Estimate"],
    "Example data and the workflow": [
        "simulate.toy.toy_jets",
        "splot.toy.toy_candidates",
        "splot.toy.Candidates",
        "stages.example.write_nanoaod",
        "snakefile",
    ],
    "Exceptions": ["UnsculptError", "InputError", "FitError"],
}
GRIFFE2MD_CONFIG = {
    "heading_level": 3,
    "show_root_full_path": False,
    "show_root_members_full_path": False,
    "show_object_full_path": False,
    "show_if_no_docstring": False,
    "show_bases": False,
    "inherited_members": False,
    "members_order": "source",
    "summary": False,
    "filters": ["!^_", "!^(bind_to_range|flatness|format_with_error|total_weight)$"],
}


def format_table(header: list[str], rows: list[list[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    table = tabulate(cells, header, tablefmt="github", disable_numparse=True)
    # Without the padding, one longer cell does not change every line of the page.
    return re.sub(r"-{4,}", "---", re.sub(r" {2,}", " ", table))


def iterate_annotation(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from iterate_annotation(argument)


def find_sections(field: FieldInfo) -> list[type[BaseModel]]:
    return [
        member
        for member in iterate_annotation(field.annotation)
        if get_origin(member) is None and isinstance(member, type) and issubclass(member, BaseModel)
    ]


def format_config_row(key: str, field: FieldInfo) -> list[str]:
    literals = [member for member in iterate_annotation(field.annotation) if get_origin(member) is Literal]
    choices = [f"`{choice}`" for literal in literals for choice in get_args(literal)]
    description = field.description or ""
    if len(choices) > 1:
        description += f" One of {', '.join(choices)}."
    if find_sections(field):
        default = "see its section"
    elif field.is_required():
        default = "required"
    else:
        default = f"`{json.dumps(to_jsonable_python(field.get_default(call_default_factory=True)))}`"
    return [f"`{key}`", default, description]


def format_config_section(model: type[BaseModel], prefix: str) -> Iterator[str]:
    rows = [format_config_row(key, field) for key, field in model.model_fields.items() if field.description]
    yield format_table(["Key", "Default", "Meaning"], rows)
    for key, field in model.model_fields.items():
        for section in find_sections(field):
            path = f"{prefix}{key}.NAME" if key in ("decorrelators", "samples") else prefix + key
            yield f"## `{path}`"
            yield section.__doc__ or ""
            yield from format_config_section(section, f"{path}.")


def format_config_page() -> Iterator[str]:
    yield "# Config reference"
    yield "The keys of `config/config.yaml`. A method's `options` are [its parameters](api.md)."
    yield from format_config_section(Config, "")


def format_usage(action: Action) -> str:
    metavar = action.metavar or ("|".join(action.choices) if action.choices else action.dest.upper())
    value = " ".join(metavar) if isinstance(metavar, tuple) else metavar
    value = {0: "", "+": f"{value}..."}.get(action.nargs, value)
    return f"{', '.join(action.option_strings)} {value}".strip()


def format_commands_page() -> Iterator[str]:
    yield "# Command reference"
    yield "`unsculpt --version` prints the version. The exit status is 1 on an error, and 2 on a usage error."
    for name, module in COMMANDS.items():
        parser = ArgumentParser(add_help=False)
        module.add_arguments(parser)
        rows = [
            [f"`{format_usage(action)}`", "yes" if action.required else "", escape(action.help, quote=False)]
            for action in parser._actions
        ]
        yield f"## `unsculpt {name}`"
        yield escape(module.__doc__, quote=False)
        yield format_table(["Argument", "Required", "Meaning"], rows)


def resolve_defaults(function: griffe.Function, runtime_function: Any) -> None:
    """Show each default as its value; in the source it is an attribute of the options class."""
    for name, parameter in inspect.signature(runtime_function).parameters.items():
        if name == "unknown_options":
            del function.parameters[name]
        elif parameter.default is not parameter.empty:
            function.parameters[name].default = repr(parameter.default)


def format_api_entry(package: griffe.Module, path: str) -> str:
    member = package[path]
    target = member.final_target if member.is_alias else member
    if target.is_class:
        # The decorrelators' shared members are listed once, under their base class.
        inherits_members = target.name.endswith("Classifier")
        for name, inherited in target.inherited_members.items() if inherits_members else ():
            target.set_member(name, copy(inherited.final_target))
        if "__init__" in target.members and not is_dataclass(runtime_class := resolve_name(target.path)):
            resolve_defaults(target["__init__"], runtime_class.__init__)
    for documented in (target, *target.members.values()):
        if documented.docstring:
            # Without a parent, griffe keeps a type such as "array of shape (N,)" as text.
            documented.docstring.parent = None
    markdown = griffe2md.render_object_docs(target, GRIFFE2MD_CONFIG)
    if "." in path:
        markdown = markdown.replace(f"`{target.name}`", f"`unsculpt.{path}`", 1)
    # These links need the anchors of a website, and GitHub would read "****name**" as empty bold text.
    markdown = re.sub(r"\[([^\]]+)\]\(#[^)]*\)", r"\1", markdown).replace("****", r"**\*\*")
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"</?code>", "`", markdown)).strip()


def format_api_page() -> Iterator[str]:
    yield "# API reference"
    yield (
        "Names without a module are imported from `unsculpt`. The names on this page and "
        "`unsculpt.__version__` are stable; all other modules and names are internal."
    )
    package = griffe.load(
        "unsculpt",
        search_paths=[Path(unsculpt.__file__).parents[1]],
        docstring_parser="numpy",
        docstring_options={"warnings": False},
    )
    for title, paths in API_SECTIONS.items():
        yield f"## {title}"
        yield from (format_api_entry(package, path) for path in paths)


def format_rule_graph() -> str:
    command = [sys.executable, "-m", "snakemake", "--rulegraph", "mermaid-js", "--quiet", "all"]
    mermaid = subprocess.check_output(command, cwd=DOCS_DIRECTORY.parent, text=True)
    # Snakemake numbers the rules in an order that varies between runs, so edges are written by name.
    names = dict(re.findall(r"(id\d+)\[(\w+)\]", mermaid))
    edges = {(names[source], names[target]) for source, target in re.findall(r"(id\d+) --> (id\d+)", mermaid)}
    lines = [f"    {source} --> {target}" for source, target in sorted(edges) if target != "all"]
    return "\n".join(["```mermaid", "flowchart TD", *lines, "```"])


def generate_pages() -> dict[str, str]:
    """Return the content of each generated page, by file name."""
    blocks_by_page = {
        "config.md": format_config_page(),
        "commands.md": format_commands_page(),
        "api.md": format_api_page(),
        "metrics_schema.md": format_metrics_page(),
    }
    pages = {
        name: "\n\n".join(filter(None, [NOTICE, *blocks])) + "\n" for name, blocks in blocks_by_page.items()
    }
    architecture = (DOCS_DIRECTORY / "architecture.md").read_text("utf-8")
    pages["architecture.md"] = re.sub(r"```mermaid.*?```", format_rule_graph(), architecture, flags=re.DOTALL)
    return pages


if __name__ == "__main__":
    for file_name, content in generate_pages().items():
        (DOCS_DIRECTORY / file_name).write_text(content, "utf-8")
