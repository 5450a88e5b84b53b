"""Figures as files. No display is needed."""

import io
import re
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from radcomp.core.errors import InputError
from radcomp.plot import style
from radcomp.plot.columns import bound_names, settings, under_test
from radcomp.plot.heat_map import tightness
from radcomp.plot.sweeps import sweep

MAKER = "made by radcomp"
FORMATS: dict[str, dict[str, str | None]] = {
    "png": {"Software": MAKER},
    "svg": {"Creator": MAKER, "Date": None},
    "pdf": {"Creator": MAKER, "CreationDate": None},
}
"""Each with the metadata that marks a file as radcomp's, and keeps the time of writing out of it."""
LONGEST_STEM = 80
"""Characters, well within what file systems allow for a name."""


def _stem(name: str, taken: set[str]) -> str:
    """A file name that stays in its folder, and differs from the others even where case is ignored."""
    stem = base = re.sub(r"[^A-Za-z0-9_]+", "-", name)[:LONGEST_STEM].strip("-")
    copy = 1
    while stem.lower() in taken:
        copy += 1
        stem = f"{base}-{copy}"
    taken.add(stem.lower())
    return stem


def _figures(frame: pd.DataFrame) -> Iterator[tuple[str, Axes]]:
    varied = settings(frame)
    alone = [name for name in frame.columns[:1] if name != "mean"]
    for name in varied or alone:
        yield f"sweep-{name}", sweep(frame, name, ax=style.blank())
    if len(varied) == 2 and bound_names(frame):
        yield "tightness", tightness(frame, ax=style.blank())
        for bound in under_test(frame):
            yield f"tightness-{bound}", tightness(frame, bound, ax=style.blank())
    elif bound_names(frame):
        for pair in combinations(varied, 2):
            yield f"tightness-{pair[0]}-{pair[1]}", tightness(frame, over=pair, ax=style.blank())


def rendered(ax: Axes, suffix: str) -> bytes:
    buffer = io.BytesIO()
    ax.figure.figure.savefig(buffer, format=suffix, dpi=200, metadata=FORMATS[suffix], bbox_inches="tight")
    return buffer.getvalue()


def format_of(path: Path) -> str:
    """The format for a figure at ``path``, if one may be written there."""
    suffix = path.suffix[1:].lower()
    if suffix not in FORMATS:
        raise InputError(f"{path} does not end in .png, .svg or .pdf; give the figure one of those names.")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} for the figure; make it first.")
    if path.exists() and not (path.is_file() and MAKER.encode() in path.read_bytes()):
        raise InputError(f"{path} exists already, and is no figure of radcomp's; choose another name, or remove it.")
    return suffix


def sweep_figures(frame: pd.DataFrame) -> dict[str, bytes]:
    """A plot against each swept setting and a heat map for each pair, as PNG, SVG and PDF, by the name of the file."""
    files: dict[str, bytes] = {}
    taken: set[str] = set()
    for name, ax in _figures(frame):
        stem = _stem(name, taken)
        files |= {f"{stem}.{suffix}": rendered(ax, suffix) for suffix in FORMATS}
    return files
