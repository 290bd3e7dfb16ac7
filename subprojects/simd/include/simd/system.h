/* The operating system, for threads and CPU probes: Linux, macOS or plain POSIX. armpy/system.py has the rest.
 *
 * Define SYSTEM_POSIX to use only POSIX, whatever the system. */
#pragma once

#if defined(SYSTEM_POSIX)
#define SYSTEM_NAME "posix"
#elif defined(__linux__)
#define SYSTEM_LINUX 1
#define SYSTEM_NAME "linux"
#elif defined(__APPLE__)
#define SYSTEM_MACOS 1
#define SYSTEM_NAME "macos"
#else
#define SYSTEM_NAME "posix"
#endif

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <unistd.h>

/* Calls the handler in each forked child, even one that Python did not fork. */
static inline void after_fork(void (*handler)(void)) { pthread_atfork(NULL, NULL, handler); }

/* Threads sleep in a WaitQueue. `wake_all` wakes each that set `has_sleepers` before it. */
#if SYSTEM_LINUX
#include <sys/auxv.h>
#include <sys/syscall.h>

typedef struct { int has_sleepers; } WaitQueue;
enum { FUTEX_SLEEP = 128, FUTEX_WAKE_UP = 129 }; /* the private operations of <linux/futex.h>, which musl lacks */

static inline void init_wait_queue(WaitQueue *queue) { queue->has_sleepers = 0; }

static inline void sleep_in(WaitQueue *queue) {
    __atomic_store_n(&queue->has_sleepers, 1, __ATOMIC_RELEASE);
    syscall(SYS_futex, &queue->has_sleepers, FUTEX_SLEEP, 1, NULL, NULL, 0);
}

static inline void wake_all(WaitQueue *queue) {
    __atomic_store_n(&queue->has_sleepers, 0, __ATOMIC_RELEASE);
    syscall(SYS_futex, &queue->has_sleepers, FUTEX_WAKE_UP, INT_MAX, NULL, NULL, 0);
}
#else
typedef struct { int has_sleepers; pthread_mutex_t mutex; pthread_cond_t woken; } WaitQueue;

static inline void init_wait_queue(WaitQueue *queue) {
    *queue = (WaitQueue){0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

static inline void sleep_in(WaitQueue *queue) {
    pthread_mutex_lock(&queue->mutex);
    __atomic_store_n(&queue->has_sleepers, 1, __ATOMIC_RELEASE);
    pthread_cond_wait(&queue->woken, &queue->mutex);
    pthread_mutex_unlock(&queue->mutex);
}

/* A helper that holds the mutex may be descheduled, so the caller does not wait. Its next step tries again. */
static inline void wake_all(WaitQueue *queue) {
    if (pthread_mutex_trylock(&queue->mutex)) return;
    __atomic_store_n(&queue->has_sleepers, 0, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&queue->mutex);
    pthread_cond_broadcast(&queue->woken);
}
#endif

#if SYSTEM_LINUX
static inline int current_cpu(void) { return sched_getcpu(); }

/* Linux often starts or wakes a thread beside its waker, and takes many milliseconds to part two that yield. */
static inline void leave_cpu(int cpu) {
    cpu_set_t allowed, others;
    if (sched_getcpu() != cpu || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    others = allowed;
    CPU_CLR(cpu, &others);
    if (!sched_setaffinity(0, sizeof others, &others)) sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
static inline int current_cpu(void) { return -1; }
static inline void leave_cpu(int cpu) {}
#endif

/* Reads at most `size` bytes of a sysctl, and says how many. */
#if SYSTEM_MACOS
#include <sys/sysctl.h>
static inline size_t read_sysctl(const char *name, void *value, size_t size) {
    return sysctlbyname(name, value, &size, NULL, 0) ? 0 : size;
}
#else
static inline size_t read_sysctl(const char *name, void *value, size_t size) { return 0; }
#endif

/* Whether an Arm CPU has a feature, by its bit in Linux's HWCAP and HWCAP2, or by its sysctl. POSIX cannot tell. */
static inline int has_arm_feature(int bit, int second_word, const char *sysctl_name) {
#if SYSTEM_LINUX
    return getauxval(second_word ? AT_HWCAP2 : AT_HWCAP) >> bit & 1;
#else
    int64_t present = 0;
    read_sysctl(sysctl_name, &present, sizeof present);
    return present != 0;
#endif
}

/* Only glibc says, and only on x86. */
static inline long libc_l2_bytes(void) {
#if SYSTEM_LINUX && defined(_SC_LEVEL2_CACHE_SIZE)
    return sysconf(_SC_LEVEL2_CACHE_SIZE);
#else
    return 0;
#endif
}
