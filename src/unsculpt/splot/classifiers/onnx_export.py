"""A classifier or a reweighter as an ONNX graph of operators that old runtimes implement."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from unsculpt.errors import UnsculptError
from unsculpt.splot.classifiers.fold_model import FoldModel
from unsculpt.splot.classifiers.predictors import (
    LINEAR_RANGE,
    NEGATIVE_SLOPE,
    CappedPredictor,
    NetworkPredictor,
    Predictor,
    SplinePredictor,
    SumPredictor,
    TreePredictor,
)
from unsculpt.utils.optional_imports import import_optional

OPSET_VERSIONS = {"": 15, "ai.onnx.ml": 2}
IR_VERSION = 8
TOLERANCE = 1e-4
TEST_ROW_COUNT = 5000


class _GraphBuilder:
    """A list of ONNX nodes. A tensor is referred to by its name, and an array becomes a constant."""

    def __init__(self) -> None:
        self.onnx = import_optional("onnx", extra="export")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add_node(self, operator: str, *inputs: str | np.ndarray, output: str = "", **attributes: Any) -> str:
        output = output or f"tensor{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def add_affine(self, inputs: str, matrix: np.ndarray, bias: np.ndarray) -> str:
        return self.add_node("Add", self.add_node("MatMul", inputs, _to_float32(matrix)), _to_float32(bias))

    def add_scaling(self, inputs: str, center: np.ndarray, scale: np.ndarray) -> str:
        """Return (`inputs` - `center`) / `scale`, in double precision for a large `center`."""
        values = self.add_node("Cast", inputs, to=self.onnx.TensorProto.DOUBLE)
        values = self.add_node("Div", self.add_node("Sub", values, center), scale)
        return self.add_node("Cast", values, to=self.onnx.TensorProto.FLOAT)

    def _add_constant(self, array: np.ndarray) -> str:
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def _to_float32(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


def _add_network(graph: _GraphBuilder, network: NetworkPredictor, features: str) -> str:
    values = graph.add_node("Asinh", graph.add_scaling(features, network.scaler.center, network.scaler.scale))
    values = graph.add_node("Mul", values, _to_float32(LINEAR_RANGE))
    for layer_index, (weight, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
        if layer_index:
            values = graph.add_node("LeakyRelu", values, alpha=NEGATIVE_SLOPE)
        values = graph.add_affine(values, weight.T, bias)
    return values


def _add_trees(graph: _GraphBuilder, trees: TreePredictor, features: str) -> str:
    """Expand each oblivious tree to a binary tree, in which node n has the children 2n + 1 and 2n + 2."""
    tree_count, depth = trees.thresholds.shape
    leaf_count = 2**depth
    node_ids = np.arange(2 * leaf_count - 1)
    is_branch = node_ids < leaf_count - 1
    # The root decides the highest bit of the leaf's index.
    bit_indices = (depth - 1 - np.log2(node_ids + 1).astype(int)) * is_branch
    return graph.add_node(
        "TreeEnsembleRegressor",
        features,
        domain="ai.onnx.ml",
        n_targets=len(trees.offset),
        nodes_treeids=np.repeat(np.arange(tree_count), len(node_ids)).tolist(),
        nodes_nodeids=node_ids.tolist() * tree_count,
        nodes_modes=np.where(is_branch, "BRANCH_GT", "LEAF").tolist() * tree_count,
        nodes_featureids=trees.feature_indices[:, bit_indices].ravel().tolist(),
        nodes_values=trees.thresholds[:, bit_indices].ravel().tolist(),
        nodes_falsenodeids=((2 * node_ids + 1) * is_branch).tolist() * tree_count,
        nodes_truenodeids=((2 * node_ids + 2) * is_branch).tolist() * tree_count,
        target_treeids=np.repeat(np.arange(tree_count), leaf_count).tolist(),
        target_nodeids=node_ids[~is_branch].tolist() * tree_count,
        target_ids=np.repeat(trees.logit_indices, leaf_count).tolist(),
        target_weights=trees.leaf_values.ravel().tolist(),
    )


def _add_splines(graph: _GraphBuilder, splines: SplinePredictor, features: str) -> str:
    basis = splines.basis
    feature_count, function_count, segment_count = basis.increments.shape
    columns = graph.add_node("Gather", features, np.repeat(np.arange(feature_count), segment_count), axis=1)
    ramps = graph.add_scaling(columns, basis.starts.ravel(), basis.widths.ravel())
    ramps = graph.add_node("Clip", ramps, _to_float32(0), _to_float32(1))
    functions = graph.add_affine(ramps, block_diag(*basis.increments).T, basis.intercepts.ravel())
    factor_count = splines.pair_coefficients.shape[1]
    factor_indices = np.flatnonzero(np.arange(feature_count * function_count) % function_count < factor_count)
    factors = graph.add_node("Gather", functions, factor_indices, axis=1)
    products = graph.add_node("MatMul", factors, splines.pair_coefficients.reshape(len(factor_indices), -1))
    terms = graph.add_node("Concat", functions, graph.add_node("Mul", products, factors), axis=1)
    return graph.add_node(
        "MatMul", terms, _to_float32([*splines.coefficients.flat, *[1] * len(factor_indices)])[:, None]
    )


def _add_logits(graph: _GraphBuilder, predictor: Predictor, features: str) -> str:
    match predictor:
        case NetworkPredictor():
            logits = _add_network(graph, predictor, features)
        case TreePredictor():
            logits = _add_trees(graph, predictor, features)
        case SplinePredictor():
            logits = _add_splines(graph, predictor, features)
        case CappedPredictor():
            logits = _add_logits(graph, predictor.term, features)
            logits = graph.add_node("Min", logits, _to_float32(predictor.max_logits))
        case SumPredictor():
            terms = [_add_logits(graph, term, features) for term in predictor.terms]
            logits = reduce(lambda left, right: graph.add_node("Add", left, right), terms)
    return graph.add_node("Add", logits, _to_float32(predictor.offset))


def _add_outputs(graph: _GraphBuilder, model: FoldModel, sentinels: Sequence[Sequence[float]]) -> None:
    features = "features"
    for codes in zip_longest(*sentinels, fillvalue=np.nan):
        is_sentinel = graph.add_node("Equal", features, _to_float32(codes))
        features = graph.add_node("Where", is_sentinel, _to_float32(np.nan), features)
    logits = _add_logits(graph, model.predictors[0], features)
    if len(model.predictors) > 1:
        keys = graph.add_node("Unsqueeze", "fold_key", np.array([1]))
        fold_indices = graph.add_node("Mod", keys, np.array(len(model.predictors)))
        for fold_index, predictor in enumerate(model.predictors[1:], start=1):
            is_in_fold = graph.add_node("Equal", fold_indices, np.array(fold_index))
            logits = graph.add_node("Where", is_in_fold, _add_logits(graph, predictor, features), logits)
    if model.kind == "classifier":
        padding = np.eye(len(model.output_names), dtype=np.float32)[:-1]
        outputs = graph.add_node("Softmax", graph.add_node("MatMul", logits, padding), axis=1)
    else:
        outputs = graph.add_node("Exp", logits)
    if not model.predictors[0].accepts_nan:
        # x - x is NaN unless x is finite, and the sum passes that on to every output of the row.
        differences = graph.add_node("Sub", features, features)
        markers = graph.add_node("MatMul", differences, np.ones((len(sentinels), 1), np.float32))
        outputs = graph.add_node("Add", outputs, markers)
    for index, name in enumerate(model.output_names):
        graph.add_node("Gather", outputs, np.array(index), axis=1, output=name)


def export_fold_model(
    model: FoldModel, sentinels: Sequence[Sequence[float]], quantiles: np.ndarray, names: Mapping[str, str]
) -> tuple[bytes, str]:
    """Return the file's content, with `names` as its metadata, and a summary of its test in onnxruntime.

    `sentinels` has the codes of each feature. The test draws its inputs from `quantiles`, shape (F, Q).
    """
    graph = _GraphBuilder()
    helper, types = graph.onnx.helper, graph.onnx.TensorProto
    _add_outputs(graph, model, sentinels)
    inputs = [helper.make_tensor_value_info("features", types.FLOAT, ["rows", len(sentinels)])]
    if len(model.predictors) > 1:
        inputs.append(helper.make_tensor_value_info("fold_key", types.INT64, ["rows"]))
    outputs = [helper.make_tensor_value_info(name, types.FLOAT, ["rows"]) for name in model.output_names]
    onnx_model = helper.make_model(
        helper.make_graph(graph.nodes, model.kind, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*entry) for entry in OPSET_VERSIONS.items()],
        ir_version=IR_VERSION,
        producer_name="unsculpt",
    )
    helper.set_model_props(onnx_model, dict(names))
    graph.onnx.checker.check_model(onnx_model)
    content = onnx_model.SerializeToString()
    max_error = _measure_error(content, model, sentinels, quantiles)
    if not max_error <= TOLERANCE:
        raise UnsculptError(
            f"the ONNX model differs from apply by {max_error:.1e}; the tolerance is {TOLERANCE:g}"
        )
    return content, f"largest difference from apply, in onnxruntime on {TEST_ROW_COUNT} rows: {max_error:.1e}"


def _measure_error(
    content: bytes, model: FoldModel, sentinels: Sequence[Sequence[float]], quantiles: np.ndarray
) -> float:
    """Return the largest error, which is relative beyond 1, or NaN if only one of the results is NaN."""
    rng = np.random.default_rng(0)
    features = np.empty((TEST_ROW_COUNT, len(quantiles)), np.float32)
    for column, values, codes in zip(features.T, quantiles, sentinels, strict=True):
        column[:] = np.interp(rng.uniform(0, len(values) - 1, len(column)), np.arange(len(values)), values)
        invalid_values = [np.nan, np.inf, -np.inf, *codes]
        column[rng.choice(len(column), len(invalid_values))] = invalid_values
    inputs: dict[str, np.ndarray] = {
        "features": features,
        "fold_key": rng.integers(-(2**62), 2**62, TEST_ROW_COUNT),
    }
    is_sentinel = np.column_stack([np.isin(*pair) for pair in zip(features.T, sentinels, strict=True)])
    expected = model.predict(
        np.where(is_sentinel, np.nan, features), inputs["fold_key"] % len(model.predictors)
    )
    onnxruntime = import_optional("onnxruntime", extra="export")
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    errors = []
    for rows in (np.s_[:], np.s_[:1], np.s_[:0]):
        feed = {entry.name: inputs[entry.name][rows] for entry in session.get_inputs()}
        actual = np.column_stack(session.run(None, feed))
        differences = np.abs(actual - expected[rows]) / np.maximum(expected[rows], 1)
        errors.append(differences.max(initial=0, where=~(np.isnan(actual) & np.isnan(expected[rows]))))
    return float(np.max(errors))
