"""The operating system: CPUs, caches, pages, forks and file locks. `simd/system.h` has what the threads need."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import mmap
import os
import sys
from collections.abc import Callable
from typing import IO, Any

from armpy._kernels import host

HUGE_PAGE = 2 << 20  # with base pages of 16 or 64 KiB, Arm maps this much in one contiguous run
MALLOC_SIZE = "malloc_size" if sys.platform == "darwin" else "malloc_usable_size"  # POSIX has no such function
_BIG_CORE_SHARE = 2 / 3  # of the fastest core's capacity. Middle cores have about 0.8, and little ones under 0.6.


class Posix:
    """What any POSIX system offers."""

    def usable_cpus(self) -> int:
        """How many threads can work at full speed."""
        return os.cpu_count() or 1

    def l2_bytes(self) -> int:
        """One core's share of its L2 cache, or 0 where the system does not say."""
        return 0

    def processor(self) -> str:
        return os.uname().machine

    def map_pages(self, size: int) -> mmap.mmap:
        """Zeroed private memory, in huge pages where the system has them."""
        return mmap.mmap(-1, size, mmap.MAP_PRIVATE)

    def release_pages(self, mapping: mmap.mmap, start: int, size: int) -> None:
        """Take a mapped file's pages out of the process's memory, until they are read again."""
        mapping.madvise(mmap.MADV_DONTNEED, start, size)

    def after_fork(self, handler: Callable[[], object]) -> None:
        """Call the handler in each forked child."""
        os.register_at_fork(after_in_child=handler)

    def try_lock(self, file: IO[Any]) -> bool:
        """Take the file's exclusive lock until it is closed, unless someone else has it."""
        import fcntl  # few programs need it

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


class MacOS(Posix):
    """Performance level 0 is the fastest kind of core. Before macOS 12 there are no levels."""

    def __init__(self, sysctl: Callable[[str], bytes] = host.sysctl) -> None:
        self._sysctl = sysctl

    def usable_cpus(self) -> int:
        return self._number("hw.perflevel0.physicalcpu") or self._number("hw.physicalcpu") or super().usable_cpus()

    def l2_bytes(self) -> int:
        if sharers := self._number("hw.perflevel0.cpusperl2"):
            threads_a_core = self._number("hw.perflevel0.logicalcpu") // self.usable_cpus()
            return self._number("hw.perflevel0.l2cachesize") * threads_a_core // sharers
        return self._number("hw.l2cachesize")

    def processor(self) -> str:
        return self._sysctl("machdep.cpu.brand_string").rstrip(b"\0").decode() or super().processor()

    def _number(self, name: str) -> int:
        return int.from_bytes(self._sysctl(name), "little")


class Linux(Posix):
    def __init__(self, root: str | os.PathLike[str] = "/", is_arm: bool = os.uname().machine == "aarch64") -> None:
        self._root, self._is_arm = root, is_arm
        self._capacity = functools.cache(lambda cpu: int(self._read_cpu(cpu, "cpu_capacity") or 0))

    def usable_cpus(self) -> int:
        return int(min(len(self._big_cores()), self.container_quota()))

    def l2_bytes(self) -> int:
        if size := not self._is_arm and host.libc_l2_cache_bytes():
            return size
        cpu = min(self._big_cores())
        for cache in (f"cache/index{index}" for index in range(4)):
            if self._read_cpu(cpu, cache, "level") == "2" and (kib := self._read_cpu(cpu, cache, "size").rstrip("K")):
                sharers = self._count_cpus(cpu, cache, "shared_cpu_map")
                return 1024 * int(kib) * self._count_cpus(cpu, "topology/thread_siblings") // sharers
        return 0

    def processor(self) -> str:
        """Arm's kernels give no model name, but each core's implementer and part number."""
        fields = [line.partition(":")[::2] for line in self._read("proc/cpuinfo").splitlines()]
        names, makers, parts = (
            [value.strip() for key, value in fields if key.strip() == wanted]
            for wanted in ("model name", "CPU implementer", "CPU part")
        )
        cores = [f"implementer {maker} part {part}" for maker, part in zip(makers, parts, strict=False)]
        kinds = ", ".join(f"{cores.count(core)} of {core}" for core in dict.fromkeys(cores))
        return kinds or next(iter(names), super().processor())

    def map_pages(self, size: int) -> mmap.mmap:
        mapping = super().map_pages(size)
        with contextlib.suppress(OSError):  # the kernel may have none
            mapping.madvise(mmap.MADV_HUGEPAGE)
        return mapping

    def container_quota(self) -> float:
        """The CPUs that the tightest cgroup above this process allows, rounded down but at least 1."""
        quota = math.inf
        for line in self._read("proc/self/cgroup").splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            levels = group.strip("/").split("/")
            # Version 1's folder need not list the controllers in the kernel's order, and then `cpu` is a link to it.
            mount, files = ("cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")) if controllers else ("", ("cpu.max",))
            for folder, depth in itertools.product({mount, controllers}, range(len(levels) + 1)):
                numbers = " ".join(self._read("sys/fs/cgroup", folder, *levels[:depth], name) for name in files).split()
                if len(numbers) == 2 and numbers[0].isdecimal():
                    quota = min(quota, max(int(numbers[0]) // int(numbers[1]), 1))
        return quota

    def _big_cores(self) -> set[int]:
        """Among those that the process may use. A little core would hold up the end of every step."""
        allowed = os.sched_getaffinity(0)
        if not self._is_arm:
            return allowed
        least = _BIG_CORE_SHARE * max(map(self._capacity, allowed))
        return {cpu for cpu in allowed if self._capacity(cpu) >= least}

    def _count_cpus(self, cpu: int, *mask_file: str) -> int:
        return int(self._read_cpu(cpu, *mask_file).replace(",", "") or "0", 16).bit_count() or 1

    def _read_cpu(self, cpu: int, *parts: str) -> str:
        return self._read(f"sys/devices/system/cpu/cpu{cpu}", *parts).strip()

    def _read(self, *parts: str) -> str:
        try:
            with open(os.path.join(self._root, *parts)) as file:  # pathlib is slow to import
                return file.read()
        except OSError:
            return ""


SYSTEM: Posix = {"linux": Linux, "macos": MacOS, "posix": Posix}[host.SYSTEM]()
