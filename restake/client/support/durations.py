"""Lengths of time that a caller gives in hours."""

from restake import wire
from restake.primitives.clock import SECONDS_PER_HOUR
from restake.primitives.errors import InvalidError


def seconds_in(hours: float, purpose: str, *, least_s: int = 1) -> int:
    """Return hours as whole seconds, and refuse a length that no market takes, or NaN."""
    if not least_s <= hours * SECONDS_PER_HOUR <= wire.MAX_SECONDS:
        raise InvalidError("bad_duration", f"{hours} hours is not a length of time to {purpose}.")
    return round(hours * SECONDS_PER_HOUR)
