"""Polynomials with real coefficients, whose powers may be negative."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TypeAlias

Monomial: TypeAlias = frozenset[tuple[Hashable, int]]
"""Symbols, each with its power."""
Polynomial: TypeAlias = dict[Monomial, float]

ONE: Monomial = frozenset()
ROUNDING = 3e-7
"""How far apart two coefficients may be, relatively, through float32 constants such as 1/48."""


def monomial(*symbols: Hashable) -> Monomial:
    return frozenset((symbol, symbols.count(symbol)) for symbol in symbols)


def collected(terms: Iterable[tuple[Monomial, float]]) -> Polynomial:
    total: Polynomial = {}
    for term, coefficient in terms:
        total[term] = total.get(term, 0) + coefficient
        if abs(total[term]) <= ROUNDING * abs(coefficient):
            del total[term]
    return total


def added(first: Polynomial, second: Polynomial, sign: float = 1) -> Polynomial:
    return collected([*first.items(), *((term, sign * coefficient) for term, coefficient in second.items())])


def times(first: Monomial, second: Monomial) -> Monomial:
    if not (first and second):
        return first or second
    powers = dict(first)
    for symbol, power in second:
        powers[symbol] = powers.get(symbol, 0) + power
    return frozenset(item for item in powers.items() if item[1])


def multiplied(first: Polynomial, second: Polynomial) -> Polynomial:
    return collected((times(a, b), x * y) for a, x in first.items() for b, y in second.items())


def reciprocal(polynomial: Polynomial) -> Polynomial | None:
    if len(polynomial) != 1:
        return None
    ((term, coefficient),) = polynomial.items()
    return {frozenset((symbol, -power) for symbol, power in term): 1 / coefficient}
