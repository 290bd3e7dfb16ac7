"""Classify a picture with the calls of a LiteRT script. Only the import differs."""

from importlib.resources import files

import numpy as np
from PIL import Image

from armpy.tflite import Interpreter

DATA = files("armpy") / "cli" / "data"

interpreter = Interpreter(model_path=str(DATA / "digits.tflite"), num_threads=2)
interpreter.allocate_tensors()
(source,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()

scale, zero_point = source["quantization"]
pixels = np.asarray(Image.open(str(DATA / "seven.png"))).reshape(source["shape"]) / 255
interpreter.set_tensor(source["index"], np.round(pixels / scale + zero_point).astype(source["dtype"]))
interpreter.invoke()
print(f"top class {interpreter.get_tensor(scores['index']).argmax()}")
