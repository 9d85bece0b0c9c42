"""All that needs a fit: the MAP, error levels, sampling and the verdict on the model."""
