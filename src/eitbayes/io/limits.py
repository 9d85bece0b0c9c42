"""The largest file that is read."""

from eitbayes.errors import InputError

MAX_BYTES = 2 * 10**9


def check_size(size: int) -> None:
    """Refuse a file, or what it would unpack to, past the limit."""
    if size > MAX_BYTES:
        raise InputError(
            f"expected up to {MAX_BYTES / 1e9:g} GB of data, found {size / 1e9:.3g} GB"
        )
