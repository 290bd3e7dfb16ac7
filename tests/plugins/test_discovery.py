"""How plug-ins are found, and how one that fails is reported."""

import importlib.metadata
import sys
import warnings

import pytest

import armpy as ann
from armpy.backends.ref import RefBackend
from armpy.conformance.builder import ModelBuilder
from armpy.tflite import Interpreter
from armpy.tflite.delegate.settings import apply_options

PLUG_IN = "from armpy.backends.ref import RefBackend as BackendFactory"
GOOD = PLUG_IN + "\ndef GetBackendId(): return {!r}"
BAD_IMPORTS = {
    "import no_such_driver": "ModuleNotFoundError: No module named 'no_such_driver'",
    "def (": "SyntaxError",
    "raise OSError('libnpu.so is missing')": "OSError: libnpu.so is missing",
    "raise SystemExit('no licence')": "SystemExit: no licence",
    "": "AttributeError",
}
BAD_FACTORIES = {
    "def BackendFactory(): return 1 / 0": "it cannot be created: ZeroDivisionError",
    "def BackendFactory(): pass": "gives NoneType, not an IBackendInternal",
    "from armpy import IBackendInternal as BackendFactory": "abstract",
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a module as the backend of its name, and starts from a registry that has scanned nothing."""

    def install(name, source):
        (metadata := tmp_path / f"{name}-1.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text(f"[armpy.backends]\n{name} = {name}:BackendFactory\n")
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        sys.modules.pop(name, None)

    monkeypatch.setattr("armpy.backends.registry._REGISTRY", ann.BackendRegistry())
    return install


def placement(backends):
    model = ModelBuilder()
    model.op("NEG", [model.input((2,))])
    interpreter = Interpreter(model_content=model.build(), backends=backends)
    interpreter.allocate_tensors()
    (record,) = interpreter.placement()
    return record


def load(folder):
    return ann.IRuntime(ann.CreationOptions(m_DynamicBackendsPath=str(folder))).GetDeviceSpec().GetSupportedBackends()


def test_entry_points_are_scanned_once_and_only_for_an_unknown_id(install, monkeypatch):
    install("Wanted", PLUG_IN)
    install("Unwanted", PLUG_IN)
    scans, scan = [], importlib.metadata.entry_points
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: scans.append(group) or scan(group=group))
    assert (placement(["CpuAcc", "CpuRef"]).backend, scans) == ("CpuAcc", [])
    assert (placement(["Missing", "Wanted"]).backend, scans) == ("Wanted", ["armpy.backends"])
    assert "Unwanted" not in sys.modules


@pytest.mark.parametrize(("source", "cause"), (BAD_IMPORTS | BAD_FACTORIES).items())
def test_a_broken_package_is_unavailable_with_its_cause_and_the_next_backend_runs(install, source, cause):
    install("Broken", source)
    install("Sound", PLUG_IN)
    assert {"Broken", "Sound", "CpuRef"} - ann.IDeviceSpec().GetSupportedBackends() == {"Broken"}
    record = placement(["Broken", "Sound"])
    assert record.backend == "Sound"
    assert cause in record.refusals["Broken"]


def test_a_package_cannot_replace_a_built_in_backend(install):
    install("CpuRef", "BackendFactory = None")
    assert ann.BackendRegistryInstance().GetBackendIds().count("CpuRef") == 1
    assert ann.BackendRegistryInstance().GetFactory("CpuRef") is RefBackend


def test_a_folder_gives_its_files_and_packages_and_may_be_loaded_again(tmp_path):
    (tmp_path / "one_backend.py").write_text(GOOD.format("File"))
    (package := tmp_path / "two_backend").mkdir()
    (package / "__init__.py").write_text("from .inner import *")
    (package / "inner.py").write_text(GOOD.format("Package"))
    for other in ("setup.py", "Arm_CpuRef_backend.so"):
        (tmp_path / other).write_text("raise ValueError")
    with warnings.catch_warnings(action="error"):
        assert load(tmp_path) == load(tmp_path) >= {"File", "Package"}
    assert placement(["Package"]).backend == "Package"


def test_files_of_one_name_in_two_folders_are_two_backends(tmp_path):
    for name in ("First", "Second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "my_backend.py").write_text(GOOD.format(name))
        assert name in load(tmp_path / name)


@pytest.mark.parametrize(
    ("source", "cause"),
    [*BAD_IMPORTS.items(), ("BackendFactory = dict\ndef GetBackendId(): return 'CpuRef'", "already registered")],
)
def test_a_broken_file_is_a_warning_and_the_rest_load(tmp_path, source, cause):
    (tmp_path / "a_backend.py").write_text(source)
    (tmp_path / "b_backend.py").write_text(GOOD.format("Sound"))
    with pytest.warns(RuntimeWarning, match=f"a_backend.py is not loaded: .*{cause}"):
        assert {"Sound", "CpuRef"} <= load(tmp_path)


def test_a_missing_folder_is_a_warning(tmp_path):
    with pytest.warns(RuntimeWarning, match="missing is not a folder"):
        assert "CpuRef" in load(tmp_path / "missing")


def test_the_delegate_loads_the_folder_before_it_looks_for_backends(tmp_path):
    (tmp_path / "my_backend.py").write_text(GOOD.format("Mine"))
    assert apply_options({"backends": "Mine", "dynamic-backends-path": str(tmp_path)}).backends == ("Mine",)
