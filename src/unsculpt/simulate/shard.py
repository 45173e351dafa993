"""Simulation of one seeded shard of selected jets."""

import numpy as np

from unsculpt.core.jets import CLASSES, Jets, Selection
from unsculpt.errors import InputError
from unsculpt.simulate.generator import EventGenerator
from unsculpt.simulate.options import PhysicsOptions
from unsculpt.simulate.reconstruction import cluster_leading_jets, simulate_detector
from unsculpt.utils.progress import create_progress_bar

EVENTS_PER_BATCH = 500
MIN_SELECTION_EFFICIENCY = 0.01
# The efficiency check does not count this many batches, to allow for fluctuations at the start.
WARMUP_BATCH_COUNT = 2
# A jet can gain pT from radiation and smearing, so generation starts below the cut.
PARTON_PT_FRACTION = 0.95


def simulate_shard(
    jet_class: str, jet_count: int, shard_index: int, seed: int, selection: Selection, physics: PhysicsOptions
) -> Jets:
    """Simulate events of `jet_class` until `jet_count` leading jets pass `selection`."""
    rng = np.random.default_rng([seed, CLASSES.index(jet_class), shard_index])
    min_parton_pt = PARTON_PT_FRACTION * selection.min_pt
    generator = EventGenerator(jet_class, min_parton_pt, physics.multiple_interactions, rng)
    batches: list[np.ndarray] = []
    selected_count = 0
    with create_progress_bar(f"{jet_class} shard {shard_index}", jet_count, "jets") as progress_bar:
        while selected_count < jet_count:
            particles, event_indices = generator.generate_visible_particles(EVENTS_PER_BATCH)
            particles, detected_mask = simulate_detector(particles, physics, rng)
            jets = Jets.from_constituents(
                cluster_leading_jets(particles[detected_mask], event_indices[detected_mask], selection.min_pt)
            )
            batch = jets.constituents[selection.compute_mask(jets)][: jet_count - selected_count]
            batches.append(batch)
            selected_count += len(batch)
            progress_bar.update(len(batch))

            min_count = MIN_SELECTION_EFFICIENCY * EVENTS_PER_BATCH * (len(batches) - WARMUP_BATCH_COUNT)
            if selected_count < min(jet_count, min_count):
                raise InputError(
                    f"selection must accept at least {MIN_SELECTION_EFFICIENCY:.0%} of {jet_class} events, "
                    f"got {selected_count} of {EVENTS_PER_BATCH * len(batches)}"
                )
    return Jets.from_constituents(np.concatenate(batches))
