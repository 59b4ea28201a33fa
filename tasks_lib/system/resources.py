"""How much of the machine this process may use."""

import resource
from contextlib import suppress
from functools import cache

WANTED_FILES = 65_536
SPARE_FILES = 128


@cache
def usable_cpus() -> int:
    """Within a container's quota and the process's affinity, where `os.cpu_count` gives the whole host's."""
    import loky

    return int(loky.cpu_count())


def usable_connections() -> int:
    """Raises the soft limit on open files, which is often 1,024, as far as it may go."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_FILES if hard == resource.RLIM_INFINITY else min(WANTED_FILES, hard)
    if soft == resource.RLIM_INFINITY:
        soft = wanted
    elif soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return max(soft - SPARE_FILES, 1)
