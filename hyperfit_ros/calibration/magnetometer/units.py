"""Units of magnetic field, and what the size of the Earth's field says about them."""

from __future__ import annotations

from hyperfit_ros.errors import FitError

TESLA_PER_UNIT = {
    'tesla': 1.0,
    'gauss': 1e-4,
    'microtesla': 1e-6,
    'milligauss': 1e-7,
    'nanotesla': 1e-9,
}
_SYMBOLS = {
    't': 'tesla',
    'g': 'gauss',
    'ga': 'gauss',
    'ut': 'microtesla',
    'μt': 'microtesla',
    'mg': 'milligauss',
    'mgauss': 'milligauss',
    'nt': 'nanotesla',
}
# The Earth's 25-65 µT, with room for buildings and for a sensor's gain.
EARTH_TESLA = (12e-6, 95e-6)
# The horizontal part alone falls this low in the far north.
LEAST_HORIZONTAL_TESLA = 5e-6


def unit_named(name: str) -> str:
    """Return the key in `TESLA_PER_UNIT` for a unit's name or symbol, in any letter case."""
    unit = _SYMBOLS.get(name.casefold(), name.casefold())
    if unit not in TESLA_PER_UNIT:
        raise ValueError(f'expected the unit T, G, uT, mG or nT, got {name!r}')
    return unit


def could_be(unit: str, strength: float, horizontal: bool = False) -> bool:
    """Tell whether the Earth's field can have this strength in this unit."""
    least = LEAST_HORIZONTAL_TESLA if horizontal else EARTH_TESLA[0]
    return least <= strength * TESLA_PER_UNIT[unit] <= EARTH_TESLA[1]


def likely_unit(strength: float, horizontal: bool = False) -> str | None:
    """Guess the unit from a fitted field strength. Only a hint: counts can have any size."""
    return next((unit for unit in TESLA_PER_UNIT if could_be(unit, strength, horizontal)), None)


def unit_mismatch(unit: str, strength: float, horizontal: bool = False) -> str | None:
    """Explain why a fitted field strength cannot be in `unit`, if it cannot."""
    if could_be(unit, strength, horizontal):
        return None
    likely = likely_unit(strength, horizontal)
    guess = f'probably {likely} or counts' if likely else 'probably counts, or wrongly scaled'
    earth = 50e-6 / TESLA_PER_UNIT[unit]
    return (
        f'the values cannot be {unit}: the field measures {strength:.3g}, where the '
        f"Earth's is about {earth:.3g}; they are {guess}"
    )


def check_field_strength(given: float, measured: float) -> None:
    """Refuse a field strength in one unit for samples in another."""
    theirs, ours = likely_unit(given), likely_unit(measured)
    # Larger values are often counts, which a field strength rightly converts.
    if ours in ('tesla', 'gauss', 'microtesla') and theirs and not 1 / 4 < given / measured < 4:
        meant = given * TESLA_PER_UNIT[theirs] / TESLA_PER_UNIT[ours]
        raise FitError(
            f'the field strength {given:g} looks like {theirs}, but the samples measure '
            f'{measured:.3g}, which looks like {ours}: give it in their unit, as {meant:.6g}'
        )
