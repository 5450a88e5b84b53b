"""The examples in docstrings run, and those after >>> print what they show. They may use ``rc`` and ``np``."""

import ast
import doctest
import re
from pathlib import Path
from textwrap import dedent

import matplotlib.pyplot as plt
import numpy as np
import pytest

import radcomp as rc
from radcomp.studies import audit

PACKAGE = Path(rc.__file__).parent
FENCED = re.compile(r"^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


def examples():
    for path in sorted(PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            text = ast.get_docstring(node) if isinstance(node, DOCUMENTED) else None
            if text and (">>>" in text or FENCED.search(text)):
                yield pytest.param(text, id=f"{path.relative_to(PACKAGE).with_suffix('')}:{getattr(node, 'name', '')}")


@pytest.mark.parametrize("text", list(examples()))
def test_an_example_runs(text, tmp_path, monkeypatch):
    if "import torch" in text:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(audit, "STATEMENTS", audit.STATEMENTS[1:4])  # the audit's own test runs the slow ones
    Path("patients.csv").write_text("id,age,dose,cured,relapsed\n1,61,2.5,1,0\n2,47,1.5,0,0\n3,55,4,1,1\n")
    names = {"rc": rc, "np": np}
    for code in FENCED.findall(text):
        exec(dedent(code), names)
    report = []
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, names, "", "", 0), out=report.append
    )
    plt.close("all")
    assert not outcome.failed, "".join(report)
