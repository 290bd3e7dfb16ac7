# A table at one shape: each kernel's blocking, the chains, and a place for each buffer. It takes no Python.

cdef enum:
    ALIGNMENT = 64
    # In vector operations, of which a core does about five thousand in a microsecond:
    WORTH_A_TASK = 600000
    BETWEEN_SIGNAL_CHECKS = 300000000

cdef struct Implementation:
    reshape_function reshape
    kernel_function run

cdef struct Launch:
    # One step, or a chain of them.
    Job job
    Chain chain
    Py_ssize_t loop
    double work
    bint is_dense_copy

cdef struct Loop:
    # Launches that take one image at a time. Each thread keeps that image's operands and buffers in its scratch.
    Py_ssize_t images, threads  # the threads that share one image
    Py_ssize_t first_launch, end_launch, first_operand, end_operand
    double work

cdef struct Access:
    Py_ssize_t first, last  # launches

cdef struct Schedule:
    # A copy of the table's image, with this shape's sizes:
    char* image
    const StepRecord* steps
    const OperandRecord* records
    const BufferRecord* buffers
    const LoopRecord* loop_records
    Py_ssize_t step_count, operand_count, buffer_count, tensor_count, loop_count
    Implementation* kernels
    char** sections
    Blocking settings
    Costs costs
    # Derived:
    Blocking* blockings
    char** operands  # one in a loop's own buffer is an offset into scratch
    Link* links
    Launch* launches
    Py_ssize_t launch_count
    Loop* loops
    Py_ssize_t* uses  # how many steps use each buffer, or 0 if a chain keeps it in scratch
    Lifetime* lifetimes  # of the buffers in the arena, and then of those in scratch
    Access* accesses  # of the tensors
    Py_ssize_t threads, arena_bytes, scratch_bytes, loop_operands_offset, loop_buffers_offset
    Py_ssize_t last_objector  # the last launch that may object to its data, or -1
    bint checks_signals


cdef inline Py_ssize_t threads_in(const Schedule* schedule, Py_ssize_t loop) noexcept nogil:
    return schedule.settings.threads if loop < 0 else schedule.loops[loop].threads


cdef void open_loops(Schedule* schedule) noexcept nogil:
    """Threads that take whole images never wait for each other, so they share one only if some would be left idle."""
    cdef Py_ssize_t index, images, threads = schedule.settings.threads
    for index in range(schedule.loop_count):
        images = schedule.loop_records[index].images
        schedule.loops[index] = Loop(images, threads if images % threads and images < 4 * threads else 1, 0, 0, 0, 0, 0)


cdef int block_steps(Schedule* schedule) noexcept nogil:
    """Let each kernel work out its blocking. A step with no units is left out from here on."""
    cdef Py_ssize_t index, number
    cdef const StepRecord* step
    cdef const OperandRecord* record
    cdef Blocking* blocking
    for index in range(schedule.step_count):
        step, blocking = &schedule.steps[index], &schedule.blockings[index]
        blocking.units = 0
        if not step.when:
            continue
        for number in range(step.first_operand, step.first_operand + step.operand_count):
            record = &schedule.records[number]
            schedule.operands[number] = (
                schedule.sections[record.index] + record.offset if record.home == CONSTANT else NULL
            )
        blocking.threads, blocking.l2_bytes = threads_in(schedule, step.loop), schedule.settings.l2_bytes
        blocking.work_per_thread = schedule.settings.work_per_thread
        blocking.most_tasks, blocking.by_rows = 1 << 30, step.rows.height > 0 and not step.may_object
        if schedule.kernels[step.kernel].reshape(
            schedule.image + step.parameters, schedule.operands + step.first_operand, blocking
        ):
            return -1
    return 0


cdef void count_uses(Schedule* schedule) noexcept nogil:
    cdef Py_ssize_t index, number
    cdef const StepRecord* step
    cdef const OperandRecord* record
    for index in range(schedule.buffer_count):
        schedule.uses[index], schedule.lifetimes[index].last = 0, -1
    for index in range(schedule.step_count):
        step = &schedule.steps[index]
        for number in range(step.operand_count if schedule.blockings[index].units else 0):
            record = &schedule.records[step.first_operand + number]
            if record.home == BUFFER and schedule.lifetimes[record.index].last != index:
                schedule.lifetimes[record.index].last = index
                schedule.uses[record.index] += 1


cdef Py_ssize_t fed_operands(const Schedule* schedule, const Link* maker, const Link* reader) noexcept nogil:
    """If the reader takes the maker's whole result row by row, and nothing else ever sees it: a bit for each."""
    cdef const OperandRecord* made = &schedule.records[maker.first_operand]
    cdef const OperandRecord* record
    cdef Py_ssize_t number, fed = 0, loop = schedule.steps[maker.step].loop
    if not (maker.units_per_row and reader.units_per_row and made.home == BUFFER and schedule.uses[made.index] == 2):
        return 0
    if not loop == schedule.steps[reader.step].loop == schedule.buffers[made.index].loop:
        return 0
    if not schedule.buffers[made.index].size == maker.rows.target_bytes == reader.rows.source_bytes:
        return 0
    for number in range(reader.operand_count):
        record = &schedule.records[reader.first_operand + number]
        fed |= <Py_ssize_t>(record.home == BUFFER and record.index == made.index) << number
    return 0 if fed & ~reader.rows.sources or reader.rows.source_height != maker.rows.height else fed


cdef void make_launches(Schedule* schedule) noexcept nogil:
    cdef Py_ssize_t index, fed
    cdef const StepRecord* step
    cdef const Blocking* blocking
    cdef Link* link = schedule.links
    cdef Launch* launch = NULL
    schedule.launch_count = 0
    for index in range(schedule.step_count):
        step, blocking = &schedule.steps[index], &schedule.blockings[index]
        if not blocking.units:
            continue
        link[0] = Link(
            schedule.kernels[step.kernel].run, schedule.image + step.parameters, index, step.first_operand,
            step.operand_count, 0, step.rows, 0, 0, step.constant_bytes, blocking.scratch, blocking.work, 0, 0
        )
        if blocking.by_rows and blocking.units % step.rows.height == 0:
            link.units_per_row = blocking.units // step.rows.height
            link.row_bytes = step.rows.target_bytes // step.rows.height
        fed = fed_operands(schedule, link - 1, link) if launch else 0
        if fed and is_worth_extending(&launch.chain, blocking.threads, blocking.l2_bytes, &schedule.costs):
            link.fed, launch.chain.count, launch.work = fed, launch.chain.count + 1, launch.work + link.work
            schedule.uses[schedule.records[(link - 1).first_operand].index] = 0
        else:
            launch = &schedule.launches[schedule.launch_count]
            launch.chain, launch.loop, launch.work = Chain(link, 1, 0), step.loop, link.work
            launch.is_dense_copy = step.is_dense_copy and step.loop < 0
            schedule.launch_count += 1
        if step.may_object:
            schedule.last_objector = schedule.launch_count - 1
        link += 1


cdef Py_ssize_t divide_launch(Schedule* schedule, Launch* launch) noexcept nogil:
    """Cut it into tasks for the threads. Returns its scratch."""
    cdef const Link* link = launch.chain.links
    cdef const Blocking* blocking = &schedule.blockings[link.step]
    cdef Py_ssize_t scratch = blocking.scratch, most_tasks = blocking.most_tasks, each = 1
    cdef Py_ssize_t threads = threads_for(blocking, launch.work)
    launch.job = Job(link.function, link.parameters, NULL, NULL, 0, blocking.units, 1)
    if launch.chain.count > 1:
        launch.job = Job(run_chain, &launch.chain, NULL, NULL, 0, link[launch.chain.count - 1].rows.height, 1)
        scratch, most_tasks = close_chain(&launch.chain, blocking.l2_bytes, &schedule.costs), 1
    if threads > 1:
        each = <Py_ssize_t>min(max(launch.work / threads / <double>WORTH_A_TASK, 1.0), 4.0)
    launch.job.tasks = min(threads * each, launch.job.units, max(most_tasks // threads * threads, threads))
    return scratch


cdef void find_lifetimes(Schedule* schedule) noexcept nogil:
    """What a loop reads or writes outside itself lives for all of the loop."""
    cdef Py_ssize_t index, number, position, first, last
    cdef const Launch* launch
    cdef const Link* link
    cdef const OperandRecord* record
    cdef Lifetime* life
    cdef Access* access
    for index in range(2 * schedule.buffer_count):
        schedule.lifetimes[index] = Lifetime(staggered(schedule.buffers[index % schedule.buffer_count].size), -1, -1, 0)
    for index in range(schedule.tensor_count):
        schedule.accesses[index] = Access(schedule.launch_count, -1)
    for index in range(schedule.launch_count):
        launch, first, last = &schedule.launches[index], index, index
        if launch.loop >= 0:
            first, last = schedule.loops[launch.loop].first_launch, schedule.loops[launch.loop].end_launch - 1
        for position in range(launch.chain.count):
            link = &launch.chain.links[position]
            for number in range(link.first_operand, link.first_operand + link.operand_count):
                record = &schedule.records[number]
                if record.home == TENSOR:
                    access = &schedule.accesses[record.index]
                    access.first, access.last = min(access.first, first), last
                elif record.home == BUFFER and schedule.uses[record.index]:
                    if schedule.buffers[record.index].loop < 0:
                        life = &schedule.lifetimes[record.index]
                        life.first, life.last = first if life.first < 0 else life.first, last
                    else:
                        life = &schedule.lifetimes[schedule.buffer_count + record.index]
                        life.first, life.last = index if life.first < 0 else life.first, index


cdef int make_schedule(Schedule* schedule) noexcept nogil:
    """From the patched image. Nonzero if there is no memory."""
    cdef Py_ssize_t index, scratch = 0, loop_operands = 0, loop_bytes
    cdef double work = 0
    cdef Launch* launch
    cdef Loop* loop
    cdef const Link* last
    schedule.threads, schedule.last_objector = 1, -1
    open_loops(schedule)
    if block_steps(schedule):
        return -1
    count_uses(schedule)
    make_launches(schedule)
    for index in range(schedule.launch_count):
        launch = &schedule.launches[index]
        scratch = max(scratch, divide_launch(schedule, launch))
        if launch.job.tasks > 1 or launch.loop >= 0:
            schedule.threads = schedule.settings.threads
        if launch.loop < 0:
            work += launch.work
            continue
        loop, last = &schedule.loops[launch.loop], &launch.chain.links[launch.chain.count - 1]
        if not loop.end_launch:
            loop.first_launch, loop.first_operand = index, launch.chain.links.first_operand
        loop.end_launch, loop.end_operand = index + 1, last.first_operand + last.operand_count
        loop.work += launch.work
        work += launch.work * loop.images
        loop_operands = max(loop_operands, loop.end_operand - loop.first_operand)
    schedule.checks_signals = work >= BETWEEN_SIGNAL_CHECKS
    if schedule.last_objector >= 0 and schedule.launches[schedule.last_objector].loop >= 0:
        schedule.last_objector = schedule.loops[schedule.launches[schedule.last_objector].loop].end_launch - 1
    find_lifetimes(schedule)
    schedule.arena_bytes = place_buffers(schedule.lifetimes, schedule.buffer_count, schedule.launch_count, ALIGNMENT)
    loop_bytes = place_buffers(
        schedule.lifetimes + schedule.buffer_count, schedule.buffer_count, schedule.launch_count, ALIGNMENT
    ) if schedule.loop_count else 0
    # A vector of slack: kernels may run that far past the end of what they use in scratch.
    schedule.loop_operands_offset = round_up(scratch + 4 * ALIGNMENT, ALIGNMENT)
    schedule.loop_buffers_offset = schedule.loop_operands_offset + round_up(loop_operands * sizeof(char*), ALIGNMENT)
    schedule.scratch_bytes = round_up(schedule.loop_buffers_offset + loop_bytes, 128)
    return schedule.arena_bytes < 0 or loop_bytes < 0


cdef void point_into_arena(Schedule* schedule, char* arena) noexcept nogil:
    cdef Py_ssize_t number
    cdef const OperandRecord* record
    for number in range(schedule.operand_count):
        record = &schedule.records[number]
        if record.home != BUFFER:
            continue
        if schedule.buffers[record.index].loop < 0:
            schedule.operands[number] = arena + schedule.lifetimes[record.index].offset + record.offset
        else:
            schedule.operands[number] = <char*>(
                schedule.loop_buffers_offset + schedule.lifetimes[schedule.buffer_count + record.index].offset
                + record.offset
            )
