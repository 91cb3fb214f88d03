"""Limits of cgroups, on made-up trees of both versions."""

import os

import pytest

from tosa_jit.kernels.runtime import pool, quotas

VERSION_2 = {
    "slurm/memory.max": "max",
    "slurm/job/memory.max": "1000000",
    "slurm/job/step/memory.max": "3000000",
    "slurm/job/cpu.max": "350000 100000",
    "slurm/job/step/cpu.max": "max 100000",
}
VERSION_1 = {
    "memory/slurm/job/memory.limit_in_bytes": "1000000",
    "cpu/cpu.cfs_quota_us": "-1",
    "cpu/cpu.cfs_period_us": "100000",
    "cpu/slurm/cpu.cfs_quota_us": "300000",
    "cpu/slurm/cpu.cfs_period_us": "100000",
}


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def lay(membership, files):
        for name, text in {"cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(quotas, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(quotas, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("total_memory", "_quota_in_cores"):
        monkeypatch.setattr(quotas, name, getattr(quotas, name).__wrapped__)
    return lay


@pytest.mark.parametrize(
    ("membership", "files"),
    [("0::/slurm/job/step", VERSION_2), ("5:memory:/slurm/job/step\n3:cpu,cpuacct:/slurm/job\n1:pids:/", VERSION_1)],
)
def test_the_tightest_limit_above_the_process_holds(cgroups, membership, files):
    cgroups(membership, files)
    assert (quotas.total_memory(), pool.thread_count(None)) == (1_000_000, 3)


def test_a_container_that_sees_its_own_group_as_the_root(cgroups):
    cgroups("0::/docker/abc", {"cpu.max": "50000 100000", "memory.max": "5000"})
    assert (quotas.total_memory(), pool.thread_count(None), pool.thread_count(4)) == (5000, 1, 4)


def test_without_cgroups_the_machine_is_the_limit(cgroups):
    assert pool.thread_count(None) == 64
    assert quotas.total_memory() > 1 << 28
