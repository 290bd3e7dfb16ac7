"""FlatBuffers, read and written by tables of fields. `fields.py` has their notation."""
