from array import array

import pytest

from hyperfit_ros.settings import (
    ANY_LENGTH,
    RADIUS,
    RADIUS_RANGE,
    RELIABILITY,
    ROI_MAX,
    SEMI_AXES,
    Setting,
)

NAMES = Setting('names', str, '', default=['ball'], length=ANY_LENGTH)
FLAG = Setting('flag', bool, '', default=False)
COUNT = Setting('count', int, '', at_least=1, at_most=9)


@pytest.mark.parametrize(
    ('setting', 'given', 'expected'),
    [
        (RADIUS, 1, 1.0),
        (RADIUS, '5e-05', 5e-5),
        (RADIUS, [], None),
        (SEMI_AXES, array('q', [1, 2, 3]), [1.0, 2.0, 3.0]),
        (SEMI_AXES, '[0.1, 1, 2]', [0.1, 1.0, 2.0]),
        (ROI_MAX, '1, 2, inf', [1.0, 2.0, float('inf')]),
        (NAMES, 'left', ['left']),
        (NAMES, "['/a', '/b']", ['/a', '/b']),
        (NAMES, None, ['ball']),
        (FLAG, 'True', True),
        (COUNT, 3.0, 3),
    ],
)
def test_values_are_read_as_people_write_them(setting, given, expected):
    assert repr(setting.parse(given)) == repr(expected)


@pytest.mark.parametrize(
    ('setting', 'given'),
    [
        *[(RADIUS, bad) for bad in (0, -1.0, float('nan'), float('inf'), True, 'big', [0.1, 0.2])],
        *[(SEMI_AXES, bad) for bad in (0.1, [1, 2], [1, 2, -3])],
        *[(COUNT, bad) for bad in (0, 10, 1.5)],
        (RADIUS_RANGE, [2, 1]),
        (ROI_MAX, '1, 2, nan'),
        (RELIABILITY, 'fast'),
        (NAMES, [1]),
        (FLAG, 2),
    ],
)
def test_bad_value_is_refused_with_what_was_expected(setting, given):
    with pytest.raises(ValueError, match=f'{setting.name} must be .*; got'):
        setting.parse(given)
