"""The time and memory of single cold fits, beside both papers as printed and other libraries."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import cycle

import numpy as np

from benchmarks.peers import least_squares, lesouple, pcl, zhao
from benchmarks.report import side_by_side, table
from benchmarks.synthetic import ELLIPSOID_CASES, Sample, ellipsoid_case, lesouple_sample
from hyperfit_ros import fit_ellipsoid, fit_sphere
from hyperfit_ros.fitting import Size
from hyperfit_ros.fitting.shell.model import Guess, Model, Run

SIGMA = 0.1
Methods = dict[str, Callable[[np.ndarray], np.ndarray]]
"""Functions from points to a centre. The first is the one that the others are compared with."""


def center_of(fit: Callable, **options: object) -> Callable[[np.ndarray], np.ndarray]:
    return lambda points: fit(points, **options).center


def sphere_methods(count: int) -> Methods:
    methods = {
        "hyperfit, the paper's model": center_of(fit_sphere, kappa=0, robust=False),
        'hyperfit, defaults': center_of(fit_sphere),
        'SciPy least squares': center_of(least_squares.geometric_sphere),
    }
    if pcl.available():
        methods['PCL RANSAC, refined'] = center_of(pcl.fit_sphere, threshold=2.5 * SIGMA)
    if find_spec('skspatial'):
        from skspatial.objects import Sphere

        methods['scikit-spatial (algebraic)'] = lambda points: Sphere.best_fit(points).point
    if count <= 10_000:  # these two would take minutes on more
        methods['Lesouple et al., 40 steps'] = center_of(lesouple.fit_sphere)
        if find_spec('pyransac3d'):
            from pyransac3d import Sphere as Ransac

            methods['pyRANSAC-3D'] = lambda points: Ransac().fit(points, 2.5 * SIGMA)[0]
    return methods


def compare(label: object, methods: Methods, samples: list[Sample]) -> list[list]:
    """Time each method on the same samples in turn. One row per method."""
    errors: dict[str, list[float]] = {name: [] for name in methods}

    def call(name: str, source: cycle) -> None:
        points, truth, _ = next(source)
        errors[name].append(methods[name](points) - truth.center)

    calls = {name: partial(call, name, cycle(samples)) for name in methods}
    timings = side_by_side(calls, len(samples))
    first = next(iter(timings.values())).median
    return [
        [label, name, 1000 * time.median, time.median / first]
        + [np.median(np.linalg.norm(errors[name][1:], axis=1))]
        for name, time in timings.items()
    ]


def in_a_loop(samples: list[Sample]) -> None:
    """Time each method over all the samples at a stretch, so that its code stays in the cache."""
    methods = sphere_methods(0)
    methods.pop('pyRANSAC-3D', None)
    calls = {
        name: lambda method=method: [method(sample.points) for sample in samples]
        for name, method in methods.items()
    }
    each = {name: time.median / len(samples) for name, time in side_by_side(calls, 5).items()}
    rows = [
        [name, 1000 * seconds, seconds / next(iter(each.values()))]
        for name, seconds in each.items()
    ]
    table('Spheres of 100 points, fitted in a loop', ['Method', 'ms', 'Time / first'], rows)


def peak_bytes(call: Callable[[], object]) -> int:
    """The most that NumPy and the kernels hold at once during a call."""
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def growth(counts: tuple[int, ...]) -> None:
    rng, rows = np.random.default_rng(3), []
    for name, fit, ratio in (('Sphere', fit_sphere, 1), ('Ellipsoid', fit_ellipsoid, 3)):
        for count in counts:
            call = partial(fit, ellipsoid_case(rng, ratio, 0.05, 0.3, round(0.7 * count)).points)
            seconds = side_by_side({name: call}, 3)[name].median
            rows.append(
                [name, count, 1000 * seconds, 1e6 * seconds / count, peak_bytes(call) / count]
            )
    header = ['Shape', 'Points', 'ms', 'µs per point', 'Bytes per point']
    table('Growth with the number of points, 30% of them outliers', header, rows)


def solve(model: Model, points: np.ndarray, guess: Guess, volume: float) -> Run:
    return model.run(model.workspace(guess), points, volume, final=False)


def acceleration(runs: int) -> None:
    """From the same start, a fifth of the least semi-axis off, to the same tolerance."""
    methods = {'Newton': False, 'Plain EM': True}
    rng, rows = np.random.default_rng(4), []
    for ratio, noise, outliers in ((1, 0.05, 0.0), (1, 0.2, 0.3), *ELLIPSOID_CASES):
        results: dict[str, list] = {name: [] for name in methods}
        for _ in range(runs):
            points, truth, _ = ellipsoid_case(rng, ratio, noise, outliers)
            guess = Guess(truth.center + 0.2 / 3**0.5, 1.1 * truth.shape, 0.2, outliers)
            volume = np.prod(np.ptp(points, axis=0)) if outliers else 0.0
            models = {
                name: Model(Size(ratio == 1), plain=plain, most_passes=5000)
                for name, plain in methods.items()
            }
            calls = {
                name: partial(solve, model, points, guess, volume) for name, model in models.items()
            }
            for name, time in side_by_side(calls, 1).items():
                results[name].append((1000 * time.median, calls[name]().fit.iterations))
        cells = ['{:.3g} ms, {:.0f}'.format(*np.median(each, axis=0)) for each in results.values()]
        rows.append([f'{ratio}, {noise}, {outliers:.0%}', *cells])
    table('Time and passes to converge', ['Axis ratio, noise, outliers', *methods], rows)


def run(quick: bool) -> None:
    rng, rows = np.random.default_rng(2), []
    sizes = {100: 3} if quick else {100: 100, 10_000: 9, 1_000_000: 3}
    for count, runs in sizes.items():
        samples = [lesouple_sample(rng, 3, SIGMA**2, count=count) for _ in range(runs)]
        rows += compare(count, sphere_methods(count), samples)
    columns = ['Method', 'ms', 'Time / first', 'Median centre error']
    table(f'Spheres with noise {SIGMA} and no outliers', ['Points', *columns], rows)
    in_a_loop([lesouple_sample(rng, 3, SIGMA**2) for _ in range(sizes[100])])

    rows = []
    for case in ELLIPSOID_CASES[: 1 if quick else None]:
        methods = {
            'hyperfit, defaults': center_of(fit_ellipsoid),
            'Zhao et al., M = 400': center_of(zhao.fit_ellipsoid),
            'SciPy, Tukey loss': center_of(least_squares.geometric_ellipsoid, loss='tukey'),
        }
        samples = [ellipsoid_case(rng, *case) for _ in range(1 if quick else 7)]
        rows += compare('{}, {}, {:.0%}'.format(*case), methods, samples)
    table('Ellipsoids with 500 inliers', ['Axis ratio, noise, outliers', *columns], rows)

    growth((1000, 10_000) if quick else (1000, 10_000, 100_000, 1_000_000))
    acceleration(1 if quick else 9)
