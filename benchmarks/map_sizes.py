"""The populations and sample sizes of the benchmarks of a map's true error, and their flags."""

from argparse import ArgumentParser
from collections.abc import Sequence

from measurement import SEEDS
from populations import POPULATIONS

FIT_JET_COUNT = 500_000
TEST_JET_COUNT = 4_000_000


def create_parser(description: str | None, cases: Sequence[str]) -> ArgumentParser:
    """Return a parser whose destinations are the parameters of a benchmark function."""
    parser = ArgumentParser(description=description)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--populations", nargs="+", choices=POPULATIONS, default=tuple(POPULATIONS))
    parser.add_argument("--scale", type=float, default=1, help="the factor of all sample sizes")
    parser.add_argument("--seed-count", type=int, default=len(SEEDS), help="the number of fit samples")
    return parser
