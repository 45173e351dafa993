"""Recognition of the files that `unsculpt export` writes for a decorrelator."""

import gzip
import json
from pathlib import Path

from unsculpt.utils.optional_imports import import_optional

# Files are recognized by this text, so it must never change.
CORRECTION_SET_DESCRIPTION = "A decorrelator exported by unsculpt."


def is_decorrelator_export(path: Path) -> bool:
    """Return whether `path` holds such an export; a file of another kind may raise any exception."""
    suffix = path.suffix.lower()
    if suffix == ".onnx":
        model = import_optional("onnx", extra="export").load(path, load_external_data=False)
        return {entry.key for entry in model.metadata_props} >= {"scores", "conditions"}
    document = json.loads(gzip.decompress(path.read_bytes()) if suffix == ".gz" else path.read_bytes())
    corrections = document["corrections"]
    # Releases before 0.4 wrote no description.
    return document.get("description") == CORRECTION_SET_DESCRIPTION or (
        len(corrections) == 1 and corrections[0]["name"].endswith("_flat")
    )
