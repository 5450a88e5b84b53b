"""How a file is to be read, and the notation that names its columns."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from radcomp.errors import InputError, check_choice, check_count

FORMATS = ("csv", "tsv", "arff", "libsvm", "parquet", "xlsx", "npy", "npz")
CHOICES = {"text": ("drop", "onehot"), "missing": ("drop", "mean"), "decimal": (".", ","), "format": FORMATS}
SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}

Names = str | Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each is a keyword of ``read`` and a flag of the command line. None leaves the choice to the reader."""

    columns: Names | None = None
    drop: Names | None = None
    labels: Names | None = None
    rows: int | None = None
    tokens: int | None = None
    text: str | None = None
    missing: str | None = None
    sep: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    key: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        for name, value in given.items():
            if name in CHOICES:
                check_choice(name, value, CHOICES[name])
            elif name in ("rows", "tokens"):
                check_count(name, value)
            elif name == "header":
                if not isinstance(value, bool):
                    raise InputError(f"header is {value!r}; give True or False.")
            elif name in ("columns", "drop", "labels") and not isinstance(value, str):
                if not hasattr(value, "__len__") or not all(isinstance(item, str) for item in value):
                    raise InputError(f"{name} is {value!r}; give names, or a string such as '1-3,7' (from 1).")
            elif not isinstance(value, str):
                raise InputError(f"{name} is {value!r}; give a string.")
        if self.sep is not None:
            object.__setattr__(self, "sep", sep := SEPARATORS.get(self.sep, self.sep))
            if len(sep) != 1 or sep in '"\r\n':
                raise InputError(f"--sep is {sep!r}; give one character, 'tab' or 'space'.")
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
                "a".encode(self.encoding)  # refuses codecs such as hex, which are not for text
            except (LookupError, ValueError):
                raise InputError(f"--encoding is {self.encoding!r}; give one such as utf-8 or cp1252.") from None


def listed(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(repr(name if len(name) <= 40 else name[:37] + "...") for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def _one(word: str, names: Sequence[str]) -> list[int]:
    """A name wins over a position, so that a column called 2019 can be chosen."""
    found = [j for j, name in enumerate(names) if name == word]
    found = found or [j for j, name in enumerate(names) if name.casefold() == word.casefold()]
    return found or ([int(word) - 1] if re.fullmatch(r"\d{1,9}", word) and 1 <= int(word) <= len(names) else [])


def _several(word: str, names: Sequence[str]) -> list[int]:
    if found := _one(word, names):
        return found
    if last := re.fullmatch(r"last(?:[: ]?(\d{1,9}))?|-(\d{1,9})", word):
        count = int(last[1] or last[2] or 1)
        return list(range(len(names) - count, len(names))) if count <= len(names) else []
    if span := re.fullmatch(r"(\d{1,9})-(\d{1,9})?", word):
        start, stop = int(span[1]), int(span[2] or len(names))
        return list(range(start - 1, stop)) if start >= 1 and stop <= len(names) else []
    left, colon, right = word.partition(":")
    if colon and (starts := _one(left, names)) and (stops := _one(right, names)):
        return list(range(starts[0], stops[-1] + 1))
    return [j for j, name in enumerate(names) if fnmatchcase(name, word)]


def choose(flag: str, wanted: Names, names: Sequence[str]) -> list[int]:
    """The indices of the columns that ``wanted`` names, in its order."""
    if isinstance(wanted, str):
        wanted = [wanted] if wanted in names else wanted.split(",")
    chosen: list[int] = []
    for word in wanted:
        if not (found := _several(word.strip(), names)):
            raise InputError(
                f"{flag} names {word!r}, but the {len(names):,} columns are {listed(names)}; "
                "give names, positions from 1, a range such as 3-7, or last:N."
            )
        chosen += found
    return list(dict.fromkeys(chosen))
