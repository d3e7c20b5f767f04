"""The state of a fit to a patch, and the measurement that starts it and takes its result."""

from __future__ import annotations

from hyperfit_ros.fitting.outcome import outcome_record
from hyperfit_ros.fitting.shape import equations_record, shape_record
from hyperfit_ros.jit import record
from hyperfit_ros.sensors.lidar import BEAM_TERMS
from hyperfit_ros.sensors.rings import MOST_RINGS

SHAPE = shape_record(3)
OUTCOME = outcome_record(3, 9)
MOST_PARAMETERS = 14

NOISE, BLUR, RIM, FOOTPRINT, BIAS = range(5)
"""Where the sensor's parameters stand in Newton's equations, after the shape's. The last three
describe its beam. A fit varies the last two only while it is refined."""

BELIEF = record(mean=float, precision=float)
"""A Gaussian prior on one parameter. With no precision, nothing is known."""

ESTIMATE = record(
    shape=SHAPE,
    log_noise=float,  # of a range: log σ
    log_blur=float,  # of where a ray meets the target, across the ray and in radii: log s
    rim=float,  # how far beyond the true outline rays still return, in radii: β
    footprint=float,  # the variance of a beam's power across it, less what β implies: ω
    bias=float,  # how much too long a grazing ray's range is: b
)

CELLS = 19
"""Parts of the target's face, in which range errors are averaged."""

LIKELIHOOD, ERROR, EDGE = range(3)
"""What a block holds the derivatives of: log L, the range error, and the log odds of P."""
BLOCK = 64
_ROW, _ROWS = (float, BLOCK), (float, (3, BLOCK))
RAY_BLOCK = record(
    size=int,
    index=(int, BLOCK),  # in the table of rays, whose fields of the same names these copy
    slot=(int, BLOCK),  # of its ring's offset
    share=_ROW,
    aside=_ROW,
    depth=_ROW,
    if_missed=_ROW,
    regardless=_ROW,
    error=_ROW,
    precision=_ROW,
    aimed=_ROW,
    weight=_ROW,
    direction=_ROWS,  # e
    nearest=_ROWS,  # y
    unit=_ROW,  # the length of ray that maps to one radius
    odds=_ROW,  # the log odds of P
    ratio=_ROW,  # L over its value were there no target
    by_aside=_ROWS,  # derivatives of three quantities; those that are not written stay zero
    by_range=_ROWS,
    by_unit=_ROWS,
    by_blur=_ROWS,
    by_rim=_ROWS,
    by_footprint=_ROWS,
    by_bias=_ROWS,
    by_noise=_ROW,
    error_information=_ROW,
    edge_information=_ROW,
    noise_root=_ROW,
    blur_root=_ROW,
    rows=(float, (3, MOST_PARAMETERS, BLOCK)),  # the same derivatives, by the parameters
)

_EACH_RING = (float, (MOST_RINGS + 1, 3))
RING_OFFSETS = record(
    first=int,  # the rings that cross the target
    count=int,
    only_rings=bool,  # whether other rays are left out, lest a model learn that they are exact
    strangers=float,  # the target's rays that are in no known ring
    basis=(float, (3, 3)),  # the directions of azimuth, elevation and range, as columns
    units=(float, 3),  # radii for each radian or metre of those
    usual=(float, 2),  # the prior size of what is new in this scan, of the angles and the range,
    width=float,  # and the width of that prior, in log τ
    jitter=(float, 2),  # its variance τ² as the fit takes it,
    expected=(float, 2),  # and its posterior mean
    evidence=(float, (2, 3)),  # of τ: a count of draws, their mean square, and its noise
    spent=float,  # the degrees of freedom that the offsets take
    turn=(float, (3, 3)),  # from derivatives by the centre to those by an offset
    covariance=(float, (MOST_PARAMETERS, MOST_PARAMETERS)),  # C
    unreduced=(float, (MOST_PARAMETERS + 1, MOST_PARAMETERS)),  # information, then gradient
    values=_EACH_RING,  # u
    previous=_EACH_RING,
    goals=_EACH_RING,
    variances=_EACH_RING,  # V
    centers=_EACH_RING,
    own=(float, (MOST_RINGS, 3, 3)),  # H
    inverses=(float, (MOST_RINGS, 3, 3)),  # of A
    sums=(float, (MOST_RINGS, MOST_PARAMETERS + 1, 3)),  # Bᵀ, then g
    solved=(float, (MOST_RINGS, MOST_PARAMETERS + 1, 3)),  # Kᵀ, then k
    responses=(float, (3 * MOST_RINGS, MOST_PARAMETERS)),  # K C
    absorbed=(float, 3 * MOST_RINGS),  # the diagonal of K C Kᵀ
)
"""The symbols are those of `ring_offsets.py`."""

BEAM_PRIOR = record(
    means=(float, 3),
    widths=(float, 3),  # √2 deviations, or the width of Cauchy's distribution
    precisions=(float, 3),  # its pull at the estimate,
    at=(float, 3),  # which is this
    learned=(float, 3),  # what the sensor's model predicts, which a young model is not trusted with
    units=(float, BEAM_TERMS),  # the effect of each of the model's terms on its parameter,
    spreads=(float, BEAM_TERMS),  # and how large that term usually is
)
"""Of β, ω and b."""

_ERRORS = BEAM_TERMS + 3 * MOST_RINGS
SHARED_ERRORS = record(
    cells=(float, (CELLS, 2)),
    variances=(float, _ERRORS),
    surplus=(float, _ERRORS),
    product=(float, _ERRORS),
    responses=(float, (9, _ERRORS)),
)
"""Working memory of `shared_errors.py`."""

BEAM_FIT = record(
    given=SHAPE,  # the guess, as it came
    estimate=ESTIMATE,
    previous=ESTIMATE,  # before the last step
    thin=ESTIMATE,  # with a thin beam, while a wide one is tried
    noise_prior=BELIEF,
    blur_prior=BELIEF,
    earlier_blur=BELIEF,
    beam=BEAM_PRIOR,
    least_blur=float,
    steepness=float,  # k, where the log odds that a ray meets the target are k (1 + 2 β - ρ²)
    value=float,  # of the log posterior
    inliers=float,
    passes=int,
    wide_gain=float,  # in log posterior, of a wide beam over a thin one
    is_wide=bool,  # whether the fit has chosen a wide beam, with no model to say so
    refined=bool,  # whether the sensor's systematic errors take part
    equations=equations_record(MOST_PARAMETERS),
    block=RAY_BLOCK,
    plain=(float, (9, 9)),  # the shape's covariance, were all errors independent
    other_beam=(float, 9),  # the move to the other beam's fit, times the root of its probability
    lacks=(float, (9, 9)),  # what the inverse of the information leaves out
    offsets=RING_OFFSETS,
    errors=SHARED_ERRORS,
)
"""Lengths are in the patch's view frame and unit."""

EVIDENCE = record(
    surface=float,  # the three parts of the score
    outline=float,
    size=float,
    hidden=float,  # rays within the outline that end well before the target,
    through=float,  # and behind it
    runs_on=float,  # sectors of the outline in which the front goes on outwards
    stacked=float,  # inliers that have another above them, on the next ring
)

MEASUREMENT = record(
    outcome=OUTCOME,  # on the way in, its shape is the guess
    spread=float,  # the guess's expected error, in radii
    tolerance=float,  # the fit ends on a step whose squared length in deviations is less
    most_passes=int,
    frees_size=bool,  # whether to fit again with a free size if the points deny its bounds
    robust=bool,
    wide_gain=float,  # the sum of the earlier scans'
    trusted=bool,  # whether the target is beyond doubt from earlier scans
    refines=bool,  # whether to go on to the sensor's systematic errors
    usual_noise=float,  # the sensor's range noise elsewhere, or 0 if that is unknown
    noise=BELIEF,  # of log sigma_range, which the fit renews
    blur=BELIEF,  # of log s
    evidence=EVIDENCE,
    shared=(float, (9, 9)),  # the part of the covariance that other scans have too
    reach=float,  # in radii, of a patch that holds all the rays that the score needs
)
"""Lengths are in the cloud's frame and unit, with the sensor at zero."""
