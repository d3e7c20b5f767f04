"""Entry points for tests of subkernels. Numba needs them in a module that it can import."""

from hyperfit_ros.fitting.beam.likelihood import evaluate
from hyperfit_ros.jit import kernel
from hyperfit_ros.sensors.crop import crop
from hyperfit_ros.tracking.history import correct


@kernel
def run_crop(scan, gate, window, hits, patch, rays):
    crop(scan, gate, window, hits, patch, rays)


@kernel
def take_in(track, history, work):
    correct(track, history, work)


@kernel
def log_posterior(fit, rays):
    return evaluate(fit, rays, len(rays))
