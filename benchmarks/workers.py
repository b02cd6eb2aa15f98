"""Running a script's jobs in other processes, each alone on one core."""

import concurrent.futures
import functools
import json
import multiprocessing
import os
import pathlib
import platform
import queue
import re
import subprocess
import sys

os.environ["PINN_CACHE"] = "0"  # timings include compilation
JOBS_PER_WORKER = 25  # JAX keeps what it compiles, so a worker's memory only grows


def run_all(script, jobs):
    """Yields, in order, the JSON that `script --job ...` prints last for each job. Needs Linux."""
    cores = queue.Queue()
    for core in sorted(os.sched_getaffinity(0)):
        cores.put(core)

    def run(job):
        core = cores.get()
        try:
            command = ["taskset", "-c", str(core), sys.executable, script, "--job", json.dumps(job)]
            printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        finally:
            cores.put(core)
        return json.loads(printed.splitlines()[-1])

    with concurrent.futures.ThreadPoolExecutor(cores.qsize()) as pool:
        yield from pool.map(run, jobs)


def as_finished(function, jobs, count):
    """Yields each job with `function(job)`, or None if its long-lived worker died."""
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    cores, idle = sorted(os.sched_getaffinity(0)), queue.Queue()

    def start(core):
        context, pinned = multiprocessing.get_context("spawn"), (0, {core})
        return concurrent.futures.ProcessPoolExecutor(1, context, os.sched_setaffinity, pinned)

    def run(job):
        core, worker, done = idle.get()
        try:
            return job, worker.submit(function, job).result()
        except concurrent.futures.BrokenExecutor:
            done = JOBS_PER_WORKER
            return job, None
        finally:
            if done + 1 >= JOBS_PER_WORKER:
                worker.shutdown()
                idle.put((core, start(core), 0))
            else:
                idle.put((core, worker, done + 1))

    for core in (cores * count)[:count]:
        idle.put((core, start(core), 0))
    threads = concurrent.futures.ThreadPoolExecutor(count)
    try:
        for future in concurrent.futures.as_completed([threads.submit(run, job) for job in jobs]):
            yield future.result()
    finally:
        threads.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get()[1].shutdown()


@functools.cache
def hardware():
    """Asked of another process, so that this one takes no GPU from its workers."""
    script = "import jax; print(jax.__version__, jax.devices()[0].device_kind, sep=', ')"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    version, device = printed.strip().split(", ")
    if device == "cpu":
        names = re.findall(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())
        device = f"one core ({names[0]})" if names else "one CPU core"
    return f"{device}, Python {platform.python_version()}, JAX {version}"


def serve(function):
    """In a worker, do the job and exit."""
    if sys.argv[1:2] == ["--job"]:
        print(json.dumps(function(*json.loads(sys.argv[2]))))
        sys.exit()
