"""Tell which sphere of one set is which of another, from their layout alone."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist

from hyperfit_ros.errors import FitError
from hyperfit_ros.registration.rigid import align, width

SLACK = 0.2
"""Radii by which a layout may be off beyond its stated errors, as a tape-measured map is."""
_DEVIATIONS = 3.0
"""Deviations by which two measurements of one distance may differ."""
_SAME_SIZE = 0.15
"""Radii of one sphere agree within this share. Real sensors measure up to 14% off."""
_CHANCE = 1e-3
"""A match is refused if unrelated layouts would give one as good more often than this."""
_CLEARLY_WORSE = 3.0
"""A second match is ruled out only if it misfits this many times as much as the best."""
_MOST_ANCHORS = 32
"""Triangles are drawn from the first so many spheres, which bounds a fruitless search."""


class Spheres(NamedTuple):
    centers: np.ndarray
    covariances: np.ndarray
    """(n, 3, 3), of the centres."""
    radii: np.ndarray

    def take(self, indices: np.ndarray) -> Spheres:
        return Spheres(self.centers[indices], self.covariances[indices], self.radii[indices])

    @property
    def variances(self) -> np.ndarray:
        """Each centre's squared RMS error, which bounds its variance in any direction."""
        return np.einsum('nii->n', self.covariances)


class Match(NamedTuple):
    """Indices of the same spheres in two sets."""

    seen: np.ndarray
    known: np.ndarray


def match_spheres(seen: Spheres, known: Spheres, names: Sequence[str]) -> Match:
    """Return the one rigid match of the most spheres, or raise FitError to say why there is none.

    Either set may have spheres that the other lacks. `names` are those of the known ones.
    """
    if min(len(seen.radii), len(known.radii)) < 3:
        raise FitError(undetermined(min(seen.centers, known.centers, key=len)))
    matches = _Search(seen, known).largest()
    if not matches:
        raise FitError(
            f'no three of the {len(seen.radii)} spheres lie as three of the '
            f'{len(known.radii)} known ones do'
        )
    misfits = [_misfit(seen, known, match) for match in matches]
    best, *rivals = (
        matches[k] for k in np.argsort(misfits) if misfits[k] <= _CLEARLY_WORSE * min(misfits)
    )
    if not fixes_pose(known.take(best.known)):
        raise FitError(undetermined(known.centers[best.known]))
    if _chance_matches(len(seen.radii), known, len(best.seen), min(misfits)) > _CHANCE:
        raise FitError(
            f'only {len(best.seen)} of the {len(seen.radii)} spheres match known ones, to '
            f'{1000 * min(misfits):.2g} mm, which could be chance'
        )
    if rivals:
        first, second = (', '.join(names[k] for k in each.known) for each in (best, rivals[0]))
        raise FitError(
            f'the layout is symmetric, so the pose is ambiguous: the spheres fit ({first}) as well '
            f'as ({second}); move one or add one'
        )
    return best


def match_nearest(seen: Spheres, known: Spheres, reach: float) -> Match:
    """Pair spheres that are roughly in one frame already, each with its mutual nearest."""
    distances = cdist(seen.centers, known.centers)
    nearest, rows = distances.argmin(axis=1), np.arange(len(distances))
    paired = (distances[rows, nearest] < reach) & (distances.argmin(axis=0)[nearest] == rows)
    paired &= _same_size(seen.radii, known.radii[nearest])
    return Match(rows[paired], nearest[paired])


def tolerances(spheres: Spheres, other_variances: np.ndarray | float = 0.0) -> np.ndarray:
    """Return how far each centre may lie from its partner's."""
    return SLACK * spheres.radii + _DEVIATIONS * np.sqrt(spheres.variances + other_variances)


def fixes_pose(spheres: Spheres) -> bool:
    """Whether there are three spheres, about a radius or more off any one line."""
    return len(spheres.radii) >= 3 and width(spheres.centers) >= spheres.radii.min()


def undetermined(centers: np.ndarray) -> str:
    """Say what too few spheres, or spheres in a row, leave open."""
    if len(centers) == 0:
        return 'no sphere: position and orientation are undetermined'
    if len(centers) == 1:
        return 'only one sphere: the distance to it is known, but rotation about it is undetermined'
    which = 'only two spheres' if len(centers) == 2 else f'{len(centers)} spheres in a row'
    return f'{which}: rotation about the line through them is undetermined'


def _same_size(radii: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.abs(radii - others) < _SAME_SIZE * others


def _misfit(seen: Spheres, known: Spheres, match: Match) -> float:
    """Return the worst disagreement on a distance, or what noise allows if that is more."""
    ours, theirs = seen.take(match.seen), known.take(match.known)
    noise = _DEVIATIONS * math.sqrt(2 / 3 * np.mean(ours.variances + theirs.variances))
    return max(float(np.abs(pdist(ours.centers) - pdist(theirs.centers)).max()), noise)


def _chance_matches(seen: int, known: Spheres, size: int, misfit: float) -> float:
    """Return how many matches of this size and misfit unrelated layouts are expected to have.

    Spheres tend to stand in a plane, where 2 size - 3 distances fix a layout.
    """
    agreement = 2 * misfit / pdist(known.centers).mean()
    choices = math.comb(seen, size) * math.perm(len(known.radii), size)
    return math.exp(min(math.log(choices) + (2 * size - 3) * math.log(agreement), 0.0))


class _Search:
    """Tries each pair of congruent triangles as a pose, and counts the spheres that it joins."""

    def __init__(self, seen: Spheres, known: Spheres) -> None:
        self._seen, self._known = (
            each.centers - each.centers.mean(axis=0) for each in (seen, known)
        )
        self._sides, self._known_sides = cdist(self._seen, self._seen), cdist(*[self._known] * 2)
        np.fill_diagonal(self._known_sides, np.inf)
        self._alike = _same_size(seen.radii[:, None], known.radii)
        self._radii, self._tolerances = seen.radii, tolerances(seen, known.variances.max())
        self._tree = KDTree(self._known)

    def largest(self) -> list[Match]:
        """Return every match that has the most spheres."""
        count, size = len(self._seen), 3
        found: dict[bytes, np.ndarray] = {}
        for second in range(1, min(count, _MOST_ANCHORS)):
            if second > count - size + 1:  # a match of this size has two of the spheres so far
                break
            for first in range(second):
                for partners in self._matches_with(first, second):
                    if (joined := np.count_nonzero(partners >= 0)) > size:
                        size, found = int(joined), {}
                    if joined == size:
                        found[partners.tobytes()] = partners
        return [Match(np.flatnonzero(each >= 0), each[each >= 0]) for each in found.values()]

    def _matches_with(self, i: int, j: int) -> Iterator[np.ndarray]:
        """Yield each seen sphere's partner or -1, for every triangle on the side from i to j."""
        sides, known_sides, alike = self._sides, self._known_sides, self._alike
        gates = np.maximum.outer(self._tolerances[[i, j]], self._tolerances)
        fitting = np.abs(known_sides - sides[i, j]) < gates[0, j]
        for a, b in np.argwhere(fitting & alike[i, :, None] & alike[j]):
            thirds = alike & (np.abs(known_sides[a] - sides[i, :, None]) < gates[0, :, None])
            thirds &= np.abs(known_sides[b] - sides[j, :, None]) < gates[1, :, None]
            thirds[: j + 1] = False  # those triangles have had their turn
            k, c = np.nonzero(thirds)
            if len(k):
                partners = np.full((len(k), len(sides)), -1)
                partners[:, i], partners[:, j], partners[np.arange(len(k)), k] = a, b, c
                yield from self._grown(partners)

    def _grown(self, partners: np.ndarray) -> np.ndarray:
        """Let triangles take in the other spheres: loosely first, as a triangle aims poorly."""
        for reach in (np.maximum(self._radii, self._tolerances), *[self._tolerances] * 2):
            rotations, shifts = align(self._seen, self._known[partners], 1.0 * (partners >= 0))
            distances, nearest = self._tree.query(
                self._seen @ rotations.swapaxes(1, 2) + shifts[:, None]
            )
            joined = (distances < reach) & self._alike[np.arange(len(reach)), nearest]
            partners = np.where(joined, nearest, -1)[joined.sum(axis=1) >= 3]
            if not len(partners):
                break
        return partners
