# Running a schedule: without the GIL, and with no allocation.

cdef enum:
    INTERRUPTED = -1

cdef struct Run:
    const Schedule* schedule
    Team* team
    char* scratch
    double* seconds  # for each launch, or NULL
    uint64_t callers_mode
    double work_since_check
    bint is_committed  # an input has been changed, so a signal must wait for the end

cdef struct ImageRun:
    const Run* run
    const Loop* loop
    Py_ssize_t first_image


cdef list interruptions = []  # only the main thread handles signals, so this holds at most one


cdef bint interrupted(uint64_t callers_mode) noexcept with gil:
    """Run Python's signal handlers, and keep what one of them raises."""
    set_float_mode(callers_mode)
    try:
        PyErr_CheckSignals()
    except BaseException as interruption:
        interruptions.append(interruption)
        return True
    set_float_mode(callers_mode | FLUSH_DENORMALS)
    return False


cdef inline bint stops_after(Run* run, double work) noexcept nogil:
    run.work_since_check += work
    if run.work_since_check < BETWEEN_SIGNAL_CHECKS or run.is_committed:
        return False
    run.work_since_check = 0
    return interrupted(run.callers_mode)


cdef inline int run_launch(
    const Run* run, Py_ssize_t index, char** operands, Team* team, char* scratch
) noexcept nogil:
    """Returns 0, or one more than the number of the step that objected to its data."""
    cdef const Launch* launch = &run.schedule.launches[index]
    cdef Job job
    cdef bint timed = run.seconds != NULL and scratch == run.scratch
    cdef double start = now() if timed else 0
    cdef int fault
    operands += launch.chain.links.first_operand
    if launch.is_dense_copy and operands[0] == operands[1]:
        return 0
    if team and launch.job.tasks > 1:
        job = launch.job
        job.operands, job.scratch, job.scratch_bytes = operands, scratch, run.schedule.scratch_bytes
        fault = run_together(team, &job)
    else:
        fault = launch.job.function(launch.job.parameters, operands, 0, launch.job.units, scratch)
    if timed:
        run.seconds[index] += now() - start
    return launch.chain.links.step + 1 if fault else 0


cdef char** operands_of_image(
    const Schedule* schedule, const Loop* loop, Py_ssize_t image, char* scratch
) noexcept nogil:
    """Numbered as the schedule's are."""
    cdef char** own = <char**>(scratch + schedule.loop_operands_offset) - loop.first_operand
    cdef const OperandRecord* record
    cdef Py_ssize_t number
    for number in range(loop.first_operand, loop.end_operand):
        record = &schedule.records[number]
        if record.home == BUFFER and schedule.buffers[record.index].loop >= 0:
            own[number] = scratch + <Py_ssize_t>schedule.operands[number]
        else:
            own[number] = <char*>(<Py_ssize_t>schedule.operands[number] + image * record.stride)
    return own


cdef int run_images(const void* parameters, char** _, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    """A unit is an image, which one thread takes through all of a loop."""
    cdef const ImageRun* job = <const ImageRun*>parameters
    cdef Py_ssize_t image, index
    cdef char** operands
    cdef int fault
    for image in range(job.first_image + begin, job.first_image + end):
        operands = operands_of_image(job.run.schedule, job.loop, image, scratch)
        for index in range(job.loop.first_launch, job.loop.end_launch):
            if fault := run_launch(job.run, index, operands, NULL, scratch):
                return fault
    return 0


cdef inline int run_launches(Run* run, Py_ssize_t first, Py_ssize_t end, char** operands) noexcept nogil:
    cdef Py_ssize_t index
    cdef char** copied
    cdef int fault
    for index in range(first, end):
        if run.schedule.launches[index].is_dense_copy:
            copied = operands + run.schedule.launches[index].chain.links.first_operand
            run.is_committed |= copied[0] == copied[1]
        if fault := run_launch(run, index, operands, run.team, run.scratch):
            return fault
        if stops_after(run, run.schedule.launches[index].work):
            return INTERRUPTED
    return 0


cdef int run_loop(Run* run, const Loop* loop) noexcept nogil:
    cdef Py_ssize_t image, count, threads = run.schedule.threads
    cdef Py_ssize_t apart = loop.images // loop.threads * loop.threads if run.team else 0
    cdef Py_ssize_t most = threads * <Py_ssize_t>min(1 + <double>BETWEEN_SIGNAL_CHECKS / (loop.work + 1), 1e6)
    cdef ImageRun images = ImageRun(run, loop, 0)
    cdef Job job
    cdef int fault
    while images.first_image < apart:
        count = min(apart - images.first_image, most)
        job = Job(run_images, &images, NULL, run.scratch, run.schedule.scratch_bytes, count, count)
        if fault := run_together(run.team, &job):
            return fault
        if stops_after(run, count * loop.work):
            return INTERRUPTED
        images.first_image += count
    for image in range(apart, loop.images):
        if fault := run_launches(
            run, loop.first_launch, loop.end_launch, operands_of_image(run.schedule, loop, image, run.scratch)
        ):
            return fault
    return 0


cdef int run_schedule(const Schedule* schedule, char* scratch, double* seconds) noexcept nogil:
    """Returns 0, INTERRUPTED, or one more than the number of the step that objected to its data."""
    cdef Run run = Run(schedule, borrow_team(schedule.threads), scratch, seconds, float_mode(), 0, False)
    cdef Py_ssize_t index, done = 0
    cdef const Loop* loop
    cdef int outcome = 0
    set_float_mode(run.callers_mode | FLUSH_DENORMALS)
    for index in range(schedule.loop_count):
        loop = &schedule.loops[index]
        if loop.end_launch and not outcome:
            outcome = run_launches(&run, done, loop.first_launch, schedule.operands) or run_loop(&run, loop)
            done = loop.end_launch
    outcome = outcome or run_launches(&run, done, schedule.launch_count, schedule.operands)
    set_float_mode(run.callers_mode)
    if run.team:
        atomic_write(&run.team.busy, 0)
    return outcome
