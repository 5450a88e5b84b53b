"""The values in a line of ARFF. As in Weka, commas, tabs and spaces all separate them."""

import re

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
BETWEEN_COMMAS = re.compile(rf"(?:{QUOTED}|[^,])+|(?<=,)(?=,|$)|^(?=,)")
WORD = re.compile(rf"{QUOTED}|[^\s,]+")
WEIGHT = re.compile(r"\{\s*[-+]?[\d.]+(?:[eE][-+]?\d+)?\s*\}$")


def unquoted(word: str) -> str:
    if word[:1] in ("'", '"') and word[-1] == word[0]:
        return re.sub(r"\\(.)", r"\1", word[1:-1])
    return word


def _has_quotes(text: str) -> bool:
    return "'" in text or '"' in text


def _masked(text: str) -> str:
    """With quoted values blanked out, so that what they hold is not taken for syntax."""
    if not _has_quotes(text):
        return text
    return re.sub(QUOTED, lambda match: "_" * len(match[0]), text)


def uncommented(line: str) -> str:
    if "%" not in line:
        return line
    code = _masked(line).partition("%")[0]
    return line[: len(code)].rstrip()


def _fields(text: str) -> list[str]:
    """Split at commas alone, or at tabs alone. Many files leave a value with spaces unquoted, or a gap empty."""
    sep = "," if "," in text else "\t"
    fields = BETWEEN_COMMAS.findall(text) if _has_quotes(text) else text.split(sep)
    return [field.strip() for field in fields]


def levels(text: str) -> list[str]:
    """The values that a nominal attribute declares between its braces."""
    words = _fields(text.strip())
    if len(words) == 1:
        words = WORD.findall(text)
    return list(dict.fromkeys(map(unquoted, words)))


def without_weight(line: str) -> str:
    """A row may end in its weight, as in "1, 2, {5}"."""
    if not line.endswith("}"):
        return line
    weight = WEIGHT.search(line)
    if not weight or not weight.start():
        return line
    return line[: weight.start()].rstrip().removesuffix(",").rstrip()


def _dense(line: str, width: int) -> list[tuple[int, str]]:
    words = _fields(line)
    if len(words) == width + 1 and not words[-1]:
        words.pop()
    if len(words) != width:
        words = WORD.findall(line)
    if len(words) != width:
        raise ValueError(f"it has {len(words)} values for {width} attributes")
    return list(enumerate(words))


def _sparse(line: str, width: int) -> list[tuple[int, str]]:
    if not re.fullmatch(r"\{[^{}]*\}", _masked(line)):
        raise ValueError("a sparse row is {index value, ...}")
    inside = line[1:-1]
    words = WORD.findall(inside)
    indices = words[::2]
    if len(words) % 2 == 0 and all(map(str.isdecimal, indices)):
        pairs = [words[k : k + 2] for k in range(0, len(words), 2)]
    else:
        pairs = [field.split(None, 1) for field in _fields(inside) if field]
    for pair in pairs:
        if len(pair) != 2 or not pair[0].isdecimal() or int(pair[0]) >= width:
            raise ValueError(f"each entry of a sparse row needs an index from 0 to {width - 1} and a value")
    return [(int(index), word) for index, word in pairs]


def entries(line: str, width: int) -> list[tuple[int, str]]:
    """The column and the word of each value in a row, or a ValueError that says what is wrong with the row.

    A sparse row omits zeros, and for a nominal attribute zero is its first level.
    """
    return _sparse(line, width) if line.startswith("{") else _dense(line, width)
