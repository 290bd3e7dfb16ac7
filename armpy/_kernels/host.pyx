"""Facts about the running CPU."""

cdef extern from "simd/host.h":
    bint cpu_runs(const char* instruction_set)

cdef extern from *:
    const char* SET_NAMES "INSTRUCTION_SETS"

cdef extern from "unistd.h":
    long sysconf(int name)
    int _SC_LEVEL2_CACHE_SIZE


def instruction_sets():
    """This architecture's, whether built or not, from the most to the least preferred."""
    return SET_NAMES.decode().split()


def runs(str instruction_set):
    return cpu_runs(instruction_set.encode())


def l2_cache_bytes():
    """The size of one core's L2 cache, or 0 where the system does not say."""
    return max(sysconf(_SC_LEVEL2_CACHE_SIZE), 0)
