# Long-lived teams of threads that help a caller with one step at a time.
#
# The caller deals a step's tasks to the seats. Everyone claims from their own seat and then from the others', so the
# step finishes where a helper is asleep, descheduled or could not be started.

from cython.parallel cimport parallel
from libc.signal cimport SIGBUS, SIGFPE, SIGILL, SIGSEGV
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset
from posix.signal cimport SIG_SETMASK, sigdelset, sigfillset, sigset_t
from posix.stdlib cimport posix_memalign
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

include "float_mode.pxi"

cdef extern from "simd/host.h" nogil:
    void cpu_relax()

cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    ctypedef struct pthread_attr_t:
        pass
    int pthread_attr_init(pthread_attr_t*)
    int pthread_attr_setstacksize(pthread_attr_t*, size_t)
    int pthread_attr_destroy(pthread_attr_t*)
    int pthread_sigmask(int, const sigset_t*, sigset_t*)
    int pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*) noexcept nogil, void*)
    int pthread_detach(pthread_t)
    int sched_yield()

cdef extern from "simd/system.h" nogil:
    ctypedef struct WaitQueue:
        int has_sleepers
    void init_wait_queue(WaitQueue*)
    void sleep_in(WaitQueue*)
    void wake_all(WaitQueue*)
    int current_cpu()
    void leave_cpu(int)
    void after_fork(void (*)() noexcept nogil)

cdef extern from * nogil:
    """
    #define atomic_read(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
    #define atomic_write(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
    #define atomic_add(p, amount) __atomic_fetch_add(p, amount, __ATOMIC_ACQ_REL)
    """
    int64_t atomic_read(void*)
    void atomic_write(void*, int64_t)
    int64_t atomic_add(void*, int64_t)
    bint atomic_replace "__sync_bool_compare_and_swap"(void*, int64_t old, int64_t new)
    enum:
        WITH_OPENMP

cdef enum:
    MAX_THREADS = 64
    MAX_TEAMS = 16
    SPINS_BEFORE_YIELDING = 400
    MICROSECONDS_BEFORE_SLEEPING = 500
    STACK_BYTES = 1 << 19  # kernels keep their data in scratch, and the usual 8 MiB would use up an address space limit

cdef struct Job:
    kernel_function function
    const void* parameters
    char** operands
    char* scratch
    Py_ssize_t scratch_bytes
    Py_ssize_t units
    Py_ssize_t tasks

cdef struct Seat:
    # One cache line, so that a helper learns of a step in a single transfer.
    int64_t unclaimed  # the next task in the high half, the end in the low
    Job job
    char apart[64]

cdef struct Team:
    Seat seats[MAX_THREADS]
    int64_t finished
    int64_t fault
    char apart[112]
    WaitQueue asleep
    int size
    int callers_cpu
    int64_t seated
    char also_apart[112]
    int64_t busy

cdef Team* teams[MAX_TEAMS]
cdef int64_t team_count = 0
cdef int64_t founding = 0


cdef inline double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef inline bint work_at(Team* team, Seat* seat, int worker) noexcept nogil:
    """Claim and run one task of this seat, if it has any. The job is stable from the claim until the step ends."""
    cdef int64_t unclaimed, task
    cdef int fault
    while True:
        unclaimed = atomic_read(&seat.unclaimed)
        if unclaimed >> 32 >= unclaimed & 0x7fffffff:
            return False
        # Owners work from the front and others from the back, which keeps each one's data together.
        if seat == &team.seats[worker]:
            task = unclaimed >> 32
            if atomic_replace(&seat.unclaimed, unclaimed, unclaimed + (<int64_t>1 << 32)):
                break
        else:
            task = (unclaimed & 0x7fffffff) - 1
            if atomic_replace(&seat.unclaimed, unclaimed, unclaimed - 1):
                break
    cdef Job* job = &seat.job
    fault = job.function(
        job.parameters, job.operands, job.units * task // job.tasks, job.units * (task + 1) // job.tasks,
        job.scratch + worker * job.scratch_bytes
    )
    if fault:
        atomic_write(&team.fault, fault)
    return True


cdef void* serve(void* members) noexcept nogil:
    cdef Team* team = <Team*>members
    cdef int worker = atomic_add(&team.seated, 1) + 1, other, idle = 0
    cdef double idle_since = 0
    set_float_mode(float_mode() | FLUSH_DENORMALS)
    leave_cpu(team.callers_cpu)
    while True:
        if work_at(team, &team.seats[worker], worker):
            atomic_add(&team.finished, 1)
            idle = 0
            continue
        if idle == 0:
            for other in range(1, team.size):
                while work_at(team, &team.seats[(worker + other) % team.size], worker):
                    atomic_add(&team.finished, 1)
        idle += 1
        if idle < SPINS_BEFORE_YIELDING:
            cpu_relax()
        elif idle == SPINS_BEFORE_YIELDING:
            idle_since = now()
        elif now() - idle_since < 1e-6 * MICROSECONDS_BEFORE_SLEEPING:
            sched_yield()
        else:
            # A missed wake-up only delays this helper until the next step.
            sleep_in(&team.asleep)
            leave_cpu(team.callers_cpu)
            idle = 0


cdef void* serve_in_openmp(void* team) noexcept nogil:
    """One parallel region that never ends, because libgomp's barriers spin and would starve other processes."""
    with parallel(num_threads=(<Team*>team).size - 1):
        serve(team)
    return NULL


cdef void start_helpers(Team* team) noexcept nogil:
    """As many as the system allows. They block all signals but their own faults, which leaves those to the host."""
    cdef pthread_t thread
    cdef pthread_attr_t attributes
    cdef sigset_t blocked, callers_mask
    cdef int _helper
    sigfillset(&blocked)
    sigdelset(&blocked, SIGBUS)
    sigdelset(&blocked, SIGFPE)
    sigdelset(&blocked, SIGILL)
    sigdelset(&blocked, SIGSEGV)
    pthread_sigmask(SIG_SETMASK, &blocked, &callers_mask)
    pthread_attr_init(&attributes)
    pthread_attr_setstacksize(&attributes, STACK_BYTES)
    for _helper in range(1 if WITH_OPENMP else team.size - 1):
        if pthread_create(&thread, &attributes, serve_in_openmp if WITH_OPENMP else serve, team) != 0:
            break
        pthread_detach(thread)
    pthread_attr_destroy(&attributes)
    pthread_sigmask(SIG_SETMASK, &callers_mask, NULL)


cdef Team* found_team(int size) noexcept nogil:
    cdef Team* team = NULL
    if not atomic_replace(&founding, 0, 1):
        return NULL
    if team_count < MAX_TEAMS and posix_memalign(<void**>&team, 128, sizeof(Team)) == 0:
        memset(team, 0, sizeof(Team))
        team.size, team.busy, team.callers_cpu = size, 1, current_cpu()
        init_wait_queue(&team.asleep)
        start_helpers(team)
        teams[team_count] = team
        atomic_add(&team_count, 1)
    atomic_write(&founding, 0)
    return team


cdef Team* borrow_team(int size) noexcept nogil:
    """An idle team with this many seats, the caller's included, or NULL if the caller has to work alone."""
    cdef Py_ssize_t index
    if size < 2:
        return NULL
    for index in range(atomic_read(&team_count)):
        if teams[index].size == size and atomic_replace(&teams[index].busy, 0, 1):
            return teams[index]
    return found_team(size)


cdef int run_together(Team* team, const Job* job) noexcept nogil:
    cdef int seats = min(team.size, job.tasks), seat, waited = 0
    cdef int64_t pending = job.tasks, fault
    for seat in range(seats - 1, -1, -1):
        team.seats[seat].job = job[0]
        atomic_write(&team.seats[seat].unclaimed, job.tasks * seat // seats << 32 | job.tasks * (seat + 1) // seats)
    if atomic_read(&team.asleep.has_sleepers):
        team.callers_cpu = current_cpu()
        wake_all(&team.asleep)
    for seat in range(seats):
        while work_at(team, &team.seats[seat], 0):
            pending -= 1
    while atomic_read(&team.finished) != pending:
        waited += 1
        if waited < SPINS_BEFORE_YIELDING:
            cpu_relax()
        else:
            sched_yield()
    fault, team.fault, team.finished = team.fault, 0, 0
    return fault


cdef void forget_teams() noexcept nogil:
    """A forked child has none of its parent's threads."""
    global team_count, founding
    team_count = founding = 0


after_fork(forget_teams)
