"""The decoder reads what the `flatbuffers` package writes, and nothing outside its buffer. So does the writer."""

import gc
import sys
from unittest import mock

import flatbuffers
import numpy as np
import pytest

from armpy.conformance.compare import open_in_armpy, open_in_litert, run
from armpy.errors import ParseException
from armpy.flatbuffer.reader import MALFORMED, FlatBuffer
from armpy.flatbuffer.writer import Table, packed
from armpy.tflite import writer

from ..cpu.guards import guarded_copy

SCALARS = {"b": ("Int8", -5), "B": ("Uint8", 250), "?": ("Bool", True), "i": ("Int32", -(2**31)), "f": ("Float32", 1.5)}
SCALARS |= {"I": ("Uint32", 2**32 - 1), "q": ("Int64", -(2**63)), "Q": ("Uint64", 2**64 - 1), "H": ("Uint16", 65535)}
FIELDS = " ".join(f"{code}:{code}" for code in SCALARS) + " text:s bytes:y list:[q] array:<f> absent:i=7 beyond:[t]"


def written():
    builder = flatbuffers.Builder()
    vectors = [builder.CreateString("é"), builder.CreateByteVector(b"\0a")]
    vectors += [builder.CreateNumpyVector(np.int64([-1, 2**40])), builder.CreateNumpyVector(np.float32([1, 2, 3]))]
    builder.StartObject(len(SCALARS) + len(vectors))
    for slot, (kind, number) in enumerate(SCALARS.values()):
        getattr(builder, f"Prepend{kind}Slot")(slot, number, 0)
    for slot, vector in enumerate(vectors, len(SCALARS)):
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
    builder.Finish(builder.EndObject())
    return np.frombuffer(builder.Output(), np.uint8)


def test_every_type_of_field_is_read_as_it_was_written():
    fields = FlatBuffer(memoryview(written())).root(FIELDS)
    assert fields.pop("array").tolist() == [1, 2, 3]
    others = {"text": "é", "bytes": b"\0a", "list": (-1, 2**40), "absent": 7, "beyond": ()}
    assert fields == {code: number for code, (_, number) in SCALARS.items()} | others


@pytest.mark.parametrize("byte", [0, 1, 0x7F, 0x80, 0xFF])
def test_a_damaged_byte_anywhere_is_read_within_the_buffer_or_refused(byte):
    refused = 0
    for place in range(len(content := written())):
        damaged = content.copy()
        damaged[place] = byte
        try:
            FlatBuffer(memoryview(guarded_copy(damaged))).root(FIELDS)["array"].tobytes()
        except (*MALFORMED, ParseException):
            refused += 1
    assert refused or byte == 0


def test_a_buffer_in_a_cycle_is_collected_cleanly():
    cycle = [FlatBuffer(memoryview(bytes(64)))]
    cycle.append(cycle)
    with mock.patch.object(sys, "unraisablehook") as complain:
        del cycle
        gc.collect()
    assert not complain.called


def test_what_is_written_is_read_back():
    values = FlatBuffer(memoryview(written())).root(FIELDS) | {"beyond": [Table("x:f=0.1"), Table("x:f=0.1", x=0)]}
    content = packed(Table(FIELDS, **values), b"TEST")
    file = FlatBuffer(memoryview(content))
    found = file.root(FIELDS)
    assert content[4:8] == b"TEST"
    assert file.columns(found["beyond"], "x:f=0.1") == {"x": [np.float32(0.1), 0]}
    assert (found["array"].ctypes.data - np.frombuffer(content, np.uint8).ctypes.data) % 16 == 0
    np.testing.assert_equal(found | {"beyond": ()}, values | {"beyond": ()})


@pytest.mark.parametrize(("kind", "value"), [("I", -1), ("b", 128), ("[i]", [0, 2**31]), ("i", 0.5), ("[q]", [2**70])])
def test_a_number_that_its_field_cannot_hold_is_refused(kind, value):
    with pytest.raises(OverflowError):
        packed(Table(f"x:{kind}", x=value), b"TEST")


def test_weights_past_a_flatbuffers_limit_follow_it(m, monkeypatch):
    m.op("FULLY_CONNECTED", [m.input((2, 3)), m.constant((5, 3)), m.constant((5,))])
    (feed,), inside = m.feeds(), m.build()
    monkeypatch.setattr(writer, "_MOST_BYTES_INSIDE", 16)
    assert m.build() != inside
    for engine in (open_in_litert, open_in_armpy):
        np.testing.assert_equal(run(engine(m.build()), feed), run(engine(inside), feed))
