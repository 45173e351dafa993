"""The sentences on the blind window and on the map's uncertainty."""

from collections.abc import Mapping

import numpy as np

from unsculpt.evaluation.results import EvaluationResult


def format_blind_windows(results: Mapping[str, EvaluationResult]) -> list[str]:
    """Return one sentence for each distinct blind window."""
    windows = dict.fromkeys(result.blind_window for result in results.values())
    return [
        f"Blinded: the data with {window.low:g} <= {window.variable} <= {window.high:g} enter no count and "
        "no result; --unblind (metrics.unblind) includes them."
        for window in windows
        if window
    ]


def format_map_uncertainties(results: Mapping[str, EvaluationResult]) -> list[str]:
    """Return for each result with replicas the map's largest contribution to the spurious signal."""
    sentences = []
    for result_name, result in results.items():
        contributions = []
        for name, discriminant in result.discriminants.items():
            search = discriminant.flat.search if discriminant.flat else None
            if search and (errors := search.spurious.map_errors) is not None and np.isfinite(errors).any():
                index = np.nanargmax(errors)
                contributions.append((errors[index], name, search.spurious.mass[index], search.rejection))
        if contributions:
            error, name, mass, rejection = max(contributions)
            sentences.append(
                f"The map's uncertainty{f' in {result_name}' if result_name else ''} contributes up to "
                f"{error:.2f} standard errors to the spurious signal: for {name} near {result.mass.name} = "
                f"{mass:.3g} at {100 * rejection:g} % rejection."
            )
    return sentences
