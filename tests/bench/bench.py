"""Measures derail beside its peers, and at ten times the usual sizes. Usage: bench.py [NAME]...

A name is that of a benchmark, or of one of the jobs whose crash points are counted.
"""

import sys

import agents
import crash_points
import every_point
import growth
import peers
import storage
import watching

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *peers.ALL,
        *crash_points.ALL,
        *every_point.ALL,
        *growth.ALL,
        *agents.ALL,
        *watching.ALL,
        *storage.ALL,
    )
}

if unknown := set(sys.argv[1:]) - {*BENCHMARKS, *crash_points.CASES}:
    sys.exit(
        f"there is no benchmark {min(unknown)}; choose from {', '.join([*BENCHMARKS, *crash_points.CASES])}"
    )
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name]() if name in BENCHMARKS else crash_points.crash_points([name])
