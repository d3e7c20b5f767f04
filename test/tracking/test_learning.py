"""The tracker learns its sensor, says how well, and notices another one."""

import logging
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import hyperfit_ros as hf
from benchmarks.learning import carried, figures, follow
from benchmarks.sensors import faulty
from benchmarks.spheres import SCENES
from hyperfit_ros import simulation as sim
from hyperfit_ros.sensors.lidar_model import LidarModel
from test.tracking.helpers import tracker_of

SCENE = SCENES['16 rings']


@cache
def views(seed, mix='faulty', scans=100, speed=1.0):
    return list(carried(SCENE, faulty(SCENE.lidar, seed, mix), seed, scans, speed))


def fed(tracker, scans, start=0, **options):
    stamps = (start + np.arange(len(scans))) / 10
    return [
        (tracker.update(view.points, stamp, **options)['ball'], view)
        for view, stamp in zip(scans, stamps, strict=True)
    ]


@cache
def model_of(seed, mix='faulty'):
    tracker = tracker_of(radius=0.25)
    fed(tracker, views(seed, mix))
    return tracker.lidar()


def test_the_offsets_are_found_within_their_error_bars():
    model, truth = model_of(1), faulty(SCENE.lidar, 1).ring_offsets
    rings = np.rint((np.degrees(model.elevations) + 15) / 2).astype(int)
    found = np.column_stack([model.azimuth_offsets, model.elevation_offsets, model.range_offsets])
    true = np.column_stack([truth.azimuth, truth.elevation, truth.range])[rings]
    assert np.abs((found - true) / model.deviations).max() < 3.5
    often = model.visits > 20
    assert ((found - true)[often].std(axis=0) < 0.45 * true[often].std(axis=0)).all()


def test_learning_makes_fits_better_and_keeps_them_honest():
    steps = [step for seed in range(6) for step in follow(views(seed), 0.25)[70:]]
    cold = [
        hf.fit_sphere(view.points, origin=(0, 0, 0), radius=0.25).center - view.ball.center
        for _, view in steps[::6]
    ]
    assert figures(steps).error < 0.75e3 * np.sqrt(np.square(cold).sum(axis=1).mean())
    assert min(figures(steps).covered, figures(steps, filtered=True).covered) > 85


def test_a_still_ball_teaches_no_false_confidence():
    runs = [follow(views(seed, scans=20, speed=0.0) * 8, 0.25) for seed in range(10)]
    assert figures([run[-1] for run in runs], filtered=True).covered >= 80
    for run in runs:
        early, late = (np.trace(run[k][0].covariance[:3, :3]) for k in (20, -1))
        assert late > 0.5 * early


def test_an_ideal_sensor_gets_narrow_error_bars():
    steps = [step for seed in range(8) for step in follow(views(seed, 'ideal'), 0.25)[80:]]
    assert figures(steps).too_wide < 1.5


def test_a_wide_beam_and_its_bias_are_learned():
    model = model_of(0, 'wide beam')
    assert model.beam_width == pytest.approx(sim.WIDE_BEAM.beam_divergence, rel=0.4)
    assert model.incidence_bias == pytest.approx(sim.WIDE_BEAM.incidence_bias, abs=0.007)


def test_a_wrong_radius_does_not_pass_into_the_model():
    steps = follow(views(1), 0.225)[60:]
    assert np.mean([bool(track.fit.warnings) for track, _ in steps if track.fit]) > 0.9
    assert figures(steps, filtered=True).covered > 90


@pytest.mark.parametrize('first', ['faulty', 'ideal'])
def test_another_unit_is_noticed_and_learned_anew(first, caplog):
    tracker = hf.Tracker([hf.Target('ball', radius=0.25)], lidars={'': model_of(0, first)})
    with caplog.at_level(logging.WARNING):
        steps = fed(tracker, views(1))
    assert 'ring offsets had changed' in caplog.text and tracker.lidar().warnings
    assert figures(steps).covered > 80
    assert tracker.lidar().range_offsets.std() == pytest.approx(0.008, rel=0.35)
    assert figures(steps[70:]).error < 1.3 * figures(follow(views(1), 0.25)[70:]).error


def test_a_given_model_helps_from_the_first_scan_and_is_not_doubted():
    tracker = hf.Tracker([hf.Target('ball', radius=0.25)], lidars={'': model_of(1)})
    (track, view), *_ = fed(tracker, views(1)[::-1])
    cold, told = (
        hf.fit_sphere(view.points, origin=(0, 0, 0), radius=0.25, lidar=lidar)
        for lidar in (None, model_of(1))
    )
    assert np.trace(told.covariance) < 0.6 * np.trace(cold.covariance)
    assert track.fit.center == pytest.approx(told.center, abs=5e-4)
    assert tracker.lidar().scans > model_of(1).scans and not tracker.lidar().warnings


@pytest.mark.parametrize('lidar', [sim.OS1_128, sim.Lidar(16, 900, (-10, 10)), sim.MID_360])
def test_a_model_of_another_kind_of_sensor_is_refused(lidar):
    points = lidar.scan(sim.room(), np.random.default_rng(0)).returns()
    tracker = hf.Tracker([hf.Target('ball', radius=0.25)], lidars={'': model_of(1)})
    for call in (
        lambda: tracker.update(points, 0.0),
        lambda: tracker.update(points, 0.1),
        lambda: hf.find_spheres(points, 0.25, lidar=model_of(1)),
        lambda: model_of(1).correct(points),
    ):
        with pytest.raises(hf.InputError, match="another sensor's"):
            call()


def test_each_sensor_has_its_own_model_and_a_reset_keeps_them():
    tracker = tracker_of(radius=0.25)
    assert tracker.lidar().scans == 0
    fed(tracker, views(0)[:30], sensor='front')
    tracker.reset()
    fed(tracker, views(1)[:10], sensor='rear')
    assert (tracker.lidar('front').scans, tracker.lidar('rear').scans) == (30, 10)


def test_asking_for_the_model_changes_no_result():
    asked, plain = tracker_of(radius=0.25), follow(views(0)[:20], 0.25)
    for k, (track, view) in enumerate(plain):
        assert (asked.update(view.points, k / 10)['ball'].center == track.center).all()
        assert asked.lidar().scans == k + 1


def test_rings_that_come_into_a_crop_join_the_model():
    near = [
        view._replace(
            points=view.points[np.linalg.norm(view.points - view.ball.center, axis=1) < 0.4]
        )
        for view in views(1)
    ]
    tracker = tracker_of(radius=0.25)
    steps = fed(tracker, near)
    assert all(track.fit for track, _ in steps)
    assert (tracker.lidar().visits > 0).sum() >= (model_of(1).visits > 0).sum() - 1
    assert not tracker.lidar().warnings


@pytest.mark.parametrize('with_rings', [False, True])
def test_corrected_points_lie_nearer_to_where_the_rays_went(with_rings):
    lidar = faulty(SCENE.lidar, 1)
    clean = replace(lidar, range_noise=0.0)
    sweep = clean.scan([sim.Plane((3, 0, 0), (1, 0, 0))], np.random.default_rng(0))
    corrected = model_of(1).correct(sweep.points, sweep.rings if with_rings else None)
    assert corrected.shape == sweep.points.shape
    np.testing.assert_array_equal(np.isnan(corrected), np.isnan(sweep.points))
    ahead = (slice(3, 13), slice(850, 950))
    assert corrected[ahead][..., 0].std() < 0.4 * sweep.points[ahead][..., 0].std()


def test_a_saved_model_is_the_same_model(tmp_path):
    model = model_of(1)
    model.save(tmp_path / 'lidar.yaml')
    loaded = LidarModel.load(tmp_path / 'lidar.yaml')
    np.testing.assert_array_equal(loaded.corrections, model.corrections)
    np.testing.assert_allclose(loaded.deviations, model.deviations, rtol=1e-3)
    assert (loaded.beam_width, loaded.scans) == (model.beam_width, model.scans)
    LidarModel().save(tmp_path / 'blank.yaml')
    assert LidarModel.load(tmp_path / 'blank.yaml').scans == 0


@pytest.mark.parametrize(
    ('old', 'new', 'words'),
    [
        ('kind: lidar_model', 'kind: magnetometer', 'expected'),
        ('version: 1', 'version: 9', 'version'),
        ('jitter:', 'other:', "no 'jitter'"),
        ('range_offset: ', 'range_offset: x', 'not a valid'),
        ('rim_angle: ', 'rim_angle: .nan, was: ', 'not finite'),
        ('rings:\n', 'rings: []\nothers:\n', 'not that of 0 rings'),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, old, new, words):
    path = tmp_path / 'lidar.yaml'
    model_of(1).save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(hf.InputError, match=words):
        LidarModel.load(path)


def test_a_ring_that_only_grazed_the_ball_once_does_not_run_away():
    steps = follow(views(7015, 'mix B', 70), 0.25)
    assert all(track.fit for track, _ in steps) and figures(steps[40:]).error < 6
