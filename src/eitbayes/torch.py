"""The forward model as a differentiable function for PyTorch."""

# mypy: disable-error-code="import-not-found"

from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from eitbayes.forward.model import ForwardModel


def voltages(model: ForwardModel, sigma: Any, contact_impedance: Any = None) -> torch.Tensor:
    """(..., cells) in S/m -> (..., patterns, readings) in V, with 0 where a reading is missing.

    A `contact_impedance` (..., L) in Ω·m² takes the place of the model's. Both may be complex, and
    both get gradients. The result has the device and the precision of `sigma`.
    """
    contacts = model.contact_impedance if contact_impedance is None else contact_impedance
    return _Voltages.apply(model, _tensor(sigma), _tensor(contacts))


class _Voltages(torch.autograd.Function):
    """It keeps only its inputs. Factors would take far more memory, and are quick to make again."""

    @staticmethod
    def forward(context: Any, model: ForwardModel, *body: torch.Tensor) -> torch.Tensor:
        context.model = model
        context.save_for_backward(*body)
        readings = model.voltages(*map(_array, body))
        readings[..., model.protocol.missing] = 0  # NaN would spread to every gradient.
        dtype = torch.result_type(body[0], 1j if np.iscomplexobj(readings) else 1.0)
        return torch.from_numpy(readings).to(body[0].device, dtype)

    @staticmethod
    @once_differentiable
    def backward(context: Any, weights: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        sigma, contacts = context.saved_tensors
        # PyTorch's complex gradients are the conjugates of ours.
        found = context.model.gradients(_array(sigma), _array(weights.conj()), _array(contacts))
        # It sums them over any axes that were broadcast.
        return None, *(
            torch.from_numpy(gradient.conj() if given.is_complex() else gradient.real).to(given)
            for gradient, given in zip(found, (sigma, contacts), strict=True)
        )


def _tensor(values: Any) -> torch.Tensor:
    return values if torch.is_tensor(values) else torch.from_numpy(np.array(values))


def _array(tensor: torch.Tensor) -> Any:
    return tensor.numpy(force=True)
