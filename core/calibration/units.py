"""The units that sensors report in."""

import re
from unicodedata import normalize

MICROTESLA = {"uT": 1.0, "nT": 1e-3, "mT": 1e3, "T": 1e6, "gauss": 100.0, "mG": 0.1, "0.1uT": 0.1}
"""The size of each magnetic unit, in microtesla."""
ACCELERATIONS = {"m/s^2": 1.0, "g": 9.80665, "mg": 9.80665e-3}
"""The size of each unit of acceleration, in m/s^2."""
UNITS = (*MICROTESLA, *ACCELERATIONS, "counts")

# Only its case tells gauss from gravity, so these are looked up before the case is folded.
_SYMBOLS = {"G": "gauss", "mG": "mG", "g": "g", "mg": "mg"}
_SPELLINGS = {unit.lower(): unit for unit in UNITS} | {
    "microtesla": "uT",
    "utesla": "uT",
    "nanotesla": "nT",
    "millitesla": "mT",
    "tesla": "T",
    "ga": "gauss",
    "gs": "gauss",
    "milligauss": "mG",
    "mgauss": "mG",
    "mga": "mG",
    "m/s2": "m/s^2",
    "m/s/s": "m/s^2",
    "count": "counts",
    "lsb": "counts",
    "raw": "counts",
}


def known_unit(text: str) -> str | None:
    """Return the one of `UNITS` that `text` spells, or None."""
    symbol = re.sub(r"[\s_-]", "", normalize("NFKC", text))
    word = symbol.lower().replace("\N{GREEK SMALL LETTER MU}", "u").replace("teslas", "tesla")
    return _SYMBOLS.get(symbol) or _SPELLINGS.get(word)
