"""A file or standard input: its compression, format and encoding, told from its content."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from radcomp.data.options import Options
from radcomp.errors import InputError

UNPACKERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
FOREIGN = {
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded because it can run code",
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    rb"\x89HDF|MATLAB \d": "an HDF5 or MATLAB file",
    rb"ARROW1": "an Arrow file",
    rb"%PDF|\x89PNG|\xff\xd8\xff": "a document or an image",
    rb'\s*(\[\s*[\[{]|\{\s*")': "JSON",
    rb"\s*<(\?xml|!DOCTYPE|html|table)": "XML or HTML",
}
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def require(module: str, what: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(f'{what} needs {package}; install it with `pip install ".[files]"` in a clone.') from None


class Source:
    """Can be opened many times, so a pipe is kept in memory."""

    def __init__(self, path: str | os.PathLike[str], options: Options) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"path is of type {type(path).__name__}; give the path of a file, or '-'.")
        self.path, self.options, self.content = Path(path).expanduser(), options, None
        self.name = "standard input" if path == "-" else str(path)
        if path == "-":
            self.content = sys.stdin.buffer.read()
        elif self.path.is_dir() or not self.path.exists():
            raise InputError(f"{self.name} is a folder, or there is no such file; give the path of a file.")
        elif not self.path.is_file():
            self.content = self.path.read_bytes()
        self.unpack: Any = None
        start = self.head(16)
        self.unpack = next((unpack for magic, unpack in UNPACKERS.items() if re.match(magic, start)), None)
        self.notices: list[str] = []
        self._encoding = options.encoding

    @property
    def is_plain_file(self) -> bool:
        return self.content is None and self.unpack is None

    def open(self) -> IO[bytes]:
        if self.unpack:
            return self.unpack(self.path if self.content is None else io.BytesIO(self.content))
        return self.path.open("rb") if self.content is None else io.BytesIO(self.content)

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def text(self) -> IO[str]:
        """Every kind of line end reads as a newline."""
        self._encoding = self._encoding or self._guess_encoding()
        is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
        errors = "strict" if self.options.encoding else "replace"
        return io.TextIOWrapper(self.open(), "utf-8-sig" if is_utf8 else self._encoding, errors)

    def _guess_encoding(self) -> str:
        start = self.head(2**22)
        for mark, encoding in MARKS.items():
            if start.startswith(mark):
                return encoding
        for offset, encoding in enumerate(("utf-16-be", "utf-16-le")):
            if start[offset::2].count(0) > len(start) / 4 > 10 * start[1 - offset :: 2].count(0):
                return encoding
        if len(re.findall(rb"[\x01-\x08\x0e-\x19]", start[:4096])) > 20 or not start.strip(b"\0"):
            raise InputError(f"{self.name} is not text, nor of a known format; save it as CSV, Parquet or npy.")
        try:
            codecs.getincrementaldecoder("utf-8")().decode(start)
        except UnicodeDecodeError:
            self.notices.append("The text is not UTF-8, and was read as Windows-1252; --encoding names another.")
            return "cp1252"
        return "utf-8"

    def format(self) -> str:
        start = self.head(4096)
        if not start.removeprefix(codecs.BOM_UTF8).strip() and len(start) < 4096:
            raise InputError(f"{self.name} is empty; give a file with at least one row.")
        if self.options.format:
            return self.options.format
        if start.startswith(b"\x93NUMPY"):
            return "npy"
        if start.startswith(b"PAR1\x15"):
            return "parquet"
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return self._archive_format()
        for magic, what in FOREIGN.items():
            if re.match(magic, start):
                raise InputError(f"{self.name} is {what}; save the data as CSV, Parquet, xlsx or npy.")
        with self.text() as stream:
            lines = [line for line in stream.read(2**18).split("\n") if line.strip()[:1] not in "%#"][:20]
        if lines and re.match(r"\s*@(relation|attribute)\s", lines[0], re.IGNORECASE):
            return "arff"
        pairs = any(re.match(r"([-+\d.,eE]*\s+)?(qid:\d+\s+)?\d+:[-+\d.eE]+(\s|$)", line) for line in lines)
        if pairs and all(":" in word for line in lines for word in line.partition("#")[0].split()[1:-1]):
            return "csv" if self.path.suffix.lower() in (".csv", ".tsv") else "libsvm"
        return "csv"

    def _archive_format(self) -> str:
        with self.open() as stream, zipfile.ZipFile(stream) as archive:
            members = archive.namelist()
        if "xl/workbook.xml" in members:
            return "xlsx"
        if any(member.endswith(".npy") for member in members):
            return "npz"
        raise InputError(f"{self.name} is an archive, but neither xlsx nor npz; unpack it, or save the data as CSV.")
