"""The pool obeys the limits that other tools set."""

import os
import subprocess
import sys

import joblib
import pytest

import ppa_rs as ppa

# Runs a fit that is large enough to be shared, and counts the pool's threads where the OS tells.
PRELUDE = """
import glob, os, sys
def threads():
    import numpy, ppa_rs
    ppa_rs.fit(*numpy.random.default_rng(0).random((2, 50_000, 16)))
    count = ppa_rs.build_info()["threads"]
    pool = [path for path in glob.glob("/proc/self/task/*/comm") if "ppa-" in open(path).read()]
    assert count > 1 or not pool
    return count
"""


def run(program, **environment):
    inherited = {name: v for name, v in os.environ.items() if name != "OMP_NUM_THREADS"}
    command = [sys.executable, "-c", PRELUDE + program]
    return subprocess.check_output(command, env=inherited | environment, text=True).split()


def test_omp_num_threads():
    assert run("print(threads())", OMP_NUM_THREADS="1") == ["1"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_affinity_even_after_a_limit_was_lifted():
    program = """
import time, ppa_rs, threadpoolctl
with threadpoolctl.threadpool_limits(1):
    pass
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
time.sleep(0.1)
print(threads())
"""
    assert run(program) == ["1"]


@pytest.mark.parametrize("modules", ["ppa_rs, threadpoolctl", "threadpoolctl, ppa_rs"])
def test_threadpoolctl_in_either_order_of_import(modules):
    program = f"""
import {modules}
ppa_rs.set_threads(3)
with threadpoolctl.threadpool_limits(1):
    print(threads())
(ours,) = threadpoolctl.ThreadpoolController().select(user_api="ppa_rs").info()
print(threads(), ours["num_threads"])
"""
    assert run(program) == ["1", "3", "3"]


@pytest.mark.parametrize("stand_in", ["None", "type(sys)('before 3.2')"])
def test_threadpoolctl_may_be_absent_or_old(stand_in):
    program = f"sys.modules['threadpoolctl'] = {stand_in}; print(threads())"
    assert run(program, OMP_NUM_THREADS="1") == ["1"]


def test_importing_loads_no_heavy_library():
    optional = {"narwhals", "pandas", "dask", "sklearn", "array_api_compat"}
    assert not optional & set(run("import ppa_rs; print(*sys.modules)"))


def test_importing_installs_no_import_hook():
    program = "finders = list(sys.meta_path); import ppa_rs; print(sys.meta_path == finders)"
    assert run(program) == ["True"]


def test_joblib_workers():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        counts = joblib.Parallel(n_jobs=2)(joblib.delayed(ppa.build_info)() for _ in range(2))
    assert [info["threads"] for info in counts] == [1, 1]
