"""The stages that train the tagger and score jets with it."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from unsculpt.checkpoints import Checkpoint
from unsculpt.core.jets import Jets
from unsculpt.io.files import write_chunks
from unsculpt.io.hdf5_tables import count_rows, read_blocks, read_columns, read_table
from unsculpt.planning.source_hash import compute_source_hash
from unsculpt.tagger.options import TaggerOptions
from unsculpt.tagger.storage import load_tagger, save_tagger
from unsculpt.tagger.training import SCORING_CHUNK_SIZE, TrainingSample, score_jets, train_tagger
from unsculpt.utils.atomic_write import remove_temporary_files
from unsculpt.utils.options import Device
from unsculpt.utils.progress import create_progress_bar
from unsculpt.utils.torch_setup import resolve_device


def fit_tagger(jets_path: Path, tagger_path: Path, seed: int, device: Device, options: TaggerOptions) -> None:
    """Train a tagger on `jets_path` and save it to `tagger_path`; an interrupted training resumes."""
    labels, mass = read_columns(jets_path, "label", "mass")
    sample = TrainingSample(labels, mass, lambda blocks: Jets.from_columns(read_blocks(jets_path, blocks)))
    source_hash = compute_source_hash(f"{__name__}.fit_tagger")
    settings = f"{options.model_dump_json()} {seed} {source_hash}"
    fingerprint = sha256(settings.encode() + labels.tobytes() + mass.tobytes()).hexdigest()
    # The checkpoint is not an output of the rule, because Snakemake deletes the outputs of a failed job.
    checkpoint = Checkpoint(tagger_path.with_suffix(".checkpoint"), fingerprint)
    remove_temporary_files(checkpoint.path)
    network = train_tagger(sample, options, seed, resolve_device(device), checkpoint)
    save_tagger(tagger_path, network)
    checkpoint.path.unlink()


def score_split(
    jets_path: Path, tagger_path: Path, scores_path: Path, score_names: Sequence[str], device: Device
) -> None:
    """Copy `jets_path` to `scores_path`, with class probabilities and without the constituents."""
    network = load_tagger(tagger_path).to(resolve_device(device))
    row_count = count_rows(jets_path)
    with (
        write_chunks(scores_path) as append_chunk,
        create_progress_bar(f"score {jets_path.stem}", row_count, "jets") as progress_bar,
    ):
        for start in range(0, row_count, SCORING_CHUNK_SIZE):
            table = read_table(jets_path, slice(start, start + SCORING_CHUNK_SIZE))
            probabilities = score_jets(network, Jets.from_columns(table))
            table["constituent_count"] = (table.pop("constituents")[..., 0] > 0).sum(axis=1)
            append_chunk(table | dict(zip(score_names, probabilities.T, strict=True)), None)
            progress_bar.update(len(probabilities))
