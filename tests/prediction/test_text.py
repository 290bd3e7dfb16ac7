"""Text gives the same numbers however it was saved, or is refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy.prediction.errors import InputError
from armpy.prediction.inputs.text import read_text
from armpy.value import Value


def read(text, count):
    content = text if isinstance(text, bytes) else text.encode()
    return read_text("a.csv", content, Value((count,), np.float32))[0].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\n-3,4.25",
        "Sensor 3\n\nx 1,x 2\n1.5,2\n-3,4.25\n,\nEnd of file",
        "sep=;\n1,5;2\n-3;4,25",
        "sep=|\r\na|b\r\n1.5|2\r\n-3|4.25",
        '"1,5","2"\n"-3","4,25"',
        "1,5\t2\n\N{MINUS SIGN}3\t4,25",
        "1,5\n2\n-3\n4,25",
        ",0,1\n0,1.5,2\n1,-3,4.25",
        "0,1\n1.5,2\n-3,4.25",
        ";x;y\n1;1,5;2\n2;-3;4,25",
        "time,x,y\n2026-01-02 09:00,1.5,2\n2026-01-02 09:01,-3,4.25",
        "1,5;2;checked\n-3;4,25;checked",
        "[[1.5, 2],\n [-3, 4.25]]",
        "Température\n1.5 2 -3 4.25".encode("cp1252"),
    ],
)
def test_the_count_makes_the_meaning_plain(text):
    assert read(text, 4) == [1.5, 2, -3, 4.25]


@pytest.mark.parametrize(
    ("text", "count", "message"),
    [
        ("1,234\n5,678", 2, "has 4 values"),
        ("0,7\n1,9", 2, "and also"),
        ("1,2,x\n4,5,6\n7,8,9", 6, "line 1: 'x' is not a number"),
        ("1\nn/a\n3", 2, "line 2: 'n/a' is not a number"),
        ("1,,3.5\n4,5,6", 6, "has 5 values"),
        ("1.234,5;2", 2, "has 3 values"),
        ("1\nx", 2, "besides line 2, which has 'x'"),
        ("1 2".encode("utf-16"), 2, "not UTF-8"),
    ],
)
def test_what_could_be_misread_is_refused(text, count, message):
    with pytest.raises(InputError, match=message):
        read(text, count)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.integers(-9999, 9999).map(lambda n: n / 8)] * 2), min_size=1, max_size=4),
    st.sampled_from(["", "a;b\n", "A title\nfirst;second\n", "sep=;\n"]),
    st.sampled_from(".,"),
)
def test_a_spreadsheets_rows_come_back(rows, heading, point):
    text = heading + "\r\n".join(";".join(f"{cell:.8g}".replace(".", point) for cell in row) for row in rows)
    assert read(text, 2 * len(rows)) == np.ravel(rows).tolist()
