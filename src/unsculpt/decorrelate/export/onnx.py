"""A fitted map as an ONNX graph, including its preprocessing and input validation."""

import io
import warnings
from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from unsculpt.decorrelate.export.input_codes import UntaggedValues, mask_untagged
from unsculpt.decorrelate.export.onnx_operators import PortableOperators
from unsculpt.decorrelate.export.onnx_tables import compress_tables, fold_coefficients
from unsculpt.decorrelate.export.verification import Agreement, compare_flat_scores, compare_values
from unsculpt.decorrelate.export.verification_sample import generate_sample
from unsculpt.decorrelate.transforms.composite import WhitenedNetworkTransform
from unsculpt.decorrelate.transforms.separate import FittedMap, list_pipelines
from unsculpt.utils.optional_imports import import_optional

# The newest versions that onnxruntime 1.10 loads.
OPSET_VERSION = 15
IR_VERSION = 8
ONE_SCORE_TOLERANCE = 1e-4
# A joint map is evaluated in float32, whose rounding its steps amplify where there are no background jets.
JOINT_TOLERANCE = 1e-2
FIRST_UNTAGGED_ROW_INDEX = 500
TRACED_ROW_STRIDE = 59


class OnnxWrapper(nn.Module):
    """A copy of a pipeline whose inputs and output are float32 tensors of shape (rows, columns)."""

    def __init__(self, pipeline: FittedMap, untagged_values: Sequence[UntaggedValues]) -> None:
        super().__init__()
        self.untagged_values = untagged_values
        self.pipeline = deepcopy(pipeline)
        for module in self.modules():
            # onnxruntime 1.10 implements some of a network's operators in single precision only.
            if isinstance(module, WhitenedNetworkTransform):
                module.network.float()
                module.basis = module.basis.float()
                module.gaussian.table = module.gaussian.table.float()
                fold_coefficients(module)
        compress_tables(self.pipeline)

    def forward(self, *inputs: Tensor) -> Tensor:
        # One padding row, because Reshape fails on the empty batch of an event without jets.
        scores, *others = [nn.functional.pad(rows, (0, 0, 1, 0)).T.double() for rows in inputs]
        with PortableOperators():
            return self.pipeline(mask_untagged(scores, self.untagged_values), *others).T.float()[1:]


def export_onnx(
    fitted_map: FittedMap, names: dict[str, str], untagged_values: Sequence[UntaggedValues] = ()
) -> tuple[bytes, str]:
    """Return the file's content, with `names` as its metadata, and a summary of its test in onnxruntime."""
    onnx = import_optional("onnx", extra="export")
    onnxruntime = import_optional("onnxruntime", extra="export")
    inputs, weights = generate_sample(fitted_map)
    for row_index, group in enumerate(untagged_values, start=FIRST_UNTAGGED_ROW_INDEX):
        inputs["scores"][row_index, list(group)] = list(group.values())
    model = onnx.load_from_string(_trace_module(OnnxWrapper(fitted_map, untagged_values), inputs))
    model.ir_version = IR_VERSION
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = fitted_map.score_count
    onnx.helper.set_model_props(model, names)
    onnx.checker.check_model(model)
    content = model.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    scores = mask_untagged(torch.from_numpy(inputs["scores"].T), untagged_values).T.numpy()
    expected = fitted_map.apply_in_chunks(scores, inputs["conditions"], inputs.get("tie_key"))

    def compute_outputs(rows: slice) -> np.ndarray:
        return session.run(None, {name: array[rows] for name, array in inputs.items()})[0]

    actual = compute_outputs(np.s_[:])
    # The graph must not depend on the number of rows that it was traced with.
    small_batches = [np.s_[:0], *(np.s_[index : index + 1] for index in range(0, len(scores), 400))]
    small_outputs = [compute_outputs(rows) for rows in small_batches]
    agreements = []
    for index, pipeline in enumerate(list_pipelines(fitted_map)):
        columns = np.s_[index : index + pipeline.score_count]
        tolerance = ONE_SCORE_TOLERANCE if pipeline.score_count == 1 else JOINT_TOLERANCE
        for rows, outputs in zip(small_batches, small_outputs, strict=True):
            compare_values(pipeline, outputs[:, columns], expected[rows, columns], tolerance)
        agreements.append(
            compare_flat_scores(pipeline, actual[:, columns], expected[:, columns], weights, tolerance)
        )
    return content, Agreement(*np.max(agreements, axis=0)).format_summary("onnxruntime", len(scores))


def _trace_module(module: OnnxWrapper, inputs: dict[str, np.ndarray]) -> bytes:
    """Return the serialized ONNX model, traced on some rows of `inputs`."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracer warns about every Python branch; the test in onnxruntime shows that none has an effect.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(torch.tensor(array[::TRACED_ROW_STRIDE]) for array in inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=["flat"],
            dynamic_axes={name: {0: "jets"} for name in (*inputs, "flat")},
            opset_version=OPSET_VERSION,
            do_constant_folding=False,  # folding would store a copy of a table for each shifted view
            dynamo=False,
        )
    return buffer.getvalue()
