"""Simulation-based calibration of the default sampler on the real forward model.

    python benchmarks/calibration.py smooth
    python benchmarks/calibration.py anomaly

Each replicate draws the conductivity and the contacts from the prior, and the noise, offsets and
gains from the error model. If the sampler is right, the rank of the truth among its draws is
uniform. Two wrong samplers must fail: one that ignores the data, and one that doubles the noise
variance. The same mesh simulates and inverts, since only the sampler is on trial.
"""

import argparse
from functools import partial

import numpy as np
from replicates import add_options, replicates
from scipy import sparse, stats
from threadpoolctl import threadpool_limits

import eitbayes as eb
from eitbayes.inference.prior_draws import draw_prior
from eitbayes.inference.samplers import hamiltonian
from eitbayes.model.likelihood import GaussianLikelihood
from eitbayes.model.modes import best_start, climb, may_have_modes
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.posterior import Posterior
from eitbayes.model.predictor import Predictor
from eitbayes.model.readout import Readout
from eitbayes.montecarlo import Budget, diagnose
from eitbayes.priors.settings import PriorSettings
from eitbayes.rig.contacts import Contacts

PRIORS = {
    "smooth": {"length": 0.06, "contrast": 1.8, "spacing": 0.03, "background": 1.0},
    "anomaly": {"kind": "anomaly", "radius": (0.015, 0.05), "background": 1.0},
}
POINTS = np.array([[0, 0], [0.04, 0.02], [-0.03, -0.06], [-0.085, 0.02]])
RANKED = 99  # draws, so that there are 100 ranks
WRONG = 50  # replicates are plenty to catch a wrong sampler
LEVEL = 0.01  # for the family of all statistics


class Problem:
    def __init__(self, kind):
        mesh = eb.disc_mesh(0.1, 45.0 * np.arange(8), 0.03, depth=0.05, refinement=0.5)
        protocol = eb.named_protocol(8, current=1e-3)
        self.kind, self.readout = kind, Readout(protocol, ~protocol.missing)
        prior = PriorSettings(**PRIORS[kind]).build(mesh, 1.0)
        self.predictor = Predictor(mesh, prior, [Contacts.of(mesh, 1.0, None)])
        self.to_points = prior.basis.at(POINTS)
        typical = self.readout.read(self.predictor.predict(self.predictor.start[None]))[0]
        channel, pattern = np.eye(8)[self.readout.channel], np.eye(8)[self.readout.pattern]
        gains = 0.01 * typical[:, None] * np.hstack([channel, pattern])
        offsets = 0.002 * np.abs(typical).mean() * channel
        self.noise = GaussianNoise(
            (0.01 * typical) ** 2, sparse.csr_array(np.hstack([gains, offsets]))
        )

    def draw(self, rng, count):
        own = draw_prior(self.predictor.prior, count, rng)
        return np.hstack([own, rng.standard_normal((count, self.predictor.size - own.shape[1]))])

    def posterior(self, readings, variance_times=1.0):
        reduction = self.noise.regress(self.readout.design, readings).reduction
        reduction = reduction._replace(covariance=variance_times * reduction.covariance)
        offset = np.zeros(self.readout.projection.shape[1])
        return Posterior(
            self.predictor, GaussianLikelihood.reduced(self.readout, reduction, offset)
        )

    def statistics(self, theta):
        """By name, each (draw,)."""
        body = self.predictor.body(theta)
        found = {"contact 1": body.contact_impedance[:, 0]}
        found["mean contact"] = body.contact_impedance.mean(axis=1)
        if self.kind == "smooth":
            at_points = self.to_points @ body.conductivity.T
            return found | {f"conductivity {k + 1}": each for k, each in enumerate(at_points)}
        centre, radius, conductivity, _ = self.predictor.prior.parameterisation.describe(
            theta[:, :4]
        ).values()
        return found | {
            "x": centre[:, 0],
            "y": centre[:, 1],
            "radius": radius,
            "conductivity": conductivity,
        }

    def sample(self, posterior, rng):
        def check(positions):
            theta = posterior.box.parameters(np.concatenate(positions))
            values = np.column_stack(list(self.statistics(theta).values()))
            return diagnose(values.reshape(*positions.shape[:2], -1))

        start = self.predictor.start
        start = best_start(posterior, start, rng) if may_have_modes(self.predictor) else start
        budget = Budget(int(rng.integers(2**32)), chains=8, seconds=10)
        positions = hamiltonian(posterior, [climb(posterior, start)], check, budget).position
        return posterior.box.parameters(np.concatenate(positions)), check(positions).converged

    def replicate(self, sampler, seed):
        rng = np.random.default_rng(seed)
        truth = self.draw(rng, 1)
        readings = self.readout.read(self.predictor.predict(truth))[0] + self.noise.draw(rng, 1)[0]
        if sampler == "ignores the data":
            draws, converged = self.draw(rng, RANKED), True
        else:
            times = 2.0 if sampler == "doubles the noise variance" else 1.0
            draws, converged = self.sample(self.posterior(readings, times), rng)
        theta = np.vstack([truth, draws[np.linspace(0, len(draws) - 1, RANKED).astype(int)]])
        found = self.statistics(theta)
        found["log likelihood"] = self.posterior(readings).likelihood.log_density(
            self.predictor.predict(theta)
        )
        ranks = {name: int((values[1:] < values[0]).sum()) for name, values in found.items()}
        return {"ranks": ranks, "converged": converged}


def replicate(kind, sampler, seed):
    with threadpool_limits(1):
        return Problem(kind).replicate(sampler, seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prior", choices=PRIORS)
    parser.add_argument("--replicates", type=int, default=200)
    add_options(parser)
    options = parser.parse_args()
    for sampler in ("right", "ignores the data", "doubles the noise variance"):
        log = f"calibration {options.prior} {sampler}"
        count = options.replicates if sampler == "right" else min(options.replicates, WRONG)
        runs = replicates(partial(replicate, options.prior, sampler), count, log, options)
        p_values = {}
        for name in runs[0]["ranks"]:
            ranks = np.array([run["ranks"][name] for run in runs])
            p_values[name] = stats.chisquare(np.bincount(ranks // 10, minlength=10)).pvalue
        worst = min(p_values, key=p_values.get)
        verdict = "passes" if p_values[worst] > LEVEL / len(p_values) else "FAILS"
        print(
            f"{options.prior}, sampler {sampler!r}: {verdict}. {len(runs)} replicates, "
            f"{sum(not run['converged'] for run in runs)} unconverged and counted. Smallest p "
            f"{p_values[worst]:.2g} ({worst}), log likelihood {p_values['log likelihood']:.2g}, "
            f"threshold {LEVEL / len(p_values):.2g}",
            flush=True,
        )


if __name__ == "__main__":
    main()
