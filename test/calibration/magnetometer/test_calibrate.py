from functools import partial

import numpy as np
import pytest

from benchmarks.magnetometer import FAULTS, TWO_THIRDS, geometric
from benchmarks.report import rms
from hyperfit_ros import FitError, calibrate_magnetometer
from hyperfit_ros.calibration.magnetometer import readings
from hyperfit_ros.simulation.magnetometer import drive, scatter, tumble
from test.calibration.magnetometer.runs import FIELD, error, record


def test_headings_are_right_and_not_only_norms():
    run = record(axis_ratio=2.25)
    found = calibrate_magnetometer(run.log)
    assert found.model == 'full' and found.unobserved_axis is None
    np.testing.assert_array_equal(found.matrix, found.matrix.T)
    assert np.linalg.det(found.matrix) == pytest.approx(1)
    assert found.field_strength == pytest.approx(FIELD, rel=0.003)
    headings = np.linspace(-3, 3, 50)
    level = np.column_stack([np.cos(headings), np.sin(headings), -np.ones(50)]) / np.sqrt(2)
    raw = run.sensor.offset + FIELD * np.linalg.solve(run.sensor.matrix, level.T).T
    x, y, _ = found.apply(raw).T
    np.testing.assert_allclose(np.arctan2(y, x), headings, atol=np.radians(0.4))


@pytest.mark.parametrize('zone', [(-1, 1), TWO_THIRDS])
@pytest.mark.parametrize('motion', [tumble, scatter])
def test_a_spoilt_log_is_nearly_as_good_as_its_clean_samples(motion, zone):
    runs = [record(partial(motion, z=zone), seed=seed, **FAULTS) for seed in range(5)]
    ours = rms(error(run, calibrate_magnetometer(run.log)) for run in runs)
    ideal = rms(run.sensor.direction_error(*geometric(run.moving[run.clean])) for run in runs)
    assert ours < 1.5 * ideal


@pytest.mark.parametrize('scale', [1e4, 1e6, 3.7e7])
def test_every_unit_gives_the_same_matrix(scale):
    log = record(parked=500, wild=5, disturbed=0.1).log
    tesla, other = calibrate_magnetometer(log), calibrate_magnetometer(log * scale)
    np.testing.assert_allclose(other.matrix, tesla.matrix, atol=1e-7)
    np.testing.assert_allclose(other.offset / scale, tesla.offset, atol=1e-7 * FIELD)


def test_an_offset_of_many_fields_changes_nothing_else():
    log = record().log
    near, far = calibrate_magnetometer(log), calibrate_magnetometer(log + 1000 * FIELD)
    np.testing.assert_allclose(far.matrix, near.matrix, atol=1e-6)


@pytest.mark.parametrize('shuffled', [False, True])
def test_a_long_rest_carries_no_weight(shuffled):
    run = record(partial(tumble, turns=10), 300, parked=10_000)
    run.log[:10_000] += 0.015 * (run.log[0] - run.sensor.offset)  # on a steel table
    log = np.random.default_rng(0).permutation(run.log) if shuffled else run.log
    with_rest, without = calibrate_magnetometer(log), calibrate_magnetometer(run.moving)
    np.testing.assert_allclose(with_rest.offset, without.offset, atol=0.003 * FIELD)
    assert with_rest.counts['used'] < 400


def test_every_row_is_accounted_for():
    run = record(wild=10, parked=1000, disturbed=0.1, bursts=1)
    log = np.vstack([run.log.repeat(2, axis=0), [[np.nan, 1, 1], [0, 0, 0], [np.inf, 1e300, 0]]])
    found = calibrate_magnetometer(log)
    assert sum(found.counts.values()) == len(log)
    assert (found.counts['invalid'], found.counts['repeated']) == (3, 2500)
    assert found.counts['glitches'] >= 5
    assert error(run, found) < 0.2


@pytest.mark.parametrize(('noise', 'step'), [(0, 1e-12), (0.002, 0.04), (0.06, 1e-12)])
def test_exact_coarse_and_noisy_sensors_calibrate(noise, step):
    run = record(noise=noise)
    found = calibrate_magnetometer(np.round(run.log / (step * FIELD)) * step * FIELD)
    assert found.model == 'full'
    assert error(run, found) < 3 * found.direction_error_deg + 1e-4 < 2


@pytest.mark.parametrize('strength', [None, 1.2 * FIELD])
def test_the_covariance_matches_the_scatter_of_results(strength):
    scores = []
    for seed in range(25):
        run = record(partial(scatter, z=TWO_THIRDS), 300, seed, axis_ratio=1.8)
        found = calibrate_magnetometer(run.log, field_strength=strength)
        matrix = found.matrix - run.sensor.matrix * (strength or FIELD) / FIELD
        misses = np.r_[found.offset - run.sensor.offset, matrix[np.triu_indices(3)]]
        scores.append(misses / np.sqrt(np.diag(found.covariance)))
    assert 0.75 < np.std(scores) < 1.25


def test_samples_at_the_end_of_the_sensors_range_are_left_out():
    run = record(scatter)
    limit = run.sensor.offset[0] + 0.8 * FIELD
    run.log[:, 0] = np.minimum(run.log[:, 0], limit)
    found = calibrate_magnetometer(run.log)
    assert found.counts['invalid'] == np.sum(run.log[:, 0] == limit)
    assert error(run, found) < 0.2


def test_a_field_strength_scales_the_result_even_from_counts():
    counts = np.round(record().log * 1e6)
    found = calibrate_magnetometer(counts, field_strength=48e-6)
    assert found.field_strength == 48e-6
    assert np.linalg.norm(found.apply(counts), axis=1).mean() == pytest.approx(48e-6, rel=0.002)


def test_a_field_strength_in_the_wrong_unit_is_named():
    with pytest.raises(FitError, match='50 looks like microtesla.*looks like tesla.*5e-05'):
        calibrate_magnetometer(record().log, field_strength=50)


@pytest.mark.parametrize(
    ('dip', 'tilt', 'wobble'), [(60, 0, 0), (70, 25, 0), (5, 10, 3), (60, 0, 3)]
)
def test_a_vehicle_that_only_yaws_gets_a_planar_model(dip, tilt, wobble):
    run = record(partial(drive, dip=dip, tilt=tilt, wobble=wobble), parked=2000, wild=10)
    found = calibrate_magnetometer(run.log, field_strength=FIELD)
    axis = found.unobserved_axis
    assert found.model == 'planar'
    normal = run.sensor.matrix @ [0, -np.sin(np.radians(tilt)), np.cos(np.radians(tilt))]
    assert axis @ normal / np.linalg.norm(normal) > 0.999
    np.testing.assert_allclose(found.matrix @ axis, axis, atol=1e-12)
    assert abs(np.median(found.apply(run.moving) @ axis)) < 0.01 * FIELD
    assert axis @ found.covariance[:3, :3] @ axis > FIELD**2
    assert found.field_strength == pytest.approx(FIELD * np.cos(np.radians(dip)), rel=0.1)

    exact = FIELD * drive(100, np.random.default_rng(0), dip, tilt, turns=1)
    corrected = found.apply(run.sensor.offset + np.linalg.solve(run.sensor.matrix, exact.T).T)
    flat = corrected - np.outer(corrected @ axis, axis)
    turned = np.arctan2(np.cross(flat[0], flat) @ axis, flat @ flat[0])
    assert np.degrees(np.std(np.unwrap(turned) - np.linspace(0, 2 * np.pi, 100))) < 0.7


def test_two_columns_give_a_planar_model():
    log = record(drive).log[:, :2]
    found = calibrate_magnetometer(log)
    np.testing.assert_array_equal(found.unobserved_axis, [0, 0, 1])
    assert found.offset[2] == 0
    assert np.std(np.linalg.norm(found.apply(log), axis=1)) < 0.025 * found.field_strength


def test_a_warm_refit_agrees_with_a_cold_one():
    log = record().log
    warm = calibrate_magnetometer(log, init=calibrate_magnetometer(log[:800]))
    np.testing.assert_allclose(warm.matrix, calibrate_magnetometer(log).matrix, atol=3e-4)


def test_wrong_calls_and_oversized_logs_are_refused(monkeypatch):
    with pytest.raises(ValueError, match='shape'):
        calibrate_magnetometer(np.ones((50, 4)))
    with pytest.raises(ValueError, match='positive field_strength'):
        calibrate_magnetometer(record().log, field_strength=-1)
    monkeypatch.setattr(readings, 'MAX_MAGNETOMETER_SAMPLES', 100)
    with pytest.raises(FitError, match='limit'):
        calibrate_magnetometer(record().log)
