import gc
import os
import signal

import pytest

# These files are short. A long one that started last would leave the other processes idle.
LAST = ("tests/records/", "tests/report/", "tests/spec/", "tests/timing/")


def pytest_configure(config):
    """Only `-m gpu` sees a GPU, so that the other tests do the same on every machine."""
    if config.option.markexpr != "gpu":
        os.environ.update(CUDA_VISIBLE_DEVICES="-1", HIP_VISIBLE_DEVICES="-1")
        # Inductor would compile a trial for each instruction set, and then a header of 150 MB.
        os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "1"
        os.environ["TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS"] = "0"
    # Test processes share the cores, where OpenMP's spinning threads slow all of them. Torch reads
    # this when it is imported, which is before any fixture runs.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import stays to the end, so the collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def _has_gpu():
    import torch

    return torch.cuda.is_available()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.nodeid.startswith(LAST))
    needing = [item for item in items if item.get_closest_marker("gpu")]
    if needing and not _has_gpu():
        for item in needing:
            item.add_marker(pytest.mark.skip(reason="no GPU; `make gpu-test` runs it on one"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))


def _refuse_skip(report):
    """CI installs everything, so a skip there is a test that has silently stopped running."""
    if report.skipped and os.environ.get("KBENCH_TEST_NO_SKIPS"):
        reason = str(report.longrepr)
        if "no GPU" not in reason:
            report.outcome, report.longrepr = "failed", f"only `no GPU` may skip: {reason}"
    return report


@pytest.fixture(autouse=True, scope="session")
def _environment(tmp_path_factory):
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        # Or test processes would wait for each other, and for the user's own runs.
        patch.setenv("KBENCH_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        yield
