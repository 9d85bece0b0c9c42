"""The exceptions that users see."""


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
