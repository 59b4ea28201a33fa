"""How much of the machine this process may use."""

import resource
from contextlib import suppress
from functools import cache

WANTED_FILES = 65_536
SPARE_FILES = 128


@cache
def usable_cpus() -> int:
    """The CPUs within a container's quota and the process's affinity. `os.cpu_count` gives the whole host's."""
    import loky

    return int(loky.cpu_count())


def usable_connections() -> int:
    """How many may be open, once the soft limit on files (often 1,024) is raised as far as it goes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_FILES if hard == resource.RLIM_INFINITY else min(WANTED_FILES, hard)
    if soft == resource.RLIM_INFINITY:
        soft = wanted
    elif soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return max(soft - SPARE_FILES, 1)
