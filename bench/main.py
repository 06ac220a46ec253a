"""Times each row on every engine in turn, after checking that their answers agree, and prints the ratios."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time

SETTLING_SECONDS = 0.05  # lets one engine's threads stop spinning before the next is timed


def check_answers(row, engines):
    import numpy as np

    ours, *theirs = [engine.answer().astype(np.float64) for engine in engines]
    for engine, answer in zip(engines[1:], theirs):
        if answer.shape != ours.shape:
            raise SystemExit(f"{row.name}: {engine.name} gives the shape {answer.shape}, and Tycho {ours.shape}")
        gap = np.abs(answer - ours).max() / max(1.0, np.abs(answer).max())
        if row.tolerance is not None and not gap <= row.tolerance:
            raise SystemExit(f"{row.name}: Tycho and {engine.name} differ by {gap:.2g}")


def count_filling(engine, seconds):
    count = 1
    while (taken := engine.seconds(count)) < seconds / 4:
        count *= 4
    return max(1, round(count * seconds / taken))


def measure(row, engines, rounds, seconds):
    """The median seconds per evaluation on each engine, over rounds that take the engines in turn."""
    row.inputs = {name: given for name, given in row.make_inputs().items() if row.mentions(name)}
    for engine in engines:
        engine.load(row)
    check_answers(row, engines)
    counts = [count_filling(engine, seconds) for engine in engines]
    samples = {engine.name: [] for engine in engines}
    for _ in range(rounds):
        for engine, count in zip(engines, counts):
            time.sleep(SETTLING_SECONDS if len(os.sched_getaffinity(0)) > 1 else 0)
            samples[engine.name].append(engine.seconds(count) / count)
    row.inputs = None
    return {name: statistics.median(times) for name, times in samples.items()}


def microseconds(seconds):
    return f"{seconds * 1e6:,.{0 if seconds >= 1e-4 else 2}f}"


def run(threads, families, pattern):
    # Every engine gets the same cores. That is also what sizes the pools of NumPy and JAX, so it precedes their import.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    import engines
    import rows

    chosen = [row for row in (rows.family_rows() if families else rows.MAIN_ROWS) if re.search(pattern, row.name)]
    if not chosen:
        raise SystemExit(f"no row matches {pattern!r}")
    kinds = [kind for kind in [engines.Tycho, *engines.PEERS] if any(kind.name in row.code for row in chosen)]
    started = [kind(threads) for kind in kinds]
    print(f"\n{threads} thread{'s' if threads > 1 else ''}; microseconds;", end=" ")
    print(", ".join(f"{engine.name} {engine.version}" for engine in started))
    print(f"{'':32}" + "".join(f"{engine.name:>14}" for engine in started) + f"{'x PyTorch':>11}{'x fastest':>11}")
    ratios = []
    for row in chosen:
        rounds, seconds = (3, 0.03) if families or row.name == "epoch" else (11, 0.1)
        times = measure(row, [engine for engine in started if engine.name in row.code], rounds, seconds)
        cells = "".join(f"{microseconds(times[e.name]) if e.name in times else '':>14}" for e in started)
        ours = times.pop("Tycho")
        ratios.append(min(times.values()) / ours)
        print(f"{row.name:32}{cells}{times['PyTorch'] / ours:11.2f}{ratios[-1]:11.2f}", flush=True)
    behind = sum(ratio < 1 for ratio in ratios)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x the fastest peer; behind on {behind} of {len(ratios)}")


def main():
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the rows whose names match")
    parser.add_argument("--threads", type=int, choices=range(1, cores + 1), help="1 and then 2 unless given")
    parser.add_argument("--families", action="store_true", help="every op family at three sizes, not the main rows")
    arguments = parser.parse_args()
    if arguments.threads:
        run(arguments.threads, arguments.families, arguments.pattern)
        return
    for threads in range(1, min(cores, 2) + 1):
        if subprocess.run([sys.executable, "-B", *sys.argv, f"--threads={threads}"]).returncode:
            sys.exit(1)


if __name__ == "__main__":
    main()
