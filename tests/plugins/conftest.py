import pytest

import armpy as ann


@pytest.fixture(autouse=True)
def registry():
    """Whatever a test registers is gone after it."""
    registry = ann.BackendRegistryInstance()
    before = set(registry.GetBackendIds())
    yield registry
    for name in set(registry.GetBackendIds()) - before:
        registry.Deregister(name)


@pytest.fixture
def sample_folder(pytestconfig):
    return pytestconfig.rootpath / "examples" / "sample_backend"


@pytest.fixture
def runtime(registry, sample_folder):
    """A runtime that has the sample backend, whether or not that is installed."""
    installed = registry.IsBackendRegistered("SampleAcc")
    return ann.IRuntime(ann.CreationOptions(m_DynamicBackendsPath="" if installed else str(sample_folder)))


@pytest.fixture
def run(runtime):
    """Runs an optimized network on each list of inputs. Returns each run's results, and the steps of the last."""

    def run(optimized, *feeds, profile=False):
        network_id, _ = runtime.LoadNetwork(optimized, ann.INetworkProperties(profilingEnabled=profile))
        infos = [runtime.GetOutputTensorInfo(network_id, index) for index in range(optimized.GetNumOutputs())]
        results = []
        for feed in feeds:
            outputs = ann.make_output_tensors(enumerate(infos))
            runtime.EnqueueWorkload(network_id, enumerate(feed), outputs)
            results.append(ann.workload_tensors_to_ndarray(outputs))
        steps = runtime.GetProfiler(network_id).steps()
        return results, [(step.backend, step.events[0].kernel) for step in steps]

    return run
