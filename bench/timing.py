"""Times one row on some engines, after checking that their answers agree."""

import os
import statistics
import time

SETTLING_SECONDS = 0.15  # lets one engine's threads stop spinning before the next is timed; OpenBLAS takes 0.1


def check_answers(row, engines):
    import numpy as np

    # A training row's third loss shows whether the first two steps agreed.
    repeats = 3 if row.name.startswith("train") else 1
    ours, *theirs = [[engine.answer() for _ in range(repeats)][-1].astype(np.float64) for engine in engines]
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


def measure(row, engines, rounds, seconds, pause=SETTLING_SECONDS):
    """The median seconds per evaluation on each engine, over rounds that take the engines in turn."""
    row.load()
    for engine in engines:
        engine.load(row)
    check_answers(row, engines)
    counts = [count_filling(engine, seconds) for engine in engines]
    samples = {engine.name: [] for engine in engines}
    for _ in range(rounds):
        for engine, count in zip(engines, counts):
            time.sleep(pause if len(os.sched_getaffinity(0)) > 1 else 0)
            samples[engine.name].append(engine.seconds(count) / count)
    row.inputs = row.weights = None
    return {name: statistics.median(times) for name, times in samples.items()}


def microseconds(seconds):
    return f"{seconds * 1e6:,.{0 if seconds >= 1e-4 else 2}f}"
