import collections
import os
import signal
import zlib
from pathlib import Path

import pytest

import armpy.tflite.operators  # noqa: F401 - the built-in translations, which every test starts with
from armpy.backends.registry import BackendRegistryInstance
from armpy.conformance.builder import ModelBuilder
from armpy.errors import BackendUnavailableException
from armpy.tflite.registry import TRANSLATIONS

from .opencl.promises import promised_placement  # noqa: F401 - a fixture

BUILT_IN_BACKENDS = ("CpuRef", "CpuAcc", "GpuAcc")
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")  # or PoCL compiles again for each work-group size


def pytest_addoption(parser):
    parser.addoption("--backend", action="append", help="test this backend only; by default, every built-in one")
    parser.addoption("--seeds", type=int, default=2, help="how many random sizes each sweep in tests/cpu tries")
    parser.addoption("--wide", action="store_true", help="run all of the tests marked `wide`, not a quarter of them")
    parser.addoption("--share", nargs=2, type=int, metavar=("K", "N"), help="run share K of N of each test's cases")


def is_available(backend_id):
    try:
        BackendRegistryInstance().GetFactory(backend_id)()
    except BackendUnavailableException:
        return False
    return True


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it for background jobs
    for backend_id in config.option.backend or ():
        if not is_available(backend_id):
            raise pytest.UsageError(f"the backend {backend_id} is not available")
    config.option.backend = config.option.backend or list(filter(is_available, BUILT_IN_BACKENDS))


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", metafunc.config.option.backend, indirect=True)


def name_hash(item):
    return zlib.crc32(item.name.encode())


def share_of(items, number, count):
    """Every test keeps at least one case, and the shares together have them all."""
    cases = collections.defaultdict(list)
    for item in sorted(items, key=name_hash):
        cases[item.nodeid.partition("[")[0]].append(item)
    return {item for each in cases.values() for item in each[number % len(each) :: count]}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Always the same quarter of the wide tests, unless they were asked for by path or by name."""
    kept = set(items)
    if not (config.option.wide or config.option.keyword or config.option.file_or_dir):
        kept -= {item for item in items if item.get_closest_marker("wide") and name_hash(item) % 4}
    if config.option.share:
        kept &= share_of(items, *config.option.share)
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


@pytest.fixture(autouse=True)
def forget_registrations():
    before = dict(TRANSLATIONS)
    yield
    TRANSLATIONS.clear()
    TRANSLATIONS.update(before)


@pytest.fixture
def backend(request):
    """The id of each backend under test."""
    if request.param == "GpuAcc":
        request.getfixturevalue("promised_placement")
    return request.param


@pytest.fixture
def m():
    return ModelBuilder()


@pytest.fixture(scope="session")
def shared():
    """The folder of real models and data beside the repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder
