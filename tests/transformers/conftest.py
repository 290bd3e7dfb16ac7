from ..cpu.conftest import drawn, model, pytest_generate_tests  # noqa: F401 - fixtures, and the hook for their seeds
