"""The exceptions that users see, and the advice in them."""

from contextvars import ContextVar

ON_COMMAND_LINE = ContextVar("whether a command, and not Python code, is calling", default=False)


def advice(command: str, python: str) -> str:
    """The way to say something that suits the caller: an option, or an argument."""
    return command if ON_COMMAND_LINE.get() else python


class EitBayesError(Exception):
    """Base of every error that eitbayes raises on purpose."""


class InputError(EitBayesError, ValueError):
    """A file, set-up, array or option cannot be used. The message names the cause."""


class NoAnswerError(EitBayesError):
    """An image was asked of a result that did not converge or does not fit its data."""


class MisfitError(NoAnswerError):
    """The model could not have produced the readings."""


class SamplingError(EitBayesError):
    """A Monte Carlo method cannot cope with its target. The message says how it failed."""
