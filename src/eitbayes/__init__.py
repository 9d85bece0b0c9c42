"""Bayesian electrical impedance tomography."""

from importlib import import_module
from typing import Any

# Imported on first use, since the heavy libraries take a second.
_HOMES = {
    "EitBayesError": "errors",
    "InputError": "errors",
    "NoAnswerError": "errors",
    "SamplingError": "errors",
    "Mesh": "geometry.mesh",
    "Protocol": "geometry.protocol",
    "disc_mesh": "geometry.disc",
    "named_protocol": "geometry.patterns",
    "quadruple_protocol": "geometry.patterns",
    "ForwardModel": "forward.model",
    "cell_basis": "geometry.basis",
    "linear_basis": "geometry.basis",
    "Prior": "model.prior",
    "Parameterisation": "model.parameterisation",
    **dict.fromkeys(["Coefficients", "Span"], "priors.coefficients"),
    **dict.fromkeys(
        ["AnomalySize", "Constraint", "Factor", "Penalty", "Smoothness", "bounds"], "model.factors"
    ),
    **dict.fromkeys(["Unknown", "Body"], "model.unknown"),
    **dict.fromkeys(["ErrorTerm", "Level"], "model.error_term"),
    "ForwardMap": "model.forward_map",
    "Object": "model.objects",
    "Noise": "model.noise",
    "NoiseDensity": "model.likelihood",
    "Recording": "setup.recording",
    "Result": "study.result",
    "load": "study.load",
    "reconstruct": "study.reconstruct",
    "series": "study.series",
    "SeriesResult": "study.result",
    "check": "study.check",
    **dict.fromkeys(["calibrate", "Calibration"], "study.calibrate"),
    "posterior": "study.own_sampler",
    "compare": "study.compare",
    "prior_draws": "study.prior_view",
    "simulate": "study.simulate",
    "simulate_batches": "study.batches",
    "Tracker": "study.tracker",
    "plan": "planning.plan",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in ("figures", "montecarlo", "lungs", "torch", "jax"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
