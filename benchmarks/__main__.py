"""Run every benchmark but the two at full size, each in its own process."""

import subprocess
import sys

BENCHMARKS = ("peers", "scaling", "reading", "analysis_speed", "analysis_null")

if __name__ == "__main__":
    missed = []
    for name in BENCHMARKS:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            missed.append(name)
    sys.exit(f"Missed a target: {', '.join(missed)}" if missed else 0)
