"""The conductivity of the reference, which is only as sure as its own fit."""

from collections.abc import Mapping

import numpy as np

from eitbayes.arrays import Array
from eitbayes.model.unknown import CONDUCTIVITY, Body, Pullback, Unknown, Variable


class ReferenceLevel(Unknown):
    """Log-normal about the `fitted` value in S/m, with a `spread` of its log.

    A change from the reference fixes only the ratio of two conductivities. So the resistance
    matrix is scaled with the reference's conductivity, and σ inherits its uncertainty.
    """

    variables: Mapping[str, Variable] = {"reference_conductivity": Variable(units=CONDUCTIVITY)}

    def __init__(self, fitted: float, spread: float):
        super().__init__(["reference conductivity"])
        self._fitted, self._spread = fitted, spread

    def apply(self, theta: Array, body: Body) -> tuple[Body, Pullback]:
        """The body, scaled."""
        factor = np.exp(self._spread * theta)
        scale = body.scale * factor

        def pullback(by_body: Body) -> tuple[Array, Body]:
            return self._spread * scale * by_body.scale, Body(*by_body[:2], factor * by_body.scale)

        return Body(*body[:2], scale), pullback

    def describe(self, theta: Array) -> dict[str, Array]:
        """In S/m."""
        return {"reference_conductivity": self._fitted * np.exp(self._spread * theta[:, 0])}
