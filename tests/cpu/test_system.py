"""Each side of the platform layer. Other machines are given as what their sysfs or sysctl would say."""

import math
import mmap
import os

import pytest

from armpy._kernels import host
from armpy.system import HUGE_PAGE, SYSTEM, Linux, MacOS, Posix


@pytest.fixture
def linux(tmp_path, monkeypatch):
    def with_files(files, allowed):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text and f"{text}\n")
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(allowed), raising=False)
        return Linux(tmp_path, is_arm=True)

    return with_files


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    "groups, files, expected",
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/a/b:c", {"a/cpu.max": "300000 100000", "a/b:c/cpu.max": "800000 100000"}, 3),
        ("0::/not/mounted/here", {"cpu.max": "400000 100000"}, 4),
        ("5:memory:/x\n4:cpu,cpuacct:/x", version_1("cpu,cpuacct/x", "300000"), 3),
        ("4:cpuacct,cpu:/x", version_1("cpu/x", "300000"), 3),
        ("4:cpuacct,cpu:/x", version_1("cpuacct,cpu", "200000"), 2),
        ("4:cpu:/docker/abc", version_1("cpu", "200000"), 2),
        ("4:cpu:/", version_1("cpu", "-1"), math.inf),
        ("3:cpuset:/", version_1("cpuset", "100000"), math.inf),
        ("", {}, math.inf),
    ],
)
def test_container_quota(linux, groups, files, expected):
    system = linux({"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}, range(6))
    assert (system.container_quota(), system.usable_cpus()) == (expected, min(expected, 6))


def cores(numbers, capacity, l2_kib=None, shared=None, siblings=None):
    files = {}
    for cpu in numbers:
        own = {"cpu_capacity": capacity, "topology/thread_siblings": siblings or f"{1 << cpu:x}"}
        own |= {"cache/index0/level": 1, "cache/index0/size": "32K", "cache/index2/level": 2}
        own |= {"cache/index2/size": l2_kib and f"{l2_kib}K", "cache/index2/shared_cpu_map": shared or f"{1 << cpu:x}"}
        files |= {f"sys/devices/system/cpu/cpu{cpu}/{name}": text for name, text in own.items() if text}
    return files


BIG_AND_LITTLE = cores(range(4), 414, 128) | cores([4, 5], 1024, 512) | cores([6, 7], 1002, 512)


@pytest.mark.parametrize(
    "files, allowed, threads, l2_kib",
    [
        pytest.param(BIG_AND_LITTLE, range(8), 4, 512, id="big and little"),
        pytest.param(BIG_AND_LITTLE, range(3), 3, 128, id="confined to the little cores"),
        pytest.param(cores([0, 1], 300, 64) | cores([2, 3], 820, 256) | cores([4], 1024, 512), range(5), 3, 256),
        pytest.param(cores(range(4), 1024, 1024, "00000000,0000000f"), range(4), 4, 256, id="a cluster's L2"),
        pytest.param(cores([0, 1], None, 1024, "3", "3"), range(2), 2, 1024, id="two threads of one core"),
        pytest.param(cores(range(4), 1024), range(4), 4, 0, id="no sizes in the device tree"),
        pytest.param({}, range(4), 4, 0, id="no sysfs"),
    ],
)
def test_linux_defaults_to_the_big_cores_and_their_share_of_l2(linux, files, allowed, threads, l2_kib):
    system = linux(files, allowed)
    assert (system.usable_cpus(), system.l2_bytes()) == (threads, l2_kib << 10)


@pytest.mark.skipif(not host.libc_l2_cache_bytes(), reason="the C library gives no cache size")
def test_sysfs_agrees_with_the_c_library():
    assert Linux(is_arm=True).l2_bytes() in (0, *(host.libc_l2_cache_bytes() // cores for cores in (1, 2, 4)))


def test_linux_names_each_kind_of_arm_core(linux):
    blocks = "".join(f"CPU implementer\t: 0x41\nCPU part\t: {part}\n\n" for part in ["0xd05", "0xd05", "0xd0b"])
    named = linux({"proc/cpuinfo": blocks}, [0]).processor()
    assert named == "2 of implementer 0x41 part 0xd05, 1 of implementer 0x41 part 0xd0b"
    assert linux({"proc/cpuinfo": "model name\t: Some: CPU\n"}, [0]).processor() == "Some: CPU"


def level_0(**numbers):
    return {f"hw.perflevel0.{name}": number for name, number in numbers.items()}


@pytest.mark.parametrize(
    "numbers, threads, l2_kib",
    [
        (level_0(physicalcpu=8, logicalcpu=8, l2cachesize=12 << 20, cpusperl2=4) | {"hw.physicalcpu": 10}, 8, 3072),
        (level_0(physicalcpu=6, logicalcpu=12, l2cachesize=256 << 10, cpusperl2=2), 6, 256),
        ({"hw.physicalcpu": 4, "hw.l2cachesize": 256 << 10}, 4, 256),
        ({}, os.cpu_count(), 0),
    ],
    ids=["Apple silicon", "Intel", "no levels", "no sysctl"],
)
def test_macos_defaults_to_the_performance_cores_and_their_share_of_l2(numbers, threads, l2_kib):
    system = MacOS(lambda name: numbers[name].to_bytes(4, "little") if name in numbers else b"")
    assert (system.usable_cpus(), system.l2_bytes()) == (threads, l2_kib << 10)


@pytest.mark.kernels
@pytest.mark.parametrize("system", [SYSTEM, Posix()], ids=["this side", "POSIX"])
@pytest.mark.parametrize("size", [1, mmap.PAGESIZE + 1, HUGE_PAGE + 1])
def test_mapped_pages_are_zero_and_writable(system, size):
    pages = system.map_pages(size)
    assert pages[:] == bytes(size)
    pages[-1] = 7
    assert pages[-1] == 7


def test_a_file_has_one_lock_until_it_is_closed(tmp_path):
    with open(tmp_path / "file", "w") as second:
        with open(tmp_path / "file", "w") as first:
            assert SYSTEM.try_lock(first) and not SYSTEM.try_lock(second)
        assert SYSTEM.try_lock(second)
