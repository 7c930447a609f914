"""Measures derail beside its peers, and at ten times the usual sizes. Usage: bench.py [NAME]...

A name is that of a benchmark, or of one of its jobs.
"""

import sys
from functools import partial

import agents
import every_point
import growth
import overhead
import peers
import storage
import watching

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *peers.ALL,
        *overhead.ALL,
        *every_point.ALL,
        *growth.ALL,
        *agents.ALL,
        *watching.ALL,
        *storage.ALL,
    )
}

JOBS = {name: partial(every_point.every_point, [name]) for name in every_point.CASES}

if unknown := set(sys.argv[1:]) - {*BENCHMARKS, *JOBS}:
    sys.exit(f"there is no benchmark {min(unknown)}; choose from {', '.join([*BENCHMARKS, *JOBS])}")
for name in sys.argv[1:] or BENCHMARKS:
    (BENCHMARKS | JOBS)[name]()
