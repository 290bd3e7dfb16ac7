import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.serialize import written
from armpy.flatbuffer.writer import Table, packed


@pytest.fixture
def echo():
    """A model whose output is its input."""

    def build(shape, type="float32", **traits):
        model = ModelBuilder()
        model.op("RESHAPE", [model.input(shape, type, **traits), list(shape)])
        return model

    return build


@pytest.fixture
def giving():
    """A model that takes a picture, and gives these arrays whatever it shows."""

    def build(*arrays, shape=(1, 64, 64, 3)):
        model = ModelBuilder()
        model.input(shape)
        model.output(*(model.op("NEG", [-np.float32(array)]) for array in arrays))
        return model

    return build


@pytest.fixture
def described():
    """A model's bytes with TFLite metadata for its tensors, and packed files. The fields are the published schema's."""

    def tensor(name="", content=None, units=(), files=()):
        def union(tag, fields, values):
            return Table("tag:B value:t", tag=tag, value=Table(fields, **values))

        return Table(
            "name:s description:s dimension_names:[t] content:t process_units:[t] stats:t associated_files:[t]",
            name=name,
            content=content and union(*content),
            process_units=[union(*unit) for unit in units],
            associated_files=[Table("name:s description:s type:b", name=file, type=2) for file in files],
        )

    def build(model, inputs=(), outputs=(), files=(), detector=None):
        custom = [Table("name:s data:y", name="DETECTOR_METADATA", data=packed(detector, b"V001"))] if detector else []
        sides = {"inputs": [tensor(**each) for each in inputs], "outputs": [tensor(**each) for each in outputs]}
        subgraph = Table("name:s description:s inputs:[t] outputs:[t] - - - - - custom:[t]", custom=custom, **sides)
        root = Table("name:s description:s version:s subgraphs:[t]", name="A model", subgraphs=[subgraph])
        writer = written([model])
        writer.metadata("TFLITE_METADATA", np.frombuffer(packed(root, b"M001"), np.uint8))
        file = io.BytesIO(writer.content())
        with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
            for name, content in dict(files).items():
                archive.writestr(name, content)
        return file.getvalue()

    return build


@pytest.fixture
def wide():
    """A letterbox of 64 pixels has it a quarter of its size, between bars of 16."""
    return Image.new("RGB", (256, 128), (0, 51, 255))
