"""Where and when jobs run, on hosts that only pretend to; and the time that is shown as remaining."""

import asyncio
import json
import random
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from atc.run import pool, status
from atc.run.gpus import Gpu
from atc.run.jobs import Compute, Site, Unseen
from atc.run.manifest import Setup
from atc.run.pool import Host, JobFailed, Pool

SITE = Site(folder=Path(), cache=Path(), plugin_files=(), heads=(), device="auto", cap_bytes=0)


def submit(to, number, threads=1, device="cpu", priority=0):
    setup = Setup(plugin="any", params={}, form="blocks", window=(0, 0))
    job = Compute(setup=setup, scope=Unseen(corpus=Path(), fit=""), index=number, threads=threads)
    return asyncio.ensure_future(to.run(job, "", priority, device, lambda *_: None))


@pytest.mark.parametrize("seed", range(5))
def test_no_core_or_gpu_is_given_twice_and_every_job_that_is_not_cancelled_runs(seed):
    draw, used = random.Random(seed), Counter()

    def host(name, cores, gpus):
        async def run(order, needs, progress):
            taken = Counter({name: json.loads(order)["job"]["threads"], needs.gpu: int(bool(needs.gpu))})
            used.update(taken)
            try:
                assert used[name] <= cores
                assert needs.gpu in (None, *gpus) and used[needs.gpu] <= 1
                await asyncio.sleep(draw.random() / 500)
            finally:
                used.subtract(taken)
            return {"result": {"gpu": needs.gpu}}

        return Host(name, cores, [Gpu(gpu, gpu) for gpu in gpus], run)

    async def main():
        hosts = Pool(SITE)
        for one in (host("a", 4, "01"), host("b", 2, "1"), host("c", 1, "")):
            hosts.add(one)
        devices = draw.choices(["cpu", "cuda"], k=40)
        jobs = [submit(hosts, n, draw.choice([1, 1, 4]), device, draw.random()) for n, device in enumerate(devices)]
        await asyncio.sleep(0.005)
        for job in jobs[30:]:
            job.cancel()
        results = await asyncio.wait_for(asyncio.gather(*jobs[:30]), 30)
        assert [bool(result["gpu"]) for result in results] == [device == "cuda" for device in devices[:30]]
        await asyncio.wait(jobs)
        assert (await asyncio.wait_for(submit(hosts, 0, 4, "cuda"), 30))["gpu"]

    asyncio.run(main())


@pytest.mark.parametrize(("cores", "expected"), [(8, 7), (2, 2)])
def test_a_job_for_all_cores_does_not_wait_long_if_most_are_free(monkeypatch, cores, expected):
    monkeypatch.setattr(pool, "PATIENCE_SECONDS", 0.01)

    async def main():
        hosts, released = Pool(SITE), asyncio.Event()

        async def run(order, needs, progress):
            if (job := json.loads(order)["job"])["index"] == 0:
                await released.wait()
            return {"result": job}

        hosts.add(Host("", cores, [], run))
        long, wide = submit(hosts, 0), submit(hosts, 1, cores)
        await asyncio.wait([wide], timeout=30 if expected < cores else 0.05)
        released.set()
        await long
        assert (await wide)["threads"] == expected

    asyncio.run(main())


def test_a_job_that_loses_every_host_it_meets_fails_before_it_has_met_them_all():
    async def main():
        hosts = Pool(SITE)

        def fragile():
            async def run(*_):
                hosts.remove(host)

            return (host := Host("", 1, [], run))

        for _ in range(5):
            hosts.add(fragile())
        with pytest.raises(JobFailed, match="were lost"):
            await submit(hosts, 0)
        assert hosts.size == 2

    asyncio.run(main())


@pytest.mark.parametrize(
    ("quota", "cores"), [("max 100000", 64), ("150000 100000", 2), ("20000 100000", 1), (None, 64)]
)
def test_a_container_gets_no_more_workers_than_its_quota_of_cores(monkeypatch, tmp_path, quota, cores):
    monkeypatch.setattr(pool.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(pool, "_QUOTA", tmp_path / "cpu.max")
    if quota:
        (tmp_path / "cpu.max").write_text(f"{quota}\n")
    assert pool.core_count() == cores


def test_the_time_shown_follows_the_first_folds_pace_before_that_fold_ends(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(status.clock, "now", lambda: clock.now)
    track = status.Track(left={"folds": 4 * 400.0})
    with track.job("folds", 400, 1) as progress:
        for clock.now, activity, share in ((0, "", 0), (10, "training", 0), (48, "training", 0.2)):
            progress(activity, share)
        assert track.outlook == pytest.approx(4 * 200 - 48, rel=0.1)
