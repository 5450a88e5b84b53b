"""Find the columns of a table that spell a sequence: a letter in each of many, or a whole sequence in one."""

from radcomp.data.files.table import SourceTable

COLUMNS_PER_NUMBER = 5
"""A table of sequences has at most one column of numbers in so many, or one in all."""
FEWEST_COLUMNS = 2
FEWEST_COLUMNS_BESIDE_NUMBERS = 4
SHORTEST_ALONE = 2
SHORTEST_BESIDE_OTHERS = 10
"""The length of a sequence in one column."""
LETTERS_BEFORE_A_CLASS = 5
"""From so many columns on, a last one that shares no letter with them is a class."""

Levels = dict[int, list[str]]


def _single(levels: Levels) -> Levels:
    single = {j: words for j, words in levels.items() if set(map(len, words)) == {1}}
    if len(single) > LETTERS_BEFORE_A_CLASS:
        *others, last = single
        alphabet = {letter for j in others for letter in single[j]}
        if alphabet.isdisjoint(single[last]):
            del single[last]
    return single


def _are_sequences(words: list[str], shortest: int) -> bool:
    if len(set(map(len, words))) != 1:
        return False
    return len(words[0]) >= shortest and all(word.isalpha() for word in words)


def _declares_one_alphabet(table: SourceTable, columns: list[int]) -> bool:
    """Declared categories are one-hot encoded. They are tokens too only where that gives the very same numbers."""
    if not all(j in table.nominal and j in table.text for j in columns):
        return False
    alphabets = {frozenset(table.text[j]()) for j in columns}
    if len(alphabets) > 1:
        return False
    alphabet = alphabets.pop()
    return len(alphabet) > 2 and set(map(len, alphabet)) == {1}


def letter_columns(table: SourceTable, columns: list[int]) -> Levels:
    """Those of ``columns`` that spell a sequence, with their levels."""
    text = [j for j in columns if j in table.text and j not in table.flaws]
    if not text or len(columns) - len(text) > max(1, len(columns) // COLUMNS_PER_NUMBER):
        return {}
    if not _declares_one_alphabet(table, columns):
        text = [j for j in text if j not in table.nominal]
    levels = {j: table.text[j]() for j in text}
    single = _single(levels)
    fewest = FEWEST_COLUMNS if len(text) == len(columns) else FEWEST_COLUMNS_BESIDE_NUMBERS
    if len(single) >= fewest and 2 * len(single) > len(columns):
        return single
    shortest = SHORTEST_ALONE if len(columns) == 1 else SHORTEST_BESIDE_OTHERS
    whole = {j: words for j, words in levels.items() if _are_sequences(words, shortest)}
    return whole if len(whole) == 1 else {}
