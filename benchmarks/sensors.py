"""The simulated sensors of the benchmarks: mixes of faults, at 10 mm of range noise."""

from __future__ import annotations

from dataclasses import replace
from math import radians

from hyperfit_ros import simulation as sim

MIXES = {
    'faulty': sim.FAULTY,
    'wide beam': sim.WIDE_BEAM,
    'dual returns': sim.DUAL_RETURN,
    'mix A': sim.Faults(
        beam_divergence=0.0045,
        echo='first',
        ring_range_rms=0.006,
        ring_azimuth_rms=radians(0.07),
        ring_elevation_rms=radians(0.04),
        min_incidence_cosine=0.15,
        range_step=0.002,
    ),
    'mix B': sim.Faults(
        beam_divergence=0.002,
        ring_range_rms=0.011,
        ring_azimuth_rms=radians(0.03),
        ring_elevation_rms=radians(0.06),
        min_incidence_cosine=0.1,
        incidence_bias=0.01,
        range_step=0.004,
    ),
    'ideal': None,
}
"""The priors were chosen with the first three in view. Mixes A and B were run afterwards."""


def faulty(lidar: sim.Lidar, seed: int = 0, mix: str = 'faulty') -> sim.Lidar:
    """Return one unit of a sensor. Each seed has ring offsets of its own."""
    faults = MIXES[mix]
    return replace(lidar, range_noise=0.01, faults=faults and replace(faults, seed=seed))


def another_unit(lidar: sim.Lidar, seed: int) -> sim.Lidar:
    return replace(lidar, faults=replace(lidar.faults, seed=seed)) if lidar.faults else lidar


OS1_128, OS1_64, VLP_16, MID_360 = map(faulty, (sim.OS1_128, sim.OS1_64, sim.VLP_16, sim.MID_360))
