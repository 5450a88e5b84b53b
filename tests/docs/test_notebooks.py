"""Every notebook runs at its reduced size, and is committed with the outputs of a clean run."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def assert_ran_cleanly(notebook):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert [output for output in outputs if output.output_type == "error"] == []
    assert any("image/png" in output.get("data", {}) for output in outputs)


def test_the_notebooks_are_found():
    assert NOTEBOOKS


@each_notebook
def test_committed_copy_has_a_picture_and_no_error(path):
    notebook = nbformat.read(path, as_version=4)
    assert_ran_cleanly(notebook)
    for cell in notebook.cells:
        assert "execution" not in cell.metadata, "run it with record_timing=False"
        assert all(output.get("name") != "stderr" for output in cell.get("outputs", []))


@each_notebook
def test_the_first_cell_installs_radcomp_only_where_it_is_missing(path, tmp_path, monkeypatch):
    first = next(cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code")

    def installed(folder):
        monkeypatch.chdir(folder)
        shell = Mock()
        names = {"get_ipython": lambda: shell, "input": lambda _: "file:///typed "}
        exec(TransformerManager().transform_cell(first.source), names)
        calls = [call.args for call in shell.run_line_magic.call_args_list]
        return [shlex.split(line.format(**names))[2].partition(" @ ")[2] for magic, line in calls if magic == "pip"]

    assert installed(tmp_path) == []
    monkeypatch.setitem(sys.modules, "radcomp", None)
    assert installed(tmp_path) == ["git+file:///typed"]
    assert installed(path.parent) == [path.parents[1].as_uri()]


@each_notebook
def test_quick_run_has_a_picture_and_no_error(path, tmp_path, monkeypatch):
    for optional in ("torch", "transformers", "peft"):
        if f"import {optional}" in path.read_text(encoding="utf-8") and not find_spec(optional):
            pytest.skip(f"{optional} is not installed")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # a quick run downloads nothing
    monkeypatch.setenv("RADCOMP_QUICK", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)  # any backend but the kernel's own would hide the pictures
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert_ran_cleanly(notebook)
