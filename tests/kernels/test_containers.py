"""Threads and memory limits follow the process's control group, here a made-up one."""

import math
import os

import numba
import numpy as np
import pytest

import fastclf
from fastclf.kernels._runtime import cgroup
from fastclf.kernels._runtime.threads import thread_count

# The lines of /proc/self/cgroup; the mounts as (root, folder, type, options); and the files under them.
LAYOUTS = {
    "version 2, in a container": (
        ["0::/"],
        [("/", "unified", "cgroup2", "rw")],
        {"unified/cpu.max": "250000 100000", "unified/memory.max": "400000000"},
    ),
    "version 2, limited above its own group": (
        ["0::/slurm/job_7/step_0"],
        [("/", "unified", "cgroup2", "rw")],
        {
            "unified/slurm/job_7/step_0/cpu.max": "max 100000",
            "unified/slurm/job_7/step_0/memory.max": "max",
            "unified/slurm/job_7/cpu.max": "125000 50000",
            "unified/slurm/job_7/memory.max": "400000000",
            "unified/slurm/memory.max": "900000000",
            "unified/slurm/job_8/memory.max": "1",
        },
    ),
    "version 2, with a backslash and a space in its paths": (
        [r"0::/system.slice/my\x2djob.scope"],
        [(r"/system.slice/my\134x2djob.scope", r"my\040groups", "cgroup2", "rw")],
        {"my groups/cpu.max": "250000 100000", "my groups/memory.max": "400000000"},
    ),
    "version 1, with the group mounted as the root": (
        ["4:memory:/docker/a:b", "2:cpu,cpuacct:/docker/a:b", "1:cpuset:/", "0::/"],
        [
            ("/docker/a:b", "cpu", "cgroup", "rw,cpu,cpuacct"),
            ("/docker/a:b", "memory", "cgroup", "rw,memory"),
            ("/docker/other", "other", "cgroup", "rw,memory"),
        ],
        {
            "cpu/cpu.cfs_quota_us": "250000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "400000000",
            "other/memory.limit_in_bytes": "1",
        },
    ),
}


@pytest.fixture
def enter(tmp_path, monkeypatch):
    def forget():
        cgroup.cores.cache_clear()
        cgroup.memory_bytes.cache_clear()

    def enter(groups, mounts, files):
        lines = [
            f"1 1 0:1 {root} {tmp_path / to} rw - {kind} none {flags}" for root, to, kind, flags in mounts
        ]
        for name, text in {**files, "cgroup": "\n".join(groups), "mountinfo": "\n".join(lines)}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(cgroup, "PROCESS", tmp_path)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    forget()
    yield enter
    forget()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_limit_of_the_process_holds(enter, layout):
    enter(*LAYOUTS[layout])
    assert (thread_count(None), thread_count(-2), thread_count(6)) == (3, 2, 6)
    with pytest.raises(ValueError, match=r"0\.8 GB, more than the limit of 0\.2 GB"):
        fastclf.pairwise_distances(np.zeros((10_000, 1)), n_jobs=1)


def test_a_group_may_have_no_limit(enter):
    files = {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}
    enter(["1:cpu:/"], [("/", "cpu", "cgroup", "rw,cpu")], files)
    assert (thread_count(None), cgroup.memory_bytes()) == (8, math.inf)


def test_a_system_may_have_no_groups(enter):
    assert (thread_count(None), cgroup.memory_bytes()) == (8, math.inf)
