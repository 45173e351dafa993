"""The map of one score as a correctionlib correction.

correctionlib cannot interpolate, so every cell of a table holds a formula that does. The rewrites take the
score to its flat coordinate, and each condition to its position in the grid and then within a cell.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from unsculpt.decorrelate.export.correction_nodes import (
    NAN_FORMULA,
    FormulaTable,
    Node,
    Rewrite,
    apply_rewrites,
    build_binning,
    build_correction,
    build_formula,
    build_rewrite,
    format_literal,
)
from unsculpt.decorrelate.export.correction_ties import MIN_EDGE_GAP, build_tie_rewrites
from unsculpt.decorrelate.export.flat_distribution import list_steps
from unsculpt.decorrelate.export.lookup_table import (
    LookupTable,
    Table,
    compress_table,
    tabulate_displacement,
    tabulate_transform,
)
from unsculpt.decorrelate.preprocessing.input_validation import InputValidator
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.displacement import DisplacementMaps
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.decorrelate.transforms.quantile import QuantileTransform
from unsculpt.decorrelate.transforms.shift import QuantileShift

TIE_KEY_NAME = "tie_key"
CURVE_DIGIT_COUNT = 8
NODE_DIGIT_COUNT = 11
# Nodes of a mean or a cut are removed if that changes it by less than this many standard deviations.
NODE_TOLERANCE = 1e-9

CELL_POSITION_FORMULA = "(x-[0])/([1]-[0])"
AXIS_FORMULA = "log(max((x-[0])/[1]+1,1))"
SHEAR_FORMULA = "x+[0]*y"
GRID_POSITION_FORMULA = "(x-[0])/[1]"
SEGMENT_FORMULA = "[1]+[2]*(x-[0])"
LOG_ODDS_FORMULA = "log((min(max(x,0),1)+[1])/(1-min(max(x,0),1)+[0]))"
SIGMOID_FORMULA = "1/(1+exp(-x))"
# The runtime's JSON parser would round a narrower bin around a sentinel to zero width.
SENTINEL_TOLERANCE = 1e-12


def format_interpolation(corners: Sequence[str], variables: str) -> str:
    """Return the expression that interpolates `corners`, in C order, at the fractions named `variables`."""
    if not variables:
        return corners[0]
    half = len(corners) // 2
    below, above = (format_interpolation(part, variables[1:]) for part in (corners[:half], corners[half:]))
    return f"({below}*(1-{variables[0]})+{above}*{variables[0]})"


@dataclass
class MapBuilder:
    """The nodes of one correction of `pipeline`."""

    pipeline: Pipeline
    score_name: str
    condition_names: Sequence[str]
    formulas: FormulaTable = field(default_factory=FormulaTable)

    @property
    def input_names(self) -> list[str]:
        return [self.score_name, *self.condition_names, *[TIE_KEY_NAME] * self.pipeline.uses_tie_key]

    @property
    def has_ties(self) -> bool:
        return bool(build_tie_rewrites(self.pipeline.tie_breaker, self.input_names, FormulaTable()))

    @property
    def axis_names(self) -> list[str]:
        """The inputs that hold the position on each grid axis, after `build_positions`."""
        return list(map(str, np.roll(self.condition_names, self.pipeline.grid.first_axis)))

    def build_flat_correction(self, name: str) -> Node:
        """Return the correction that computes the flat score."""
        pipeline = self.pipeline
        rewrites = [*self._build_dithering(), *self.build_positions(self.score_name)]
        if offsets := pipeline.encoder.probability_offsets[:, 0].tolist():
            rewrites.append(build_rewrite(LOG_ODDS_FORMULA, self.score_name, parameters=offsets))
        for step in list_steps(pipeline.transform):
            rewrites += self._build_step(step)
        if pipeline.decoder.kind == "probability":
            rewrites.append(build_rewrite(SIGMOID_FORMULA, self.score_name))
        return self._build_score_correction(name, "A decorrelated score", rewrites)

    def build_dithered_correction(self, name: str) -> Node:
        """Return the correction that computes the raw score with its ties spread."""
        return self._build_score_correction(name, "A raw score with its ties spread", self._build_dithering())

    def build_positions(self, marked_name: str) -> list[Rewrite]:
        """Return the rewrites of the conditions to grid positions, and of `marked_name` to NaN if invalid."""
        grid = self.pipeline.grid
        rewrites = [
            _build_validation(marked_name, name, self.pipeline.condition_validator, index)
            for index, name in enumerate(self.condition_names)
        ]
        rewrites += self._build_gaps(marked_name, self.condition_names, slice(len(grid.low)))
        for name, low, scale in zip(self.condition_names, grid.low, grid.scale, strict=True):
            rewrites.append(build_rewrite(AXIS_FORMULA, name, parameters=[low.item(), scale.item()]))
        if grid.shear:
            rewrites.append(build_rewrite(SHEAR_FORMULA, *self.axis_names, parameters=[grid.shear]))
            limits = InputValidator(grid.start, grid.start + grid.length, torch.empty(0, 1, 1))
            rewrites.append(_build_validation(marked_name, self.axis_names[0], limits, 0))
        for name, start, length in zip(self.axis_names, grid.start, grid.length, strict=True):
            rewrites.append(
                build_rewrite(GRID_POSITION_FORMULA, name, parameters=[start.item(), length.item()])
            )
        rewrites += self._build_gaps(marked_name, self.axis_names, slice(len(grid.low), None))
        return rewrites + [build_rewrite("min(max(x,0),1)", name) for name in self.axis_names]

    def build_node_table(self, values: np.ndarray, max_errors: np.ndarray) -> Node:
        """Return the interpolation of `values`, given on evenly spaced nodes with one axis per condition."""
        axes = [np.linspace(0, 1, size) for size in values.shape]
        sensitivities = np.broadcast_to(1 / max_errors, values.shape)
        table = compress_table(axes, values, sensitivities, (1 / values.ndim,) * values.ndim)
        corners = [f"[{index}]" for index in range(2**values.ndim)]
        expression = format_interpolation(corners, "xy"[: values.ndim])

        def build_cell(corner_values: np.ndarray) -> Node:
            return self.formulas.build_reference(
                expression, *self.axis_names, parameters=corner_values.flat, digit_count=NODE_DIGIT_COUNT
            )

        return self._build_cells(table, build_cell)

    def _build_score_correction(self, name: str, description: str, rewrites: list[Rewrite]) -> Node:
        return build_correction(
            name,
            f"{description}; NaN where the inputs cannot be scored.",
            dict.fromkeys(self.input_names, "real"),
            self.formulas,
            apply_rewrites(rewrites, build_formula("x", self.score_name)),
        )

    def _build_dithering(self) -> list[Rewrite]:
        return [
            _build_validation(self.score_name, self.score_name, self.pipeline.score_validator, 0),
            *build_tie_rewrites(self.pipeline.tie_breaker, self.input_names, self.formulas),
        ]

    def _build_gaps(self, marked_name: str, input_names: Sequence[str], components: slice) -> list[Rewrite]:
        """Return the rewrites to NaN inside the gaps whose directions lie in `components`."""
        validator = self.pipeline.gap_validator
        if validator is None:
            return []
        rewrites = []
        for direction, limits in zip(validator.directions[:, components, 0], validator.limits, strict=True):
            if direction.any():
                terms = (
                    f"{format_literal(factor)}*{name}" for factor, name in zip(direction, "yz", strict=False)
                )
                projection = f"({'+'.join(terms)})"
                low, high = map(format_literal, limits)
                expression = f"x+sqrt(0-({projection}>={low})*({projection}<={high}))"
                rewrites.append(build_rewrite(expression, marked_name, *input_names))
        return rewrites

    def _build_step(self, transform: ConditionalTransform) -> list[Rewrite]:
        """Return the rewrites of the score from the input of `transform` to its output."""
        if isinstance(transform, QuantileShift):
            cut = transform.cut.numpy().reshape(self.pipeline.grid.shape)
            return [self._combine_with_table("x-y", cut, NODE_TOLERANCE * np.abs(cut).max() + MIN_EDGE_GAP)]
        if isinstance(transform, DisplacementMaps):
            return self._build_displacement(transform)
        lookup = tabulate_transform(self.pipeline, transform)
        rewrites = [*self._build_standardization(lookup, "x-y", "x/y"), self._build_lookup(lookup)]
        if isinstance(transform, QuantileTransform) and transform.is_warped:
            rewrites.insert(0, self._build_warp(*transform.source_knots[0].numpy()))
        return rewrites

    def _build_displacement(self, transform: DisplacementMaps) -> list[Rewrite]:
        values, normal_scores = transform.knots[0].numpy()
        lookup = tabulate_displacement(transform)
        return [
            self._build_warp(values, normal_scores),
            *self._build_standardization(lookup, "x-y", "x/y"),
            build_rewrite("asinh(x)", self.score_name),
            self._build_lookup(lookup),
            build_rewrite("sinh(x)", self.score_name),
            *reversed(self._build_standardization(lookup, "x+y", "x*y")),
            self._build_warp(normal_scores, values),
        ]

    def _build_warp(self, inputs: np.ndarray, outputs: np.ndarray) -> Rewrite:
        """Return the rewrite of the score by a piecewise linear function with linear tails."""
        segments = np.column_stack([inputs[:-1], outputs[:-1], np.diff(outputs) / np.diff(inputs)])
        content = [
            self.formulas.build_reference(SEGMENT_FORMULA, self.score_name, parameters=row)
            for row in segments
        ]
        return Rewrite(self.score_name, build_binning(self.score_name, inputs, content))

    def _build_standardization(
        self, lookup: LookupTable, mean_expression: str, std_expression: str
    ) -> list[Rewrite]:
        max_errors = NODE_TOLERANCE * lookup.std
        return [
            self._combine_with_table(mean_expression, lookup.mean, max_errors),
            self._combine_with_table(std_expression, lookup.std, max_errors),
        ]

    def _build_lookup(self, lookup: LookupTable) -> Rewrite:
        return Rewrite(self.score_name, self._build_cells(lookup.table, self._build_curve))

    def _combine_with_table(self, expression: str, values: np.ndarray, max_errors: np.ndarray) -> Rewrite:
        """Return the rewrite of the score x to `expression`, in which y is interpolated from `values`."""
        name = self.axis_names[0]
        if values.size == 1:
            table = build_formula("[0]", name, parameters=values.flat)
        else:
            table = self.build_node_table(values, max_errors)
        formula = build_formula(expression, self.score_name, name)
        return Rewrite(self.score_name, apply_rewrites([Rewrite(name, table)], formula))

    def _build_curve(self, curve: Table) -> Node:
        """Return a binning of the score whose bins interpolate a straight line for each cell corner."""
        ends = np.reshape(curve.cells, (len(curve.cells), -1, 2))  # type: ignore[arg-type]
        slopes = (ends[..., 1] - ends[..., 0]) / np.diff(curve.edges)[:, None]
        coefficients = np.stack([ends[..., 0] - slopes * curve.edges[:-1, None], slopes], axis=-1)
        lines = [f"([{2 * index}]+[{2 * index + 1}]*x)" for index in range(ends.shape[1])]
        expression = format_interpolation(lines, "yz"[: len(self.condition_names)])
        variables = [self.score_name, *self.axis_names]
        content = [
            self.formulas.build_reference(
                expression, *variables, parameters=row, digit_count=CURVE_DIGIT_COUNT
            )
            for row in coefficients.reshape(len(ends), -1).tolist()
        ]
        edges = [float(f"{edge:.{CURVE_DIGIT_COUNT}g}") for edge in curve.edges]
        return build_binning(self.score_name, edges, content)

    def _build_cells(self, table: Table, build_cell: Callable[..., Node], axis: int = 0) -> Node:
        """Return nested binnings of the positions; inside `build_cell`'s node they are those in the cell."""
        name = self.axis_names[axis]
        is_last = axis == len(self.condition_names) - 1
        content = []
        for index, cell in enumerate(table.cells):
            interval = table.edges[index : index + 2]
            position = self.formulas.build_reference(CELL_POSITION_FORMULA, name, parameters=interval)
            node = build_cell(cell) if is_last else self._build_cells(cell, build_cell, axis + 1)
            content.append(apply_rewrites([Rewrite(name, position)], node))
        return build_binning(name, table.edges, content)


def _build_validation(
    marked_name: str, input_name: str, validator: InputValidator, column_index: int
) -> Rewrite:
    """Return the rewrite that sets the input `marked_name` to NaN if the input `input_name` is invalid."""
    identity = build_formula("x", marked_name)
    nan = build_formula(NAN_FORMULA, marked_name)
    low = float(validator.low[column_index])
    high = float(validator.high[column_index])
    sentinels = validator.sentinels[:, column_index, 0].tolist()
    edges = [low]
    content = [identity]
    for sentinel in sorted({value for value in sentinels if low < value < high}):
        half_width = SENTINEL_TOLERANCE * abs(sentinel) + MIN_EDGE_GAP
        edges += [sentinel - half_width, sentinel + half_width]
        content += [nan, identity]
    return Rewrite(marked_name, build_binning(input_name, [*edges, high], content, flow=nan))
