"""The state of a fit to a patch, and the measurement that starts it and takes its result."""

from __future__ import annotations

from hyperfit_ros.fitting.outcome import outcome_record
from hyperfit_ros.fitting.shape import equations_record, shape_record
from hyperfit_ros.jit import record

SHAPE = shape_record(3)
OUTCOME = outcome_record(3, 9)
MOST_PARAMETERS = 12

NOISE, BLUR, RIM = range(-3, 0)
"""Where the sensor's parameters stand in Newton's equations, counted from the end."""

BELIEF = record(mean=float, precision=float)
"""A Gaussian prior on one parameter. With no precision, nothing is known."""

ESTIMATE = record(
    shape=SHAPE,
    log_noise=float,  # of a range: log σ
    log_blur=float,  # of where a ray meets the target, across the ray and in radii: log s
    rim=float,  # how far beyond the true outline rays still return, in radii: β
)

BLOCK = 64
_ROW, _ROWS = (float, BLOCK), (float, (3, BLOCK))
RAY_BLOCK = record(
    size=int,
    index=(int, BLOCK),  # in the table of rays, whose fields of the same names these copy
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
    by_noise=_ROW,
    error_information=_ROW,
    edge_information=_ROW,
    noise_root=_ROW,
    blur_root=_ROW,
    rows=(float, (3, MOST_PARAMETERS, BLOCK)),  # the same derivatives, by the parameters
)

BEAM_FIT = record(
    given=SHAPE,  # the guess, as it came
    estimate=ESTIMATE,
    previous=ESTIMATE,  # before the last step
    noise_prior=BELIEF,
    blur_prior=BELIEF,
    rim_width=float,  # of the prior on β
    least_blur=float,
    steepness=float,  # k, where the log odds that a ray meets the target are k (1 + 2 β - ρ²)
    value=float,  # of the log posterior
    inliers=float,
    passes=int,
    equations=equations_record(MOST_PARAMETERS),
    block=RAY_BLOCK,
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
    usual_noise=float,  # the sensor's range noise elsewhere, or 0 if that is unknown
    noise=BELIEF,  # of log sigma_range, which the fit renews
    blur=BELIEF,  # of log s
    evidence=EVIDENCE,
    reach=float,  # in radii, of a patch that holds all the rays that the score needs
)
"""Lengths are in the cloud's frame and unit, with the sensor at zero."""
