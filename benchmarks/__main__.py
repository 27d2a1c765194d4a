"""Run every benchmark, or those named, each in a process of its own."""

import subprocess
import sys

BENCHMARKS = (
    *("parity_table", "whole_run", "start_up", "fleet", "join", "history", "features"),
    *("study", "alternatives", "fit_rule", "odds_ratio", "calibration", "drift"),
    *("explaining", "explaining_calibration", "privacy", "options", "probabilities", "designs"),
)

for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
