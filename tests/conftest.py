import json
from typing import NamedTuple

import pytest

from radcomp.cli import main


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
