import gzip

import numpy as np
import pytest
from helpers import read_expressions

from unsculpt import InputError

PLAIN_CSV = "id,mass,pt\na,1864.5,2\nb,1.25,\nc,-3e2,7\n"
CSV_VARIANTS = {
    "plain": PLAIN_CSV,
    "windows": "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
    "carriage returns": PLAIN_CSV.replace("\n", "\r"),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "semicolons and decimal commas": PLAIN_CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,mass,pt\na,"1.864,5",2\nb,"1,25",\nc,-300,7\n',
    "thousands": 'id,mass,pt\na,"1,864.5",2\nb,1.25,NA\nc,\u2212300,7\n',
    "spaces": PLAIN_CSV.replace(",", " , "),
    "title": "Run 2012, magnet up\n\n" + PLAIN_CSV,
    "padded title": "Candidates,,\n,,\n" + PLAIN_CSV,
    "empty rows": PLAIN_CSV.replace("\nb", "\n\n,,\n  \nb") + ",,\n\n",
    "units": PLAIN_CSV.replace("pt\n", "pt\n-,MeV,GeV\n"),
    "comment character": "# " + PLAIN_CSV.rstrip(),
    "trailing commas": PLAIN_CSV.replace("\n", ",\n"),
    "line break in a cell": PLAIN_CSV.replace("\nb,", '\n"b,\nb",'),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_reader_parses_each_variant(variant, tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV_VARIANTS[variant].encode())
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CSV_VARIANTS[variant].encode()))
    for file_name in ("a.csv", "a.csv.gz"):
        np.testing.assert_array_equal(
            read_expressions(tmp_path / file_name, ["mass", "pt"]), [[1864.5, 1.25, -300], [2, np.nan, 7]]
        )


def test_reader_ignores_invalid_utf8_in_other_columns(tmp_path):
    (tmp_path / "a.csv").write_bytes(PLAIN_CSV.replace("b,", "\u00e9,").encode("cp1252"))
    assert read_expressions(tmp_path / "a.csv", ["mass"])[0].tolist() == [1864.5, 1.25, -300]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"id;mass\n1;1,864\n2;1,900\n", "decimals or thousands"),
        (b"pt;mass\n1,25;950\n2,5;1.200\n", "'1.200'.*decimals or thousands"),
        (b"id;mass\n1;1,5\n2;1.5\n", "row 2.*different decimal mark"),
        (b"id,mass\n1,5\n2,five\n", "row 2: 'five' is not a number"),
        (b"id,mass,pt\n1,5,6\n2,5", "line 3 has 2 cells"),
        (b"id,mass\na,5\nTotal,5\n", "row of totals"),
        (b"mass,mass\n1,5\n", "several columns"),
        (b"1,5\n2,6\n", "no row of column names"),
        (b"", "no row of column names"),
        (b"id,mass\n", "no rows"),
        (PLAIN_CSV.encode("utf-16"), "UTF-8"),
    ],
)
def test_reader_rejects_ambiguous_or_invalid_file(content, expected_message, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=expected_message):
        read_expressions(tmp_path / "a.csv", ["mass"])
