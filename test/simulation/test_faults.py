from dataclasses import replace

import numpy as np
import pytest

from hyperfit_ros import simulation as sim
from hyperfit_ros.simulation.clutter import cluttered

EXACT = sim.Lidar(32, 512, range_noise=0, mixed_returns=0)
# One level ring whose rays are 0.1 mrad apart, to cross an edge in fine steps.
FINE = replace(EXACT, rings=1, columns=400, vertical_fov=(0, 0), horizontal_fov=(-1.146, 1.146))
BALL = sim.Sphere((3, 0, 0), 0.5, sim.BALL)
MIXES = [sim.FAULTY, sim.WIDE_BEAM, sim.DUAL_RETURN]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def having(lidar=EXACT, **faults):
    return replace(lidar, faults=sim.Faults(**faults))


def ranges_of(scan):
    return np.linalg.norm(scan.points.astype(float), axis=-1)


def wall(distance):
    return sim.Plane((distance, 0, 0), (1, 0, 0))


def board(distance):
    """Return a board that covers all positive azimuths ahead."""
    return sim.Cuboid((distance + 0.0005, 1, 0), (0.001, 2, 2), label=1)


def on_ball(directions):
    """Return the range and the cosine of incidence of rays to BALL; NaN for a miss."""
    along = 3 * directions[..., 0]
    with np.errstate(invalid='ignore'):
        half_chord = np.sqrt(0.5**2 - 3**2 + np.where(along > 0, along, 0) ** 2)
    return along - half_chord, half_chord / 0.5


def test_faults_that_are_all_off_give_the_ideal_scan():
    demo, noisy = sim.demo_room(), sim.Lidar(32, 512, lateral_noise=0.002)
    scene = [*demo.still, demo.ball]
    ideal = noisy.scan(scene, np.random.default_rng(1))
    scan = having(noisy).scan(scene, np.random.default_rng(1))
    np.testing.assert_allclose(scan.points, ideal.points, atol=1e-5)
    assert np.array_equal(scan.labels, ideal.labels)
    assert np.array_equal(scan.mixed, ideal.mixed) and scan.mixed.any()


def test_rings_count_from_the_lowest(rng):
    scan = sim.VLP_16.scan(sim.room(), rng)
    elevations = np.degrees(np.arcsin(scan.points[..., 2] / ranges_of(scan)))
    np.testing.assert_allclose(elevations, -15 + 2.0 * scan.rings, atol=1e-3)


def test_ring_offsets_have_their_size_and_are_fixed_by_the_seed():
    offsets = replace(sim.VLP_16, faults=sim.FAULTY).ring_offsets
    rms = np.sqrt(np.mean(np.square(offsets), axis=1))
    assert rms == pytest.approx([0.008, np.radians(0.05), np.radians(0.05)])
    assert np.array_equal(offsets, replace(sim.VLP_16, faults=sim.FAULTY).ring_offsets)
    other = replace(sim.VLP_16, faults=replace(sim.FAULTY, seed=5)).ring_offsets
    assert not np.allclose(offsets, other)
    assert not np.any(sim.VLP_16.ring_offsets)


def test_points_are_reported_along_the_nominal_ray_but_measured_along_the_true_one(rng):
    lidar = having(ring_range_rms=0.02, ring_azimuth_rms=0.03, ring_elevation_rms=0.01)
    scan, offsets = lidar.scan([BALL], rng), lidar.ring_offsets
    azimuth = np.linspace(-np.pi, np.pi, 512, endpoint=False) + offsets.azimuth[scan.rings]
    elevation = np.radians(-22.5 + 45 / 31 * scan.rings) + offsets.elevation[scan.rings]
    true_range, _ = on_ball((np.cos(elevation) * np.cos(azimuth))[..., None])
    expected = EXACT.directions * (true_range + offsets.range[scan.rings])[..., None]
    np.testing.assert_allclose(scan.points, expected, atol=1e-5)
    inside = lidar.scan([BALL], rng, window=lidar.window(BALL.center, BALL.radius))
    assert len(inside.returns()) == len(scan.returns()) > 200


def test_grazing_returns_are_lost(rng):
    lidar = having(min_incidence_cosine=0.3)
    scan = lidar.scan([BALL, wall(6)], rng)
    cosine = on_ball(EXACT.directions)[1]
    kept = np.where(np.isnan(cosine), EXACT.directions[..., 0], cosine) >= 0.3
    assert (cosine < 0.3).any()
    assert np.array_equal(np.isfinite(scan.points[..., 0]), kept)
    assert np.array_equal(scan.labels != sim.NO_RETURN, kept)


def test_ranges_grow_with_incidence(rng):
    lidar = having(incidence_bias=0.015)
    true_range, cosine = on_ball(EXACT.directions)
    expected = true_range + 0.015 * (1 - cosine)
    np.testing.assert_allclose(ranges_of(lidar.scan([BALL], rng)), expected, atol=1e-5)
    down = -EXACT.directions[-8:, :, 2]
    floor = ranges_of(lidar.scan([sim.ground()], rng))[-8:]
    np.testing.assert_allclose(floor, 1 / down + 0.015 * (1 - down), atol=1e-5)


def test_ranges_are_rounded_after_noise_and_offsets():
    smooth = having(replace(EXACT, range_noise=0.01), ring_range_rms=0.008)
    stepped = replace(smooth, faults=replace(smooth.faults, range_step=0.004))
    before, after = (
        ranges_of(lidar.scan(sim.room(), np.random.default_rng(1))) for lidar in (smooth, stepped)
    )
    np.testing.assert_allclose(after, 0.004 * np.round(after / 0.004), atol=1e-5)
    assert np.abs(after - before).max() == pytest.approx(0.002, abs=1e-5)


def test_the_first_echo_widens_a_ball_by_half_the_divergence(rng):
    lidar = having(beam_divergence=0.04, echo='first')
    seen = lidar.scan([BALL, wall(6)], rng).labels == sim.BALL
    beyond_rim = np.arccos(EXACT.directions[..., 0]) - np.arcsin(0.5 / 3)
    assert seen[beyond_rim < 0.019].all() and not seen[beyond_rim > 0.02].any()


@pytest.mark.parametrize(
    ('behind', 'deviations'), [(3.2, -0.08), (6.0, -0.84), (9.0, -1.28)], ids=str
)
def test_the_strongest_echo_changes_sides_where_the_powers_are_equal(rng, behind, deviations):
    # The board wins once its share of the beam is 3² / (3² + behind²). `deviations` is that
    # quantile of a Gaussian, whose deviation is a quarter of the divergence. Sub-rays are coarse.
    scan = having(FINE, beam_divergence=0.02).scan([board(3), wall(behind)], rng)
    on_board = scan.labels[0] == 1
    assert FINE.azimuths[on_board].min() / 0.005 == pytest.approx(deviations, abs=0.5)
    np.testing.assert_allclose(scan.points[0, :, 0], np.where(on_board, 3, behind), atol=2e-3)


def test_close_surfaces_merge_into_one_echo(rng):
    scan = having(FINE, beam_divergence=0.02).scan([board(3), wall(3.05)], rng)
    share = (3.05 - scan.points[0, :, 0]) / 0.05
    # Across the edge, the board's share of the echo is the integral of the beam's profile.
    profile = np.exp(-2 * (FINE.azimuths / 0.01) ** 2)
    np.testing.assert_allclose(share, profile.cumsum() / profile.sum(), atol=0.11)


def test_a_slanted_face_gives_one_echo(rng):
    slab = sim.Cuboid((10, 0, 0), (40, 0.01, 2), sim.turned(0.1))
    scan = having(FINE, beam_divergence=0.01, echo='dual').scan([slab], rng)
    assert np.isfinite(scan.points).all()
    assert np.array_equal(scan.points[:, ::2], scan.points[:, 1::2])


def test_dual_echoes_differ_only_where_a_beam_straddles_an_edge(rng):
    scene = [board(3), wall(6)]
    scan = having(FINE, beam_divergence=0.0201, echo='dual').scan(scene, rng)
    strongest = having(FINE, beam_divergence=0.0201).scan(scene, rng)
    assert np.array_equal(scan.points[:, ::2], strongest.points)
    assert np.array_equal(scan.times, np.repeat(strongest.times, 2, axis=1))
    pairs, labels = scan.points[0, :, 0].reshape(-1, 2), scan.labels.reshape(-1, 2)
    straddles = np.abs(FINE.azimuths) < 0.0201 / 2
    assert np.array_equal(pairs[:, 0] != pairs[:, 1], straddles)
    np.testing.assert_allclose(pairs, np.where(labels == 1, 3, 6), atol=2e-3)


def test_most_dual_returns_repeat_with_their_noise(rng):
    lidar = replace(sim.VLP_16, lateral_noise=0.002, faults=sim.DUAL_RETURN)
    scan = lidar.scan([*sim.room(), *cluttered(rng)], rng)
    assert scan.labels.shape == scan.mixed.shape == scan.rings.shape == (16, 3600)
    first, second = scan.points[:, ::2], scan.points[:, 1::2]
    repeated = (first == second).all(axis=-1)[np.isfinite(first[..., 0])]
    assert 0.92 < repeated.mean() < 0.995


@pytest.mark.parametrize('faults', MIXES)
@pytest.mark.parametrize('scattered', [False, True])
def test_background_and_window_change_no_point(rng, faults, scattered):
    lidar = replace(EXACT, scattered=scattered, faults=faults)
    pose = sim.rigid((0.1, 0, 0.2), sim.turned(0.2, 0.05))
    still = [*sim.room(), *sim.person((4, 0.2, sim.FLOOR))]
    ball = sim.Moving([BALL], lambda t: (0, t - 0.5, 0))
    background, window = lidar.background(still, rng, pose), lidar.window((3, -0.8, 0), 1.0)
    for added in ([ball], [ball, wall(3.9)], []):
        whole = lidar.scan([*still, *added], np.random.default_rng(1), 0.1, pose)
        for columns in (None, window, window[:0]):
            part = lidar.scan(
                added, np.random.default_rng(1), 0.1, pose, window=columns, background=background
            )
            same = np.isin(whole.times[0], part.times[0])
            np.testing.assert_allclose(part.points, whole.points[:, same], atol=1e-5)
            assert np.array_equal(part.labels, whole.labels[:, same])


def test_wide_beams_see_sensor_and_target_at_their_own_time(rng):
    def pose(t):
        return sim.rigid((t, 0, 0), sim.turned(0.5 * t, 0.1, 0.3))

    ball = sim.Moving([sim.Sphere((0, 0, 0), 0.4, sim.BALL)], lambda t: (-3, 3 * t, 0))
    scan = having(beam_divergence=0.006, echo='first').scan([ball], rng, 0.0, pose)
    seen = scan.labels == sim.BALL
    assert np.ptp(scan.times[seen]) > 0.09
    heights = [
        np.linalg.norm((pose(time) @ [*point, 1])[:3] - ball.position(time)) - 0.4
        for point, time in zip(scan.points[seen], scan.times[seen], strict=True)
    ]
    assert abs(np.median(heights)) < 2e-4
    assert 0.005 < np.abs(heights).max() < 3.1 * 0.003


def test_a_scattered_sensor_has_no_rings(rng):
    faults = sim.Faults(ring_range_rms=0.05, ring_elevation_rms=0.01, incidence_bias=0.015)
    lidar = replace(EXACT, scattered=True, faults=faults)
    scan = lidar.scan([BALL], rng)
    assert scan.rings is None and lidar.ring_offsets is None
    ranges = np.linalg.norm(scan.returns().astype(float), axis=1)
    true_range, cosine = on_ball(scan.returns() / ranges[:, None])
    np.testing.assert_allclose(ranges, true_range + 0.015 * (1 - cosine), atol=2e-4)


def test_a_background_cast_with_other_faults_is_refused(rng):
    with pytest.raises(ValueError, match='expected a background cast with Faults'):
        replace(EXACT, faults=sim.FAULTY).scan([], rng, background=EXACT.background([BALL], rng))


@pytest.mark.parametrize(
    'wrong',
    [
        {'echo': 'last'},
        {'beam_divergence': -0.001},
        {'range_step': np.nan},
        {'min_incidence_cosine': 1.5},
        {'incidence_bias': np.inf},
    ],
)
def test_impossible_faults_are_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        sim.Faults(**wrong)
