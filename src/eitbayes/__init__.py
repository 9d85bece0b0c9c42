"""Bayesian electrical impedance tomography."""

from importlib import import_module
from typing import Any

# Imported on first use, since the heavy libraries take a second.
_HOMES = {
    "EitBayesError": "errors",
    "InputError": "errors",
    "NoAnswerError": "errors",
    "Mesh": "geometry.mesh",
    "Protocol": "geometry.protocol",
    "disc_mesh": "geometry.disc",
    "named_protocol": "geometry.patterns",
    "ForwardModel": "forward.model",
    "Recording": "setup.recording",
    "Result": "study.result",
    "load": "study.load",
    "reconstruct": "study.reconstruct",
    "simulate": "study.simulate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in ("figures", "montecarlo"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
