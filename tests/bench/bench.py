"""Measures derail beside its peers, and at ten times the usual sizes. Usage: bench.py [NAME]...

A name is that of a benchmark, or of one of its jobs.
"""

import sys
import traceback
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
broken = []
for name in sys.argv[1:] or BENCHMARKS:
    try:
        (BENCHMARKS | JOBS)[name]()
    except Exception:  # An hour's other figures are still worth having.
        traceback.print_exc()
        broken.append(name)
sys.exit(f"these did not run to their end: {', '.join(broken)}" if broken else 0)
