"""The manual is true: its examples run, the output that it shows is real, and its links lead somewhere.

A page's ``python`` and ``sh`` blocks run in order in an empty folder. A block fenced as ``text output`` shows lines
that the example before it prints.
"""

import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path
from textwrap import dedent

import matplotlib.pyplot as plt
import pytest

import radcomp as rc

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"(?<![\w./-])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
EXAMPLES = ("python", "sh")


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks(page):
    """The language, code and first line of each fenced block."""
    text = page.read_text(encoding="utf-8")
    return [(m[1], dedent(m[2]), text.count("\n", 0, m.start(2))) for m in FENCE.finditer(text)]


def run_shell(script, cli):
    """``radcomp`` runs in this process, where pages share compiled programs, unless the line needs a shell."""
    printed = ""
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if not words or words[0] in ("make", "pip"):
            continue
        if words[0] == "radcomp" and not any(word[:1] in ("|", "<", ">", "&") for word in words):
            run = cli(*map(Verbatim, words[1:]))
            assert run.code == 0, f"{line}\n{run.err}"
            printed += run.err + run.out
        else:
            printed += subprocess.check_output(["bash", "-eo", "pipefail", "-c", line], encoding="utf-8")
    return printed


class Verbatim:
    """An argument that the ``cli`` fixture must not split."""

    def __init__(self, word):
        self.word = word

    def __str__(self):
        return self.word


def same_line(shown, printed):
    """The same words, and numbers within 2%: a search may end a little differently on another processor."""
    words, numbers = [], []
    for line in (shown, printed):
        words.append(NUMBER.sub("#", line).split())
        numbers.append([float(number) for number in NUMBER.findall(line)])
    return words[0] == words[1] and numbers[0] == pytest.approx(numbers[1], rel=0.02)


def check_output(shown, printed):
    """The lines shown must be among those printed, in order. Rules, and "…" for lines left out, are skipped."""
    remaining = iter(printed.splitlines())
    for line in shown.splitlines():
        if line.strip(" ─…"):
            assert any(same_line(line, real) for real in remaining), f"{line!r} is not in:\n{printed}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(kind in EXAMPLES for kind, *_ in blocks(page))], ids=name_of
)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    names, printed = {"__name__": "__main__"}, ""
    for kind, code, line in blocks(page):
        if kind == "python":
            if "import torch" in code:
                pytest.importorskip("torch")
            exec(compile("\n" * line + code, str(page), "exec"), names)  # tracebacks point into the page
            printed = capsys.readouterr().out
        elif kind == "sh":
            printed = run_shell(code, cli)
        elif kind == "text output":
            check_output(code, printed)
    plt.close("all")


def test_wrong_output_is_noticed():
    check_output("lower  0.0188  at 95%\n…\nupper 2", "lower 0.01878 at 95%\nrows 5\nupper 2")
    for wrong in ("lower 0.0195", "upper 0.01878", "theorem-5.41 1"):
        with pytest.raises(AssertionError):
            check_output(wrong, "lower 0.01878\ntheorem-5.4 1")


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_every_page_and_notebook_is_listed_in_a_readme():
    listed = {(page.parent / link).resolve() for page in PAGES if page.name == "README.md" for link in links(page)}
    assert {*PAGES[1:], *ROOT.glob("notebooks/*.ipynb")} <= listed


def test_the_manual_can_be_read_in_an_evening():
    pages = [PAGES[0], *ROOT.glob("docs/*.md")]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) <= 25_000


def test_citation_has_this_version():
    assert f"\nversion: {rc.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
