"""Base pairs and bytes, as people write them."""

import re
from fractions import Fraction

from hicserve._messages import quote
from hicserve.errors import InvalidRequestError

# Commas must group digits in threes, so that a decimal comma is never read as a separator.
_QUANTITY = re.compile(
    r"(-?(?:\d{1,3}(?:,\d{3}){1,6}|\d{1,19})(?:\.\d{0,19})?(?:e[+-]?\d{1,2})?) ?([a-z]*)",
    re.ASCII | re.IGNORECASE,
)
_BASE_PAIRS = {
    prefix + suffix: 1000**power
    for power, prefix in enumerate(("", "k", "m", "g"))
    for suffix in ("", "b", "bp")
}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def _quantity(text: str, units: dict[str, int]) -> Fraction | None:
    match = _QUANTITY.fullmatch(text.strip())
    if match is None or match[2].lower() not in units:
        return None
    return Fraction(match[1].replace(",", "")) * units[match[2].lower()]


def parse_bp(value: int | str) -> int:
    """``"2.01M"``, ``"4kb"``, ``"1,000"`` or ``"1e6"`` as an exact number of base pairs."""
    text = str(value)
    if len(text) < 19 and text.isascii() and text.isdigit():
        return int(text)
    amount = _quantity(text, _BASE_PAIRS)
    if amount is None or amount.denominator != 1:
        raise InvalidRequestError(
            f"{quote(value)} is not a whole number of base pairs. Write it like 4000, 4kb or 2.5M."
        )
    return int(amount)


def parse_bytes(value: int | str) -> int:
    """``"4GB"`` (powers of 1000) or ``"4GiB"`` (powers of 1024) as a number of bytes."""
    amount = _quantity(str(value), _BYTES)
    if amount is None or amount < 0:
        raise InvalidRequestError(f"{quote(value)} is not a size. Write it like 500MB or 4GB.")
    return int(amount)


def format_bytes(count: int) -> str:
    """A number of bytes in the unit that suits it."""
    for unit, size in (("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.4g} {unit}"
    return f"{count} bytes"
