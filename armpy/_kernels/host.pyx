"""Facts about the running CPU, and the build."""

cdef extern from "simd/host.h":
    bint cpu_runs(const char* instruction_set)
    bint cpu_has_bfloat16()
    bint cpu_has_idle_adders()
    bint cpu_has_one_multiplier()

cdef extern from "simd/system.h":
    const char* SYSTEM_NAME
    size_t read_sysctl(const char* name, void* value, size_t size)
    long libc_l2_bytes()

cdef extern from *:
    const char* SET_NAMES "INSTRUCTION_SETS"
    const char* COMPILER_NAME

SYSTEM = SYSTEM_NAME.decode()
COMPILER = COMPILER_NAME.decode()


def instruction_sets():
    """This architecture's, whether built or not, from the most to the least preferred."""
    return SET_NAMES.decode().split()


def runs(str instruction_set):
    return cpu_runs(instruction_set.encode())


def has_bfloat16():
    return cpu_has_bfloat16()


def has_idle_adders():
    return cpu_has_idle_adders()


def has_one_multiplier():
    return cpu_has_one_multiplier()


def libc_l2_cache_bytes():
    """The size of one core's L2 cache, or 0 where the C library does not say."""
    return max(libc_l2_bytes(), 0)


def sysctl(str name):
    """Its bytes, or none if the system lacks it."""
    cdef char value[256]
    return value[:read_sysctl(name.encode(), value, sizeof(value))]
