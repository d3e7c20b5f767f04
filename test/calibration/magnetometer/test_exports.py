from dataclasses import replace

import numpy as np
import pytest
import yaml

from hyperfit_ros import FitError
from hyperfit_ros.calibration.magnetometer import (
    MagnetometerCalibration,
    export,
    orientations,
    units,
)
from hyperfit_ros.calibration.magnetometer.exports import export_text

MATRIX = np.array([[1.05, 0.02, -0.03], [0.02, 0.97, 0.04], [-0.03, 0.04, 0.99]])
EXAMPLE = MagnetometerCalibration('full', np.array([12.0, -7, 30]), MATRIX, 50.0)
STATED = {'unit': 'µT', 'frame': 'flu', 'raw': True}


def test_a_sample_is_corrected_by_the_stated_formula():
    np.testing.assert_allclose(EXAMPLE.apply([42, 3, -10]), [32.9, 8.7, -40.1])


def test_px4_gets_gauss_in_its_own_frame():
    assert export(EXAMPLE, 'px4', **STATED) == {
        'CAL_MAG0_XOFF': 0.12,
        'CAL_MAG0_YOFF': 0.07,
        'CAL_MAG0_ZOFF': -0.30,
        'CAL_MAG0_XSCALE': 1.05,
        'CAL_MAG0_YSCALE': 0.97,
        'CAL_MAG0_ZSCALE': 0.99,
        'CAL_MAG0_XODIAG': -0.02,
        'CAL_MAG0_YODIAG': 0.03,
        'CAL_MAG0_ZODIAG': 0.04,
    }


def test_ardupilot_gets_the_negated_offset_in_milligauss():
    assert export(EXAMPLE, 'ardupilot', **STATED) == {
        'COMPASS_OFS_X': -120,
        'COMPASS_OFS_Y': -70,
        'COMPASS_OFS_Z': 300,
        'COMPASS_DIA_X': 1.05,
        'COMPASS_DIA_Y': 0.97,
        'COMPASS_DIA_Z': 0.99,
        'COMPASS_ODI_X': -0.02,
        'COMPASS_ODI_Y': 0.03,
        'COMPASS_ODI_Z': 0.04,
        'COMPASS_SCALE': 1,
    }


def test_samples_in_the_autopilots_frame_keep_their_signs():
    parameters = export(EXAMPLE, 'px4', **STATED | {'frame': 'frd'})
    assert (parameters['CAL_MAG0_ZOFF'], parameters['CAL_MAG0_XODIAG']) == (0.3, 0.02)


def test_a_matrix_that_converts_units_is_exported_without_its_gain():
    converting = replace(EXAMPLE, matrix=MATRIX * 1e-6, field_strength=50e-6)
    assert export(converting, 'px4', **STATED)['CAL_MAG0_XSCALE'] == pytest.approx(1.05, abs=0.01)


def test_madgwick_gets_a_parameter_file_of_real_numbers():
    tesla = replace(EXAMPLE, offset=np.array([1e-5, 0, -3e-5]))
    written = yaml.safe_load(export_text('madgwick', export(tesla, 'madgwick')))
    bias = written['/**']['ros__parameters']
    assert bias == {'mag_bias_x': 1e-5, 'mag_bias_y': 0, 'mag_bias_z': -3e-5}
    assert all(isinstance(value, float) for value in bias.values())


@pytest.mark.parametrize('missing', STATED)
def test_an_autopilot_needs_unit_frame_and_rawness(missing):
    with pytest.raises(ValueError, match='needs unit, frame'):
        export(EXAMPLE, 'px4', **STATED | {missing: None})


def test_an_autopilot_gets_no_planar_model_and_no_impossible_unit():
    with pytest.raises(FitError, match='planar'):
        export(replace(EXAMPLE, model='planar'), 'ardupilot', **STATED)
    with pytest.raises(FitError, match='cannot be gauss.*microtesla'):
        export(EXAMPLE, 'px4', **STATED | {'unit': 'G'})


def test_values_that_are_not_tesla_get_a_likely_unit():
    assert units.unit_mismatch('tesla', 5e-5) is None
    assert 'probably gauss' in units.unit_mismatch('tesla', 0.5)
    assert 'probably counts' in units.unit_mismatch('tesla', 5e5)


def test_madgwick_gets_tesla_when_the_unit_is_stated():
    assert export(EXAMPLE, 'madgwick', unit='mG')['mag_bias_x'] == 12e-7


@pytest.mark.parametrize('sign', [1, -1])
def test_motor_terms_are_per_ampere_drawn(sign):
    motored = replace(EXAMPLE, motor=sign * np.array([0.1, 0.2, 0]), peak_current=sign * 20.0)
    px4, ardupilot = (export(motored, name, **STATED) for name in ('px4', 'ardupilot'))
    assert (px4['CAL_MAG0_XCOMP'], px4['CAL_MAG0_YCOMP'], px4['CAL_MAG_COMP_TYP']) == (-1, 2, 2)
    assert (ardupilot['COMPASS_MOT_X'], ardupilot['COMPASS_MOTCT']) == (-1.09, 2)


def test_numbered_orientations_are_those_of_the_autopilots():
    from pymavlink.rotmat import rotations

    for number, theirs in enumerate(rotations[:41]):
        rows = [[row.x, row.y, row.z] for row in (theirs.r.a, theirs.r.b, theirs.r.c)]
        if number != 38:  # pymavlink's angles for this one are not those of its name.
            np.testing.assert_allclose(orientations.from_number(number), rows, atol=1e-9)
    np.testing.assert_allclose(orientations.from_number(38)[0], [0.143, 0.369, -0.918], atol=0.01)
