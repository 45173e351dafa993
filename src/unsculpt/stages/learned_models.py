"""Apply and export a model from `train` or `reweight`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from unsculpt.datasets.feature_schema import FeatureSchema
from unsculpt.datasets.row_blocks import RowBlock, iterate_blocks
from unsculpt.datasets.variations import Variation
from unsculpt.errors import InputError
from unsculpt.io import outputs
from unsculpt.io.files import open_table
from unsculpt.io.formats.base import TableReader
from unsculpt.io.sources import Source
from unsculpt.splot.classifiers.fold_model import FoldModel
from unsculpt.splot.classifiers.onnx_export import export_fold_model
from unsculpt.splot.classifiers.storage import load_fold_model
from unsculpt.utils.atomic_write import write_atomically
from unsculpt.utils.optional_imports import import_optional
from unsculpt.utils.options import OptionError


def load_learned_model(path: Path, overrides: Mapping[str, Any]) -> tuple[FoldModel, FeatureSchema]:
    """Read a model and its inputs; `overrides` may replace its `features` and its `fold_by`."""
    model, metadata = load_fold_model(path)
    schema = FeatureSchema.from_mapping(metadata["inputs"])
    if len(features := overrides.get("features", schema.features)) != len(schema.features):
        raise OptionError("features", f"must replace all of {', '.join(schema.names)}, got {len(features)}")
    if "fold_by" in overrides and schema.fold_by is None:
        raise OptionError("fold_by", f"does not apply to {path}, which was trained without folds")
    new_schema = FeatureSchema.from_mapping(metadata["inputs"] | dict(overrides))
    # A renamed column keeps its sentinels.
    renamed_sentinels = {
        new: schema.sentinels[old]
        for old, new in zip(schema.expressions, new_schema.expressions, strict=True)
        if old in schema.sentinels
    }
    return model, new_schema.model_copy(update={"sentinels": schema.sentinels | renamed_sentinels})


class LearnedRowModel:
    """A classifier or a reweighter as a `RowModel`: its outputs, and then those of each variation."""

    def __init__(
        self,
        model_path: Path,
        tree: str | None,
        overrides: Mapping[str, Any],
        variations: Sequence[Variation],
    ) -> None:
        self._model, self._schema = load_learned_model(model_path, overrides)
        self._tree = tree
        self._variations = variations
        names = self._model.output_names
        suffixes = ["", *(f"_{variation.name}" for variation in variations)]
        self.column_names = [name + suffix for suffix in suffixes for name in names]
        if len(set(self.column_names)) < len(self.column_names):
            raise InputError(f"two outputs have the same name in {self.column_names}; rename a variation")
        # A pattern for any p_ column would match the score tables of a tagger.
        self.output_kind = outputs.build_columns_kind(self.column_names)
        self.settings = [
            sha256(model_path.read_bytes()).hexdigest(),
            tree,
            overrides,
            list(map(vars, variations)),
        ]

    def open_table(self, source: Source) -> closing[TableReader]:
        return open_table(source, self._tree, self._schema.fitted_tree)

    def iterate_results(self, reader: TableReader) -> Iterator[tuple[list[np.ndarray], int, RowBlock]]:
        schema = self._schema
        expressions = [*schema.expressions, *filter(None, [schema.fold_by])]
        expressions += [expression for variation in self._variations for expression in variation.expressions]
        for block in iterate_blocks(reader, expressions):
            features = schema.evaluate_features(block)
            schema.check_units(features, reader.path, "the model")
            fold_indices = schema.evaluate_folds(block)
            columns = list(self._model.predict(features, fold_indices).T)
            for variation in self._variations:
                features = schema.evaluate_features(
                    variation.vary_block(block, schema.expressions, schema.sentinels)
                )
                columns += list(self._model.predict(features, fold_indices).T)
            yield columns, int(np.isnan(columns[0]).sum()), block


def _is_learned_export(path: Path) -> bool:
    model = import_optional("onnx", extra="export").load(path, load_external_data=False)
    return model.producer_name == "unsculpt" and "features" in {entry.key for entry in model.metadata_props}


def export_learned_model(
    model_path: Path, output_path: Path, force: bool = False
) -> tuple[dict[str, str], str]:
    """Export a model to ONNX; return its interface, and a summary of its agreement with `apply`."""
    model, schema = load_learned_model(model_path, {})
    if output_path.suffix.lower() != ".onnx":
        raise InputError(f"a {model.kind} is exported only to ONNX, so {output_path} must end in .onnx")
    kind = outputs.OutputKind("an exported classifier or reweighter", (), _is_learned_export)
    outputs.check_output(output_path, kind, [model_path], force)
    interface = {"features": "; ".join(schema.features)}
    if schema.fold_by:
        interface["fold_key"] = schema.fold_by
    interface["outputs"] = "; ".join(model.output_names)
    sentinels = [schema.sentinels.get(expression, []) for expression in schema.expressions]
    content, verification = export_fold_model(model, sentinels, np.array(schema.quantiles), interface)
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(content)
    return interface, verification
