"""The known file layouts of layouts.toml: the column names, units and sentinels of each experiment."""

import re
import tomllib
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Literal

from unsculpt.io.expressions import is_valid_expression, split_name
from unsculpt.utils.options import Options

LAYOUTS_PATH = Path(__file__).with_suffix(".toml")


class ConstituentLayout(Options):
    """How a layout stores its jets' particles. By default each entry is one jet, with lists of them."""

    particles: tuple[tuple[str, ...], ...]
    """For each collection, expressions for pT, eta, phi and, with `references`, the identifier."""
    numbered: int | None = None
    """The maximum number of particles, if particle {i} is stored in separate columns."""
    jet_pt: str | None = None
    """The jets' pT, if each entry is an event with one list of particles for all of its jets."""
    links: tuple[str, str] | None = None
    """For each constituent, the index of the jet and the index of the particle within the event."""
    references: str | None = None
    """A TRefArray of each jet's constituents."""

    @property
    def expressions(self) -> list[str]:
        """The expressions that a file must support."""
        particles = [template.format(i=0) for collection in self.particles for template in collection]
        optional_expressions = (self.jet_pt, *(self.links or ()), self.references)
        return particles + [expression for expression in optional_expressions if expression]


class Layout(Options):
    """One entry of layouts.toml. Patterns are regular expressions that match a whole column name."""

    title: str
    recognised_by: tuple[str, ...]
    """Patterns that must each match a column."""
    unit: Literal["GeV", "MeV"]
    shown: str = ".*"
    """The pattern of the columns that `inspect` lists."""
    mass: tuple[str, ...] = ()
    pt: tuple[str, ...] = ()
    phi: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """For the columns that match each pattern, the azimuth of their jet.

    It may refer to the groups of the pattern, and to {index}: the list index that selects the jet, if any.
    """
    weight: tuple[str, ...] = ()
    background: tuple[str, ...] = ()
    """Selections of the background rows."""
    classes: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Selections of the jets of each signal class, by its name in the workflow's `samples`."""
    background_flags: str | None = None
    """The pattern of one-hot label columns that mark the background, if their names vary."""
    scores: tuple[str, ...] = ()
    """Patterns of the tagger scores, in order of preference."""
    features: tuple[str, ...] = ()
    """Expressions that `inspect` suggests if the file has no tagger score."""
    sentinels: dict[str, tuple[float, ...]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The sentinel codes of the columns that match each pattern."""
    zero_when_missing: tuple[str, ...] = ()
    """Patterns of scores that are all zero for an untagged jet."""
    constituents: tuple[ConstituentLayout, ...] = ()
    """Alternative ways in which the files store constituents."""

    def get_sentinels(self, column: str) -> list[float]:
        """Return the sentinel codes that the layout declares for `column`."""
        return [
            code
            for pattern, codes in self.sentinels.items()
            if re.fullmatch(pattern, column)
            for code in codes
        ]

    def list_phi_expressions(self, column: str, item_index: int | None) -> list[str]:
        """Return the candidates for the azimuth of the jet that `column[item_index]` describes."""
        index = "" if item_index is None else f"[{item_index}]"
        return [
            match.expand(template.format(index=index))
            for pattern, template in self.phi.items()
            if (match := re.fullmatch(pattern, column))
        ]

    def get_unit(self, expression: str) -> str | None:
        """Return the unit if `expression` is exactly one of the layout's masses or momenta, else None."""
        kinematics = [split_name(source)[1] for source in (*self.mass, *self.pt)]
        return self.unit if expression in kinematics else None

    def has_constituents(self, columns: Collection[str]) -> bool:
        """Return whether `columns` include all that one of the constituent layouts requires."""
        return any(
            all(is_valid_expression(expression, columns) for expression in storage.expressions)
            for storage in self.constituents
        )


@cache
def load_layouts() -> dict[str, Layout]:
    """Return the known layouts by name, in order of precedence."""
    entries = tomllib.loads(LAYOUTS_PATH.read_text("utf-8"))
    layouts = {}
    for name, entry in entries.items():
        defaults = entries.get(entry.pop("extends", None), {})
        layouts[name] = Layout.from_mapping(defaults | entry)
    return layouts


def match_columns(pattern: str, columns: Iterable[str]) -> list[str]:
    """Return the `columns` whose whole name matches the regular expression `pattern`."""
    return list(filter(re.compile(pattern).fullmatch, columns))


def detect_layout(columns: Collection[str]) -> Layout | None:
    """Return the first known layout that `columns` match, or None."""
    for layout in load_layouts().values():
        if all(match_columns(pattern, columns) for pattern in layout.recognised_by):
            return layout
    return None
