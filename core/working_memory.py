"""What `--memory` leaves for a job's own blocks of work."""

from ..storage.errors import InputError

MIB = 1 << 20
DEFAULT_WORKING_MEMORY = 4 << 30
_LEAST_WORKING = 16 * MIB


def working_memory(limit: int | None, reserved: int) -> int:
    """`reserved` is what the job needs however small its blocks are."""
    if limit is None:
        return DEFAULT_WORKING_MEMORY
    if limit < reserved + _LEAST_WORKING:
        needed = -(-(reserved + _LEAST_WORKING) // MIB)
        raise InputError(f"--memory is too small for this job. Give it at least {needed}MiB.")
    return limit - reserved
