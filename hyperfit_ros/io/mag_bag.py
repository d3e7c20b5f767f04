"""Magnetometer samples from a bag."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.bags import Bag
from hyperfit_ros.limits import MAX_MAGNETOMETER_SAMPLES

MAGNETIC_FIELD = 'sensor_msgs/msg/MagneticField'
# Drivers nest the field once or twice. The bound also stops a definition that holds itself.
_DEEPEST = 4


def read_bag(path: Path, topic: str | None = None) -> tuple[np.ndarray, str]:
    """Return a topic's samples, (n, 3), and where in the bag they were.

    A message that holds several MagneticFields offers each as `topic.field`.
    """
    with Bag(path) as bag:
        sources = {}
        for name, kind in bag.topics.items():
            places = list(_places(bag, kind))
            for place in places:
                sources['.'.join((name, *place)) if len(places) > 1 else name] = name, place
        name, place = sources[bag.choose(topic, sources, 'MagneticField')]
        field = attrgetter('.'.join((*place, 'magnetic_field')))
        values = array('d')
        for _, vector in bag.messages([name], field):
            values.extend((vector.x, vector.y, vector.z))
            if len(values) > 3 * MAX_MAGNETOMETER_SAMPLES:
                raise InputError(
                    f'{name} is over the limit of {MAX_MAGNETOMETER_SAMPLES:,} samples'
                )
    return np.frombuffer(values).reshape(-1, 3), '.'.join((name, *place))


def _places(bag: Bag, kind: str, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the field names that lead to each MagneticField in a message type."""
    if kind == MAGNETIC_FIELD:
        yield above
    elif len(above) < _DEEPEST:
        for name, inner in bag.fields(kind).items():
            yield from _places(bag, inner, (*above, name))
