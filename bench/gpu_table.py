"""Prints the table for a GPU. A row that fails is reported, and the others still run."""

import os
import re
import traceback

import gpu_engines
import gpu_rows
from timing import measure, microseconds


def start_engines(is_rehearsal):
    if is_rehearsal:
        return [gpu_engines.Tycho(), gpu_engines.PyTorch("cpu")]
    return [gpu_engines.Tycho(), gpu_engines.PyTorch("cuda"), gpu_engines.PyTorchGraph("cuda")]


def verdicts(entry, times, bandwidth):
    ours = times[gpu_rows.TYCHO]
    ratios = {"copy": entry.traffic / bandwidth / ours} | {name: taken / ours for name, taken in times.items()}
    return [(name, ratios[name], goal) for name, goal in entry.goals.items() if name in ratios]


def run(pattern, is_rehearsal):
    os.environ.pop("TYCHO_TF32", None)
    side, rounds, seconds = (48, 1, 1e-6) if is_rehearsal else (8192, 7, 0.05)
    chosen = [entry for entry in gpu_rows.entries(side) if re.search(pattern, entry.row.name)]
    if not chosen:
        raise SystemExit(f"no row matches {pattern!r}")
    started = start_engines(is_rehearsal)
    bandwidth = started[1].copy_bandwidth(16 * side * side)
    if is_rehearsal:
        print("A rehearsal, with PyTorch on the CPU: the answers are checked, and the times mean nothing.")
    print(f"Tycho {started[0].version}; PyTorch {started[1].version}; copy bandwidth {bandwidth / 1e9:,.0f} GB/s")
    print(f"{'microseconds':16}" + "".join(f"{engine.name:>15}" for engine in started) + "  ratio to (goal)")
    judged, failed = [], []
    for entry in chosen:
        try:
            times = measure(entry.row, [e for e in started if e.name in entry.row.code], rounds, seconds, pause=0)
        except (Exception, SystemExit):
            traceback.print_exc()
            failed.append(entry.row.name)
            started = start_engines(is_rehearsal)
            continue
        found = verdicts(entry, times, bandwidth)
        judged += found
        cells = "".join(f"{microseconds(times[e.name]) if e.name in times else '':>15}" for e in started)
        ratios = ", ".join(f"{name} {ratio:.2f} ({goal:g})" for name, ratio, goal in found)
        print(f"{entry.row.name:16}{cells}  {ratios}", flush=True)
    print(f"{sum(ratio >= goal for _, ratio, goal in judged)} of {len(judged)} goals are met.")
    if failed:
        raise SystemExit(f"These rows failed: {', '.join(failed)}")
