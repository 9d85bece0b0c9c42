"""The default sampler on a linear problem with a non-zero prior mean, whose posterior is exact."""

import numpy as np
import pytest
from harness import assert_within_error

from eitbayes import montecarlo as mc
from eitbayes.montecarlo.diagnostics import superchain_of

SIZE = 30
_rng = np.random.default_rng(0)
# Singular values over three decades, as in an ill-posed problem.
OPERATOR = np.geomspace(100, 0.1, 20)[:, None] * _rng.normal(size=(20, SIZE)) / np.sqrt(SIZE)
PRIOR_MEAN = np.linspace(1, 3, SIZE)
PRIOR_PRECISION = np.linalg.inv(0.6 ** np.abs(np.subtract.outer(range(SIZE), range(SIZE))))
READINGS = OPERATOR @ (PRIOR_MEAN + _rng.normal(size=SIZE)) + _rng.normal(size=20)


def assert_exact(prior_mean=PRIOR_MEAN, noise_variance=1.0):
    def target(position):
        residual, offset = READINGS - position @ OPERATOR.T, position - prior_mean
        pull = offset @ PRIOR_PRECISION
        squares = np.sum(residual**2, axis=1) / noise_variance + np.sum(offset * pull, axis=1)
        return -squares / 2, residual @ OPERATOR / noise_variance - pull

    precision = OPERATOR.T @ OPERATOR + PRIOR_PRECISION
    own, *rngs = np.random.default_rng(1).spawn(17)
    kernel = mc.Hamiltonian(target, mc.Metric.from_curvature(precision), 0.1, 2.0)
    starts = (5 * own.normal(size=(4, SIZE)))[superchain_of(16)]
    kernel, state = mc.warm_up(
        kernel, rngs, kernel.state(starts), mc.metric_tuner(lambda _: precision)
    )
    draws = mc.run_chains(kernel, rngs, state, mc.diagnose, draws=400).position
    mean = np.linalg.solve(precision, OPERATOR.T @ READINGS + PRIOR_PRECISION @ PRIOR_MEAN)
    # Along the eigenvectors, the exact posterior is independent standard normals.
    values, vectors = np.linalg.eigh(precision)
    white = (draws - mean) @ vectors * np.sqrt(values)
    assert_within_error(np.concatenate([white, white**2], axis=2), np.repeat([0, 1], SIZE))


def test_the_sampler_reproduces_the_exact_posterior():
    assert_exact()


@pytest.mark.parametrize("fault", [{"prior_mean": 0 * PRIOR_MEAN}, {"noise_variance": 1.3}])
def test_a_wrong_posterior_is_rejected(fault):
    with pytest.raises(AssertionError, match="a mean is wrong"):
        assert_exact(**fault)
