"""Run the same work in saddlenet and beside it, and print the ratios.

    python benchmarks/speed.py [SECTION ...]

With no section named, all run. The exit status is 1 if a target is missed.
"""

import sys

import against_numpy
import against_peers
import against_release
import forecasting
import whole_commands
from work import missed

SECTIONS = {
    "numpy": against_numpy.single_runs,
    "wide": against_numpy.wide,
    "default": against_numpy.default,
    "trials": against_numpy.trials,
    "regret": against_numpy.regret,
    "peers": against_peers.main,
    "scale": whole_commands.scale,
    "forecast-scale": forecasting.scale,
    "forecast": forecasting.speed,
    "mpi": whole_commands.mpi,
    "start": whole_commands.start,
    "compile": whole_commands.compiling,
    "releases": against_release.numpy_table,
    "release": against_release.default,
    "beijing": against_release.beijing,
    "news": against_release.news,
}

if __name__ == "__main__":
    if strangers := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"There is no section {min(strangers)}. Choose from: {', '.join(SECTIONS)}.")
    for name in sys.argv[1:] or SECTIONS:
        print(f"\n{SECTIONS[name].__doc__}", flush=True)
        SECTIONS[name]()
    sys.exit(f"\nMissed: {'; '.join(missed)}" if missed else 0)
