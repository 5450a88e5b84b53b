"""radcomp starts JAX only to search, and uses only its public names."""

import os
import re
import subprocess
import sys
from pathlib import Path

import radcomp as rc

CLOSED_FORMS = """
import sys, numpy as np, pytest, scipy.sparse
import radcomp as rc
from radcomp.cli import main

x, labels = rc.digits()[0][:40] / 128, rc.digits()[1][:40, :3]
linear, kernel = rc.Linear(), rc.Kernel()
classes = [linear, kernel, rc.Finite(), rc.Stumps(), rc.Local(linear, 0.01), rc.Local(kernel, 0.01)]
classes += [rc.Offset(base, 2.0) for base in (linear, kernel, rc.Stumps())]
classes += [rc.Projection(base, 3, heads) for base in (linear, kernel) for heads in ("separate", "joint")]
classes += [rc.Embedding(linear), rc.HammingLoss(linear, labels, "hinge")]
for i, each in enumerate(classes):
    est = rc.estimate(each, x, draws=8, out=f"{i}.npz")
    assert est.exact and rc.verify(f"{i}.npz") and str(rc.load(f"{i}.npz").extend(2)) and rc.upper_bounds(each, x)
rc.estimate(linear, scipy.sparse.csr_array(x), absolute=True, rtol=0.2)
rc.estimate(linear, x[:8], exhaustive=True)
rc.sweep(linear, x, {"n": [10, 20]}, draws=8)
rc.upper_bounds(rc.FNN((4, 4)), x)
cube = rc.Convex(lambda f, x: [f >= 0, f <= 1])
assert "cvxpy" not in sys.modules
for each in (rc.Local(cube, 0.1), rc.Oracle(lambda signs, x: signs)):
    rc.estimate(each, x, draws=2).save("own.npz")
    assert rc.verify("own.npz", model=each)
for line in ("estimate digits --class linear --draws 4096 --out r.npz", "verify r.npz", "bound digits --class fnn"):
    with pytest.raises(SystemExit, match="0"):
        main(line.split())

with pytest.raises(RuntimeError, match="absent"):
    rc.estimate(rc.FNN((4,)), x)
"""


def test_a_closed_form_starts_no_backend(tmp_path):
    """A backend would take 75% of a GPU's memory. Here none can start, as the last line shows."""
    environment = os.environ | {"JAX_PLATFORMS": "absent"}
    subprocess.run([sys.executable, "-c", CLOSED_FORMS], cwd=tmp_path, env=environment, check=True)


def test_no_private_name_of_jax_is_used():
    private = re.compile(r"\bjax(lib)?(\.\w+)*\._[a-z]|from jax[\w.]* import (.*[ (])?_[a-z]|\bjaxlib\b")
    assert private.search("from jax._src.xla_bridge import backends_are_initialized")
    assert not [path for path in Path(rc.__file__).parent.rglob("*.py") if private.search(path.read_text("utf-8"))]
