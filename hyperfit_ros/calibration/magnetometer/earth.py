"""The Earth's field at a place and date, from the World Magnetic Model."""

from __future__ import annotations

from typing import NamedTuple

from hyperfit_ros.errors import InputError, advice_for

_SECONDS_PER_YEAR = 365.2425 * 86400
# Each edition of the model holds for so many years, from a year that divides by that.
_EDITION_YEARS = 5


class Place(NamedTuple):
    latitude: float
    longitude: float
    """In degrees."""
    unix_time: float

    @property
    def year(self) -> float:
        return 1970 + self.unix_time / _SECONDS_PER_YEAR


def field_strength_at(place: Place) -> float:
    """Return the total field in tesla. Raises InputError, with the reason, if it cannot be had."""
    try:
        from pygeomag import GeoMag
    except ModuleNotFoundError as error:
        raise InputError(f'the World Magnetic Model {advice_for(error)}') from None
    edition = int(place.year // _EDITION_YEARS * _EDITION_YEARS)
    try:
        model = GeoMag(coefficients_file=f'wmm/WMM_{edition}.COF')
        return model.calculate(place.latitude, place.longitude, 0, place.year).f * 1e-9
    except (OSError, ValueError):
        raise InputError(f'pygeomag has no World Magnetic Model for {int(place.year)}') from None
