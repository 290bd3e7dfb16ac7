"""A tensor's elements from text, as people and spreadsheets write them.

The input's count of elements decides between the ways to read a file, and nothing is read that does not give it.
"""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from armpy.prediction.errors import InputError
from armpy.prediction.labels import lines_of
from armpy.value import Array, Value

TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_Rows: TypeAlias = list[list[float]]
_Line: TypeAlias = tuple[int, str, list[str]]
"""Its number, its text, and its elements that are not numbers."""
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[;,\s]*', re.IGNORECASE)
_ELEMENT = re.compile(r'[^\s,;"\[\]]+')
_ELEMENT_WITH_COMMAS = re.compile(r'"([^"]*)"|([^\s;",]+(?:,[^\s;",]+)*)')
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_text(name: str, content: bytes, value: Value) -> tuple[Array, str]:
    """The elements in the input's shape, and what was left out or read in an unusual way."""
    if value.dtype == object:
        return _shaped(name, np.array(lines_of(name, content), str), value), ""
    if b"\0" in content:
        raise InputError(f"{name} is not UTF-8 text; save it as that")
    lines, headings = _body(name, content.decode("utf-8-sig", "replace"))
    plain = [[_number(word) for word in _ELEMENT.findall(line)] for line in lines]
    readings = _readings(plain, "without its headings" if headings else "", _with_decimal_commas(lines))
    fitting = [(list(itertools.chain(*rows)), how) for rows, how in readings if _fills(sum(map(len, rows)), value)]
    if len(fitting) > 1 and fitting[0][0] != fitting[1][0]:
        raise InputError(
            f"{name} fits the input {fitting[0][1] or 'as it is'}, and also {fitting[1][1]}; keep only the values"
        )
    numbers, how = fitting[0] if fitting else (list(itertools.chain(*plain)), "")
    return _shaped(name, np.array(numbers), value, headings), how


def _fills(count: int, value: Value) -> bool:
    """One axis may be open."""
    return count == value.size if value.size >= 0 else count > 0 and count % value.size == 0


def _shaped(name: str, array: Array, value: Value, headings: Sequence[str] = ()) -> Array:
    if not _fills(array.size, value):
        taken = value.size if value.size >= 0 else f"a multiple of {-value.size}"
        words = f" besides {headings[-1]}" if headings else ""
        raise InputError(
            f"{name} has {array.size} values{words}, and input {value.name!r}, {value}, takes {taken}. "
            "Look for an empty cell or a thousands separator; --shape resizes an input"
        )
    return array.reshape(value.shape)


def _number(word: str) -> float:
    """Integers that fit 64 bits never pass through floats."""
    return int(word) if word.lstrip("+-").isdecimal() and -(1 << 63) <= int(word) < 1 << 64 else float(word)


def _body(name: str, text: str) -> tuple[list[str], list[str]]:
    """The lines of numbers, and a description of each title, header and closing note around them."""
    lines = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").splitlines()
    if lines and (stated := _SEPARATOR_LINE.fullmatch(lines[0])):
        lines = ["", *(line if stated[1] == "," else line.replace(stated[1], ";") for line in lines[1:])]
    bare = ((number, line.partition("# ")[0]) for number, line in enumerate(lines, 1))
    rows = [(number, line, _words(line)) for number, line in bare if _ELEMENT.search(line)]
    rows = _without_word_columns(rows)
    widths = {len(_ELEMENT.findall(line)) for _, line, words in rows if not words}
    # A line as long as the others, and mostly of numbers, is data with a mistake in it.
    data = [n for n, (_, line, words) in enumerate(rows) if not words or _is_misspelt(line, words, widths)]
    body = rows[data[0] : data[-1] + 1] if data else rows[-1:]
    for number, _, words in body:
        if words:
            raise InputError(f"{name}, line {number}: {words[0][:40]!r} is not a number")
    return [line for _, line, _ in body], [
        f"line {number}, which has {words[0][:40]!r}" for number, _, words in rows if words
    ]


def _without_word_columns(rows: list[_Line]) -> list[_Line]:
    """Times and names beside the numbers, where no line is without them and the last two have as many."""
    mixed = [len(words) for _, line, words in rows if len(words) < len(_ELEMENT.findall(line))]
    if len(mixed) < 2 or 0 in mixed or mixed[-1] != mixed[-2]:
        return rows
    bare = [_ELEMENT.sub(lambda match: "" if _words(match[0]) else match[0], line) for _, line, _ in rows]
    return [
        (number, numbers, []) if len(words) == mixed[-1] and _ELEMENT.search(numbers) else (number, line, words)
        for (number, line, words), numbers in zip(rows, bare, strict=True)
    ]


def _is_misspelt(line: str, words: list[str], widths: set[int]) -> bool:
    width = len(_ELEMENT.findall(line))
    return width in widths and 2 * len(words) < width


def _words(line: str) -> list[str]:
    words = []
    for word in _ELEMENT.findall(line):
        try:
            _number(word)
        except ValueError:
            words.append(word)
    return words


def _with_decimal_commas(lines: list[str]) -> _Rows | None:
    """None if the commas could as well be thousands separators."""
    cells = [[quoted or bare for quoted, bare in _ELEMENT_WITH_COMMAS.findall(line)] for line in lines]
    split = [cell for cell in itertools.chain(*cells) if "," in cell]
    if not split or any("." in line for line in lines):
        return None
    if not any(";" in line for line in lines) and all(map(_THOUSANDS.fullmatch, split)):
        return None
    try:
        return [[_number(cell.replace(",", ".")) for cell in row if cell] for row in cells]
    except ValueError:
        return None


def _counts(numbers: list[float]) -> bool:
    """Whether they number rows or columns."""
    return len(numbers) > 1 and any(numbers == list(range(start, start + len(numbers))) for start in (0, 1))


def _readings(plain: _Rows, how: str, decimal: _Rows | None) -> Iterator[tuple[_Rows, str]]:
    """Each way to read the rows. pandas writes numbers over the columns and beside the rows unless told not to."""
    for rows, commas in ((plain, ""), (decimal, "with decimal commas")):
        if not rows:
            continue
        yield rows, ", ".join(filter(None, (how, commas)))
        bodies = [(rows, "")]
        if len(rows) > 1 and rows[0][:1] == [0] and (_counts(rows[0]) or len(rows[0]) == len(rows[1]) - 1 == 1):
            bodies.append((rows[1:], "without its column numbers"))
            yield rows[1:], ", ".join(filter(None, (how, commas, bodies[1][1])))
        for body, top in bodies:
            firsts = [row[0] for row in body if len(row) > 1]
            if len(firsts) == len(body) and (_counts(firsts) or (firsts == [0] and (how or top))):
                yield [row[1:] for row in body], ", ".join(filter(None, (how, commas, top, "without its row numbers")))
