"""Stream tables through a model, into the partial results of `unsculpt templates`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unsculpt.core.scores import Discriminant, index_discriminants
from unsculpt.datasets.input_schema import METADATA_KEY, InputSchema
from unsculpt.datasets.inputs import SampleSource
from unsculpt.datasets.loader import check_tables, evaluate_inputs, stream_scores
from unsculpt.datasets.row_blocks import RowBlock
from unsculpt.datasets.variations import Variation, parse_variations
from unsculpt.decorrelate.loading import load
from unsculpt.errors import InputError
from unsculpt.io.expressions import to_boolean
from unsculpt.io.files import open_table
from unsculpt.io.json_files import read_result, write_json
from unsculpt.io.sources import Source
from unsculpt.search.cuts import Cut
from unsculpt.search.options import TemplateOptions
from unsculpt.search.replicas import compute_replica_shifts
from unsculpt.search.score_histogram import ScoreHistogram
from unsculpt.search.templates import NOMINAL, SampleTemplates
from unsculpt.stages.template_files import CutDescription, Cuts, PartialScores, PartialTemplates
from unsculpt.stages.template_merging import get_visible_roles, select_sources
from unsculpt.utils.options import OptionError
from unsculpt.utils.progress import create_progress_bar


@dataclass(frozen=True)
class _Jets:
    """N jets that pass the selection and lie inside the mass range."""

    scores: np.ndarray  # (N, K)
    conditions: np.ndarray  # (N, C)
    tie_keys: np.ndarray | None
    bin_indices: np.ndarray
    weights: np.ndarray  # not normalized

    def select_rows(self, indices: np.ndarray) -> "_Jets":
        return replace(
            self, **{name: array[indices] for name, array in vars(self).items() if array is not None}
        )


class TemplateFiller:
    """One discriminant of a stored model, with the selection and the binning of the templates."""

    def __init__(self, model_path: Path, options: TemplateOptions) -> None:
        self._model = load(model_path, "cpu")
        if not self._model.replica_count:
            raise InputError(
                f"the model {model_path} has no replicas, which give the uncertainty of its map; "
                "fit it with --replicas N"
            )
        self._options = options
        overrides = options.model_dump(include={"scores", "conditions", "tie_key"})
        self._schema = InputSchema.from_metadata(self._model.metadata, overrides)
        self._variations = parse_variations(options.vary)
        self._edges = np.linspace(*options.mass_range, options.bins + 1)
        self._name, self._discriminant = self._select_discriminant()
        self._direction = self._select_direction()
        flat_rejection = self._model.only_flat_rejection
        for rejection in options.rejections:
            if flat_rejection not in (None, rejection):
                raise OptionError(
                    "rejections", f"must be {flat_rejection}, the model's only flat cut, got {rejection:g}"
                )

    def _select_discriminant(self) -> tuple[str, Discriminant]:
        has_classes = self._model.pipeline.decoder.is_multiclass
        discriminants = index_discriminants(self._schema.columns.score_names, has_classes)
        name = self._options.discriminant
        if name is None and len(discriminants) == 1:
            (name,) = discriminants
        if name not in discriminants:
            received = "none" if name is None else repr(name)
            raise OptionError("discriminant", f"must be one of {', '.join(discriminants)}, got {received}")
        return name, discriminants[name]

    def _select_direction(self) -> int:
        """Return 1 if the jets above the cut pass, and -1 if those below do."""
        directions = self._model.directions(len(self._schema.columns.scores))
        default = int(directions[self._discriminant.column_index])
        side = self._options.signal_side
        direction = default if side is None else 1 if side == "above" else -1
        if direction != default and self._model.only_flat_rejection:
            raise OptionError("signal_side", f"must be the side on which the model is flat, got {side!r}")
        return direction

    def check_tables(self, sources: Sequence[SampleSource]) -> None:
        """Open every table before any is read, so that an invalid one is reported at once."""
        columns = self._schema.columns
        for is_data in (False, True):
            check_tables(
                [source for source in sources if (source.sample.role == "data") == is_data],
                [
                    *columns.inputs,
                    columns.tie_key,
                    *self._list_expressions([] if is_data else self._variations),
                ],
                self._options.tree,
                self._schema.fitted_tree,
                None if is_data else self._options.weight,
            )

    def histogram_scores(self, sources: Sequence[SampleSource]) -> PartialScores:
        """Return the histogram of the discriminant for each sample of `sources`."""
        histograms = {source.sample.name: ScoreHistogram() for source in sources}
        for source, _, jets in self._iterate_jets(sources, [], "finding the cut"):
            name = source.sample.name
            histograms[name] = histograms[name].add_values(self._compute_values(jets), jets.weights)
        return PartialScores(list(map(str, sources)), histograms)

    def fill_templates(self, sources: Sequence[SampleSource], cuts: Sequence[Cut]) -> PartialTemplates:
        """Return the templates of each sample of `sources`, at each of `cuts`."""
        sizes = (len(self._variations), self._model.replica_count, self._options.bins)
        names = dict.fromkeys(source.sample.name for source in sources)
        samples = {name: [SampleTemplates.create_empty(*sizes) for _ in cuts] for name in names}
        for source, variation_index, jets in self._iterate_jets(sources, self._variations, "filling"):
            values = self._compute_values(jets)
            working_points = list(zip(samples[source.sample.name], cuts, strict=True))
            for templates, cut in working_points:
                templates.fill_variation(variation_index, jets.bin_indices, values, jets.weights, cut)
            if variation_index == NOMINAL and source.sample.role == "background":
                self._fill_replicas(working_points, jets, values)
        return PartialTemplates(list(map(str, sources)), list(map(self._describe_cut, cuts)), samples)

    def _fill_replicas(
        self, working_points: list[tuple[SampleTemplates, Cut]], jets: _Jets, values: np.ndarray
    ) -> None:
        def compute_values(rows: np.ndarray, replica_index: int) -> np.ndarray:
            return self._compute_values(jets.select_rows(rows), replica_index)

        cuts = [cut for _, cut in working_points]
        shape = (self._model.replica_count, self._options.bins)
        all_shifts = compute_replica_shifts(
            compute_values, values, jets.bin_indices, jets.weights, cuts, shape
        )
        for (templates, _), shifts in zip(working_points, all_shifts, strict=True):
            templates.replica_shifts[:] += shifts

    def _compute_values(self, jets: _Jets, replica_index: int | None = None) -> np.ndarray:
        """Return the flat discriminant, signed so that signal lies above a cut; NaN for unscored jets."""
        if not len(jets.weights):
            return np.empty(0)
        flat_scores = self._model.transform(
            jets.scores, jets.conditions, tie_key=jets.tie_keys, replica_index=replica_index
        )
        score_kind = self._model.pipeline.decoder.kind
        return self._direction * self._discriminant.compute_values(flat_scores, score_kind)

    def _list_expressions(self, variations: Sequence[Variation]) -> list[str]:
        varied = [expression for variation in variations for expression in variation.expressions]
        return [self._options.mass, *filter(None, [self._options.where]), *varied]

    def _iterate_jets(
        self, sources: Sequence[SampleSource], variations: Sequence[Variation], label: str
    ) -> Iterator[tuple[SampleSource, int, _Jets]]:
        with create_progress_bar(label, len(sources), "file") as progress_bar:
            for source in sources:
                for variation_index, jets in self._read_table(source, variations):
                    yield source, variation_index, jets
                progress_bar.update()

    def _read_table(
        self, source: SampleSource, variations: Sequence[Variation]
    ) -> Iterator[tuple[int, _Jets]]:
        """Yield the jets of each block: the nominal ones, and for simulation those of each variation."""
        schema, options = self._schema, self._options
        is_data = source.sample.role == "data"
        variations = [] if is_data else variations
        further_weights = [options.weight] if options.weight and not is_data else []
        weight_factors = (*filter(None, [source.sample.weight]), *further_weights)
        variable_inputs = [*schema.columns.inputs, *self._list_expressions([]), *further_weights]
        expressions = [*self._list_expressions(variations), *weight_factors]
        with open_table(source, options.tree, schema.fitted_tree) as reader:
            for scores, conditions, block in stream_scores(reader, schema, expressions):
                block = replace(block, weight_factors=weight_factors)
                # The nominal key, so that a variation changes nothing but its columns.
                tie_keys = block.evaluate_unmasked(schema.columns.tie_key) if schema.columns.tie_key else None
                yield NOMINAL, self._select_jets(block, scores, conditions, tie_keys)
                for index, variation in enumerate(variations, 1):
                    varied = variation.vary_block(block, variable_inputs, schema.sentinels)
                    yield index, self._select_jets(varied, *evaluate_inputs(varied, schema), tie_keys)

    def _select_jets(
        self, block: RowBlock, scores: np.ndarray, conditions: np.ndarray, tie_keys: np.ndarray | None
    ) -> _Jets:
        mass: np.ndarray = block.evaluate_masked([self._options.mass], self._schema.sentinels)[0]
        mask = (self._edges[0] <= mass) & (mass < self._edges[-1])
        if self._options.where:
            mask &= to_boolean(block.evaluate_unmasked(self._options.where))
        bin_indices = np.searchsorted(self._edges, mass, "right") - 1
        jets = _Jets(scores, conditions, tie_keys, bin_indices, block.evaluate_weights())
        jets = jets.select_rows(np.flatnonzero(mask))
        if invalid_count := np.count_nonzero(~np.isfinite(jets.weights)):
            raise InputError(
                f"{block.path}: the weight {' * '.join(block.weight_factors)!r} must be finite, "
                f"got {invalid_count} selected rows in which it is not"
            )
        return jets

    def _describe_cut(self, cut: Cut) -> CutDescription:
        schema = self._schema
        units = dict(zip(schema.columns.condition_expressions, schema.units, strict=False))
        return CutDescription(
            rejection=cut.rejection,
            discriminant=self._name,
            direction=">" if self._direction > 0 else "<",
            value=float(self._discriminant.convert_values(np.array(self._direction * cut.value))),
            mass_unit=units.get(self._options.mass),
            fit_selection=self._model.metadata.get(METADATA_KEY, {}).get("columns", {}).get("where"),
            is_map_of_data=self._model.options.blind_range is not None,
        )


def write_score_histograms(
    sources: Sequence[Source], model_path: Path, output_path: Path, options: TemplateOptions
) -> None:
    """Write the histograms of the discriminant for the background tables among `sources`, as .npz."""
    filler = TemplateFiller(model_path, options)
    background = select_sources(sources, ["background"])
    filler.check_tables(background)
    filler.histogram_scores(background).save(output_path)


def write_partial_templates(
    sources: Sequence[Source],
    model_path: Path,
    cuts_path: Path,
    output_path: Path,
    options: TemplateOptions,
    *,
    unblind: bool = False,
) -> None:
    """Write the templates of `sources` at the cuts of `write_cuts`, as JSON; data only with `unblind`."""
    filler = TemplateFiller(model_path, options)
    visible = select_sources(sources, get_visible_roles(unblind))
    filler.check_tables(visible)
    write_json(output_path, filler.fill_templates(visible, read_result(Cuts, cuts_path).cuts))
