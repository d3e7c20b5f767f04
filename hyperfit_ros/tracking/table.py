"""The table of tracks: all that a tracker keeps between clouds, and what one update hands back."""

from __future__ import annotations

from hyperfit_ros.fitting.beam.measure import WORKSPACE
from hyperfit_ros.fitting.beam.state import BELIEF, MEASUREMENT, SHAPE
from hyperfit_ros.jit import record
from hyperfit_ros.sensors.crop import GATE, WINDOW
from hyperfit_ros.sensors.patch import LATTICE
from hyperfit_ros.sensors.poses import POSE
from hyperfit_ros.tracking.motion import KALMAN, OBSERVATION, STATES, STEP

HISTORY = 32
"""Steps that a track keeps, so that a late measurement goes in at its own time."""

LEAST_CONFIDENCE, MOST_CONFIDENCE = -12.0, 10.0
"""The bounds on a track's confidence, so that a few scans can overturn any past."""

PREDICTION = record(
    time=float,
    center=(float, 3),
    velocity=(float, 3),
    acceleration=(float, 3),
    error=float,  # the RMS length of the centre's error
    velocity_error=float,
)

TRACK = record(
    shape=SHAPE,  # its bounds are the target's, and its axes and rotation the latest ones
    roi=(float, (2, 3)),
    steps=int,  # in the history; none while the target is searched for
    slots=(int, HISTORY),  # where those lie, oldest first
    measurements=int,
    last_seen=float,
    confidence=float,  # the accumulated score; a track gives fits while it is above zero
    detected=bool,  # whether `prediction` is a detection that the next update is to measure
    prediction=PREDICTION,
    shared=(float, (6, 6)),  # the covariance of the centre and the size that the filter lacks
)

VIEW = record(
    window=WINDOW,
    lattice=LATTICE,
    aim=(float, 3),  # the direction in which that was measured
    lattice_age=int,  # in scans
    noise=BELIEF,  # pooled over scans, as a MEASUREMENT takes them
    blur=BELIEF,
    reach=float,
    phase=float,  # when in its sweep the sensor last saw the target
    sees=bool,  # whether its last cloud gave a fit
    last_seen=float,
    surprise=float,  # the recent distance between fits and their predictions
    sampled_at=(float, 3),  # the last place that was new to the sensor's model,
    repeats=int,  # and the measurements since
    size_shift=(float, 3),  # the running mean of a given size's effect on the centre,
    size_scatter=float,  # its variance from scan to scan,
    size_count=float,  # and the number of scans in that mean
    wide_gain=float,
    size_trust=float,  # as a measurement takes it
)
"""What one sensor knows of one track."""

MEASURED, IDLE, NO_POINTS, HIDDEN, GONE, UNLIKE, DOUBTFUL, OUTSIDE, TAKEN = range(9)
"""What became of a track in one cloud: it gave a fit, was not predicted, or why it gave none."""

RESULT = record(
    code=int,
    alive=bool,
    vanished=bool,  # whether it has just left in plain view
    is_sphere=bool,
    measurement=MEASUREMENT,  # in the tracking frame
    first_point=int,  # its rows in the update's table of points
    points=int,
    before=int,  # rays at the predicted target's core that end before it,
    within=int,  # at it,
    beyond=int,  # and behind it
    rival=int,  # the track whose points these are
    time=float,
    last_seen=float,
    mean=(float, STATES),
    covariance=(float, (STATES, STATES)),
    rotation=(float, (3, 3)),
)

UPDATE = record(
    gate=GATE,
    pose=POSE,
    observation=OBSERVATION,
    kalman=KALMAN,
    step=STEP,
    points=int,  # rows of the table of points that are in use
    fitting=WORKSPACE,
)
"""Working memory."""
