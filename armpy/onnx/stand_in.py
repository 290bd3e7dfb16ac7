"""Let libraries that import onnxruntime get armpy.onnx."""

from __future__ import annotations

import sys
from types import ModuleType

from armpy import errors

_ERRORS = {
    "Fail": errors.ArmnnException,
    "InvalidArgument": errors.InvalidArgumentException,
    "InvalidGraph": errors.ParseException,
    "InvalidProtobuf": errors.ParseException,
    "NoSuchFile": errors.FileNotFoundException,
    "NotImplemented": errors.UnimplementedException,
    "RuntimeException": errors.RuntimeException,
    "EPFail": errors.BackendUnavailableException,
}


def replace_onnxruntime() -> None:
    """From now on, in this process, `import onnxruntime` gives armpy.onnx. Call it before anything imports that."""
    own = sys.modules["armpy.onnx"]
    if sys.modules.setdefault("onnxruntime", own) is not own:
        raise errors.RuntimeException("onnxruntime is imported already; call replace_onnxruntime() before that import")
    # Libraries take the exceptions, and some the classes, from the modules inside it.
    package = vars(own)["capi"] = sys.modules["onnxruntime.capi"] = ModuleType("onnxruntime.capi")
    package.__path__ = []
    for name in ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection"):
        inner = vars(package)[name] = sys.modules[f"onnxruntime.capi.{name}"] = ModuleType(f"onnxruntime.capi.{name}")
        vars(inner).update({public: getattr(own, public) for public in own.__all__}, **_ERRORS)
