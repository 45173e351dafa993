"""Reading of jets with their constituents, from any layout that stores them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unsculpt.core.jets import MAX_CONSTITUENTS, Jets
from unsculpt.errors import InputError
from unsculpt.io.expressions import is_valid_expression
from unsculpt.io.files import open_table
from unsculpt.io.formats.base import TableReader, read_chunks
from unsculpt.io.layouts import ConstituentLayout, Layout, detect_layout
from unsculpt.io.rows import iterate_rows, parse_expressions

DEFAULT_CHUNK_SIZE = 10_000
JET_TREE = "tree"  # JetClass's
MEV_PER_GEV = 1000
# References can point to particles that were not stored. A jet whose stored constituents have less than
# this fraction of its pT is given none.
MIN_REFERENCED_PT_FRACTION = 0.5


@dataclass(frozen=True)
class _JaggedRows:
    """The values of some expressions in one chunk, with any number of rows per entry."""

    values: np.ndarray  # shape (rows, expressions)
    counts: np.ndarray  # rows in each entry

    @property
    def entry_indices(self) -> np.ndarray:
        """The index of each row's entry."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def offsets(self) -> np.ndarray:
        """The index of each entry's first row."""
        return np.cumsum(self.counts) - self.counts


def select_constituent_layout(reader: TableReader) -> tuple[Layout, ConstituentLayout]:
    """Return the layout of a table, and the way in which it stores constituents."""
    layout = detect_layout(reader.columns)
    if layout is None or not layout.constituents:
        raise InputError(
            f"{reader.path} contains no constituents in a known layout: JetClass files have the branches "
            "part_px, part_py and part_pz, and RODEM files the dataset objects/jets/jet1_cnsts"
        )
    # The best match is selected even if incomplete, so that the error names its missing column.
    return layout, max(
        layout.constituents, key=lambda candidate: _count_valid_expressions(reader, candidate.expressions)
    )


def read_jets(path: Path, chunk_size: int = DEFAULT_CHUNK_SIZE) -> Iterator[Jets]:
    """Yield every jet of the file, in GeV and in file order, `chunk_size` entries at a time."""
    with open_table(path, preferred_tree=JET_TREE) as reader:
        layout, storage = select_constituent_layout(reader)
        parse_expressions(reader, storage.expressions)
        if storage.references:
            chunks = _read_referenced_constituents(reader, storage, chunk_size)
        elif storage.links:
            chunks = _read_linked_constituents(reader, storage, chunk_size)
        elif storage.numbered:
            chunks = _read_numbered_constituents(reader, storage, chunk_size)
        else:
            chunks = _read_per_jet_constituents(reader, storage, chunk_size)
        pt_divisor = MEV_PER_GEV if layout.unit == "MeV" else 1
        for constituents in chunks:
            yield Jets.from_constituents(constituents / [pt_divisor, 1, 1])


def check_jet_file(path: Path, expressions: Sequence[str] = ()) -> None:
    """Raise `InputError` unless the first jets of the file can be read, and `expressions` are valid."""
    with open_table(path, preferred_tree=JET_TREE) as reader:
        parse_expressions(reader, expressions)
    next(read_jets(path, chunk_size=10))


def _count_valid_expressions(reader: TableReader, expressions: Sequence[str]) -> int:
    return sum(is_valid_expression(expression, reader.columns) for expression in expressions)


def _iterate_jagged_rows(
    reader: TableReader, expressions: Sequence[str], chunk_size: int, require_jagged: bool = True
) -> Iterator[_JaggedRows]:
    parsed = parse_expressions(reader, expressions)
    for chunk in iterate_rows(reader, parsed, chunk_size):
        if require_jagged and chunk.counts is None:
            column = parsed[0].references[0].column
            raise InputError(f"{reader.path}: column {column!r} must have one list per entry, got one value")
        values = np.array([expression(chunk.values, len(chunk)) for expression in parsed], float).T
        yield _JaggedRows(values, np.ones(len(chunk), int) if chunk.counts is None else chunk.counts)


def _pad_constituents(particles: np.ndarray, jet_indices: np.ndarray, jet_count: int) -> np.ndarray:
    """Group `particles`, rows that start with (pT, eta, phi), into a zero-padded (jet_count, slots, 3)."""
    nonzero_mask = particles[:, 0] != 0
    row_indices = np.flatnonzero(nonzero_mask)[np.argsort(jet_indices[nonzero_mask], kind="stable")]
    counts = np.bincount(jet_indices[nonzero_mask], minlength=jet_count)
    slot_count = max(counts.max(initial=0), MAX_CONSTITUENTS)
    padded = np.zeros((jet_count, slot_count, 3))
    padded[np.arange(slot_count) < counts[:, None]] = particles[row_indices, :3]
    return padded


def _read_per_jet_constituents(
    reader: TableReader, storage: ConstituentLayout, chunk_size: int
) -> Iterator[np.ndarray]:
    """Read a table in which each entry is one jet, with lists of its particles."""
    for particles in _iterate_jagged_rows(reader, storage.particles[0], chunk_size):
        yield _pad_constituents(particles.values, particles.entry_indices, len(particles.counts))


def _read_numbered_constituents(
    reader: TableReader, storage: ConstituentLayout, chunk_size: int
) -> Iterator[np.ndarray]:
    """Read a table in which each entry is one jet, with separate columns for each particle."""
    expressions: list[str] = []
    for slot_index in range(storage.numbered or 0):
        slot_expressions = [template.format(i=slot_index) for template in storage.particles[0]]
        if is_valid_expression(slot_expressions[0], reader.columns):
            expressions += slot_expressions
    for jets in _iterate_jagged_rows(reader, expressions, chunk_size, require_jagged=False):
        yield jets.values.reshape(len(jets.counts), len(expressions) // 3, 3)


def _read_linked_constituents(
    reader: TableReader, storage: ConstituentLayout, chunk_size: int
) -> Iterator[np.ndarray]:
    """Read a table of events, in which (jet index, particle index) pairs assign particles to jets."""
    for jets, links, particles in zip(
        _iterate_jagged_rows(reader, [str(storage.jet_pt)], chunk_size),
        _iterate_jagged_rows(reader, storage.links or (), chunk_size),
        _iterate_jagged_rows(reader, storage.particles[0], chunk_size),
        strict=True,
    ):
        event_indices = links.entry_indices
        jet_indices, particle_indices = links.values.T.astype(int)
        valid_mask = (jet_indices >= 0) & (jet_indices < jets.counts[event_indices])
        valid_mask &= (particle_indices >= 0) & (particle_indices < particles.counts[event_indices])
        # The stored indices count from the start of the event.
        jet_indices = (jet_indices + jets.offsets[event_indices])[valid_mask]
        particle_indices = (particle_indices + particles.offsets[event_indices])[valid_mask]
        yield _pad_constituents(particles.values[particle_indices], jet_indices, len(jets.values))


def _read_referenced_constituents(
    reader: TableReader, storage: ConstituentLayout, chunk_size: int
) -> Iterator[np.ndarray]:
    """Read a table of events, in which each jet has a TRefArray of its particles' identifiers."""
    import awkward as ak  # already loaded by the ROOT reader

    reference_column = str(storage.references)
    for raw_columns, jets, *collections in zip(
        read_chunks(reader, [reference_column], chunk_size),
        _iterate_jagged_rows(reader, [str(storage.jet_pt)], chunk_size),
        *(_iterate_jagged_rows(reader, expressions, chunk_size) for expressions in storage.particles),
        strict=True,
    ):
        particles = np.concatenate([collection.values for collection in collections])
        event_indices = np.concatenate([collection.entry_indices for collection in collections])
        particle_keys = _make_particle_keys(event_indices, particles[:, 3])

        references = raw_columns[reference_column]["refs"]
        jet_indices = np.repeat(np.arange(len(jets.values)), ak.to_numpy(ak.num(ak.flatten(references))))
        referenced_identifiers = ak.to_numpy(ak.flatten(references, axis=None))
        referenced_keys = _make_particle_keys(jets.entry_indices[jet_indices], referenced_identifiers)

        stored_mask = np.isin(referenced_keys, particle_keys)
        order = np.argsort(particle_keys)
        particle_indices = order[np.searchsorted(particle_keys, referenced_keys[stored_mask], sorter=order)]
        padded = _pad_constituents(particles[particle_indices], jet_indices[stored_mask], len(jets.values))
        complete_mask = padded[..., 0].sum(axis=1) > MIN_REFERENCED_PT_FRACTION * jets.values[:, 0]
        yield padded * complete_mask[:, None, None]


def _make_particle_keys(event_indices: np.ndarray, identifiers: np.ndarray) -> np.ndarray:
    """Return keys that are unique in a chunk; the 32-bit `identifiers` are unique only within an event."""
    return event_indices * 2**32 + identifiers.astype(int)
