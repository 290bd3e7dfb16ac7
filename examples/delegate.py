"""Classify a picture in LiteRT, alone and with armpy's delegate. It needs `pip install ai-edge-litert`."""

import timeit
from importlib.resources import files

import numpy as np
from ai_edge_litert.interpreter import Interpreter, load_delegate
from PIL import Image

import armpy.tflite
from armpy.tflite.delegate import invocation_counts

DATA = files("armpy") / "cli" / "data"
picture = (np.asarray(Image.open(str(DATA / "seven.png")), np.int16) - 128).astype(np.int8)

delegate = load_delegate(armpy.tflite.delegate_path(), {"backends": "CpuAcc,CpuRef", "logging-severity": "info"})

for label, delegates in (("LiteRT alone", []), ("with armpy", [delegate])):
    interpreter = Interpreter(model_path=str(DATA / "digits.tflite"), experimental_delegates=delegates)
    interpreter.allocate_tensors()
    (source,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.set_tensor(source["index"], picture.reshape(source["shape"]))
    seconds = min(timeit.repeat(interpreter.invoke, number=1, repeat=200))
    print(f"{label}: {1e6 * seconds:.1f} us, top class {interpreter.get_tensor(scores['index']).argmax()}")

print(f"delegated partitions ran: {sum(invocation_counts())} times")
