import gc
import json
import os
from importlib.metadata import version
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from radcomp.cli import main

# Property tests get the same examples everywhere. Hypothesis is pinned for that, and may not mix in the constants of
# local modules, which depend on what was imported before and on where the package is installed.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
providers._get_local_constants = providers.Constants


def pytest_configure(config):
    """The tests compile thousands of programs and run each briefly, so XLA should optimise little, and each only once.

    The variables reach the workers, notebooks and commands too. `make check-wheel` runs with XLA's defaults.
    """
    flags = "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
    if version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it has dropped
        flags += " --xla_cpu_use_fusion_emitters=false"
    os.environ.setdefault("XLA_FLAGS", flags)
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # each worker has one core, on which PyTorch's threads would spin
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name


def pytest_collection_finish():
    """Tracing makes many objects, and each collection of garbage would visit those of all the libraries again."""
    gc.freeze()
    gc.set_threshold(50_000)


class Run(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code in (0, 1), self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    """Commands that run as processes must not write to the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cli(capsys):
    """Run the command: a string is split on spaces, and paths are passed whole."""

    def run(*parts):
        with pytest.raises(SystemExit) as stop:
            main([word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])])
        return Run(stop.value.code, *capsys.readouterr())

    return run
