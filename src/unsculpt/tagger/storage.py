"""The tagger's model file."""

from pathlib import Path

import torch

from unsculpt.core.jets import CLASSES
from unsculpt.serialization.container import open_model, write_model
from unsculpt.serialization.format1 import to_attribute_name, to_stored_name
from unsculpt.tagger.network import ParticleTransformer
from unsculpt.tagger.options import TaggerOptions

KIND = "tagger"
STORED_TYPE = "ParticleTransformer"


def save_tagger(path: Path, network: ParticleTransformer) -> None:
    """Write the options and weights of `network` to `path`."""
    arrays = {
        to_stored_name(STORED_TYPE, name): tensor.numpy(force=True)
        for name, tensor in network.state_dict().items()
    }
    write_model(path, KIND, {"options": network.options.model_dump()}, arrays)


def load_tagger(path: Path) -> ParticleTransformer:
    """Read the network that `save_tagger` wrote, on the CPU and in evaluation mode."""
    with open_model(path, KIND) as (header, arrays):
        state = {
            to_attribute_name(STORED_TYPE, name): torch.from_numpy(array) for name, array in arrays.items()
        }
        class_count = len(state.get("classifier.output_layers.1.bias", CLASSES))
        network = ParticleTransformer(TaggerOptions.model_validate(header["options"]), class_count)
        network.load_state_dict(state)
    return network.eval()
