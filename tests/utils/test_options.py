import pickle

import pytest

from unsculpt import InputError
from unsculpt.utils.options import Count, Interval, Options


class ExampleOptions(Options):
    bin_count: Count = 1
    mass_range: Interval = (0, 1)


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"bincount": 2}, "unknown key 'bincount'; did you mean 'bin_count'?"),
        ({"bin_count": True}, "bin_count: expected a number, got True"),
        ({"bin_count": 0}, "bin_count: Input should be greater than 0, got 0"),
        ({"mass_range": (200, 50)}, "mass_range: the lower limit must be below the upper one, got 200 to 50"),
    ],
)
def test_from_mapping_names_invalid_key(values, expected_message):
    with pytest.raises(InputError) as error_info:
        ExampleOptions.from_mapping(values)
    assert str(error_info.value) == expected_message
    # A joblib or Dask worker returns the exception as a pickle.
    assert str(pickle.loads(pickle.dumps(error_info.value))) == expected_message


def test_from_mapping_reads_yaml_exponent_as_number():
    assert ExampleOptions.from_mapping({"bin_count": "1e5"}).bin_count == 100_000
