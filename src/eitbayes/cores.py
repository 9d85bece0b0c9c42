"""How many cores a run uses on this machine."""

_MOST = 8  # Each needs a process of 200 MB, and a default run has work for few.


def core_count() -> int:
    """At least 1. A container's quota counts, and so does the variable LOKY_MAX_CPU_COUNT."""
    from loky import cpu_count

    return min(cpu_count(), _MOST)
