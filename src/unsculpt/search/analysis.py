"""From the templates of all samples to the workspace and its limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unsculpt.search.background import BackgroundModel, build_background_model
from unsculpt.search.limits import compute_limits
from unsculpt.search.names import describe_unpaired_variations, pair_variations
from unsculpt.search.results import Limits, RegionSpectra
from unsculpt.search.templates import FAIL, NOMINAL, PASS, REGIONS, SampleTemplates
from unsculpt.search.workspace import Workspace, build_workspace

# The limit of a counting experiment with about 5 background events.
MIN_EXCLUDED_COUNT = 6


def compute_efficiency(templates: SampleTemplates) -> float:
    """Return the passing fraction of the nominal yield; NaN if that is not positive."""
    total = templates.sums[NOMINAL].sum()
    return float(templates.sums[NOMINAL, PASS].sum() / total) if total > 0 else np.nan


@dataclass(frozen=True)
class Search:
    """The normalized templates at one working point."""

    simulation: SampleTemplates  # the sum of the background samples
    signals: Mapping[str, SampleTemplates]
    variation_names: Sequence[str] = ()
    observed: np.ndarray | None = None  # (2, B), by region; None while the search is blinded
    is_map_of_data: bool = False  # whether the map was fitted on the sidebands of data

    @cached_property
    def background(self) -> BackgroundModel:
        return build_background_model(self.simulation, self.observed)

    def build_workspace(self, signal_name: str | None = None) -> Workspace:
        """Return the workspace of one signal, or by default of the sum of all."""
        signals = {name: item.sums for name, item in self.signals.items() if signal_name in (None, name)}
        return build_workspace(self.background, signals, pair_variations(self.variation_names), self.observed)

    def compute_limits(self, signal_name: str | None = None) -> Limits:
        return compute_limits(self.build_workspace(signal_name), self.observed is not None)

    def compute_signal_limits(self) -> dict[str, Limits]:
        """Return the limits of each signal that has passing jets, if there are several signals."""
        return {
            name: self.compute_limits(name)
            for name, templates in self.signals.items()
            if len(self.signals) > 1 and templates.sums[NOMINAL, PASS].max() > 0
        }

    def list_notes(self, limits: Limits) -> list[str]:
        """Return what a reader of the `limits` of all signals must know about their inputs."""
        notes = [*self.background.notes, *describe_unpaired_variations(self.variation_names)]
        if self.is_map_of_data:
            notes.append("the model was fitted on the sidebands of data, so the simulation need not close")
        elif self.background.fails_closure:
            notes.append(
                "the simulated pass histogram contradicts its prediction, so mu is biased; "
                "fit the model on this selection, with the mass as a condition"
            )
        signal_count = sum(templates.sums[NOMINAL, PASS].sum() for templates in self.signals.values())
        excluded_count = limits.with_map_uncertainty.expected * signal_count
        if excluded_count < MIN_EXCLUDED_COUNT:
            notes.append(
                f"the limit is {excluded_count:.2g} passing signal jets, too few for the asymptotic "
                "formulas; use pyhf's toy-based calculator on the workspace"
            )
        for name, templates in self.signals.items():
            if templates.sums[NOMINAL, PASS].max() <= 0:
                notes.append(f"no jet of the signal {name} passes the cut")
            elif compute_efficiency(templates) < compute_efficiency(self.simulation):
                notes.append(
                    f"the signal {name} passes less often than the background; "
                    "check --discriminant and --signal-side"
                )
        return notes

    def build_spectra(self) -> dict[str, RegionSpectra]:
        map_errors = {PASS: self.background.map_errors, FAIL: np.zeros_like(self.background.map_errors)}
        return {
            region: RegionSpectra(
                prediction=self.background.counts[index],
                map_errors=map_errors[index],
                simulation=self.simulation.sums[NOMINAL, index],
                simulation_errors=np.sqrt(self.simulation.squared_sums[NOMINAL, index]),
                signals={name: templates.sums[NOMINAL, index] for name, templates in self.signals.items()},
                observed=None if self.observed is None else self.observed[index],
            )
            for index, region in enumerate(REGIONS)
        }
