"""Times each row on every engine in turn, after checking that their answers agree, and prints the ratios."""

import argparse
import os
import re
import statistics
import subprocess
import sys

from timing import measure, microseconds


def run(threads, families, pattern):
    # Every engine gets the same cores. That is also what sizes the pools of NumPy and JAX, so it precedes their import.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    import compiled_rows
    import eager_rows
    import engines

    extras = [eager_rows.DEVICE, eager_rows.EPOCH]  # outside the mean
    every_row = eager_rows.family_rows() if families else [*eager_rows.ROWS, *compiled_rows.ROWS, *extras]
    chosen = [row for row in every_row if re.search(pattern, row.name)]
    if not chosen:
        raise SystemExit(f"no row matches {pattern!r}")
    kinds = [kind for kind in [engines.Tycho, *engines.PEERS] if any(kind.name in row.code for row in chosen)]
    started = [kind(threads) for kind in kinds]
    width = max(len(row.name) for row in chosen)
    print(f"\n{threads} thread{'s' if threads > 1 else ''}; microseconds;", end=" ")
    print(", ".join(f"{engine.name} {engine.version}" for engine in started))
    print(" " * width + "".join(f"{engine.name:>14}" for engine in started) + f"{'ratio':>8}")
    ratios = []
    for row in chosen:
        rounds, seconds = (3, 0.02) if families or row is eager_rows.EPOCH else (9, 0.08)
        times = measure(row, [engine for engine in started if engine.name in row.code], rounds, seconds)
        cells = "".join(f"{microseconds(times[e.name]) if e.name in times else '':>14}" for e in started)
        rivals = [taken for name, taken in times.items() if name != "Tycho" and (families or name != "NumPy")]
        ratio = row.allowance * min(rivals) / times["Tycho"]
        ratios += [] if any(row is extra for extra in extras) else [ratio]
        note = f"  to {row.allowance:g} times the peer" if row.allowance != 1 else ""
        print(f"{row.name:{width}}{cells}{ratio:8.2f}{note}", flush=True)
    print(f"The ratio is to the fastest {'peer' if families else 'peer other than NumPy'}.", end=" ")
    if ratios:
        mean, behind = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
        scope = "" if families else " without the Lua device and epoch"
        print(f"Geometric mean {mean:.2f}{scope}; behind on {behind} of {len(ratios)}.")


def main():
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the rows whose names match")
    parser.add_argument("--models", action="store_true", help="real models whole, with load time and peak memory")
    parser.add_argument("--threads", type=int, choices=range(1, cores + 1), help="1 and then 2 unless given")
    parser.add_argument("--families", action="store_true", help="every op family at three sizes, not the main rows")
    parser.add_argument("--gpu", action="store_true", help="the rows for a GPU, beside PyTorch on the same card")
    parser.add_argument("--rehearse", action="store_true", help="those rows at small sizes, with PyTorch on the CPU")
    parser.add_argument("--embedding", action="store_true", help="calls from C, start-up and size")
    arguments = parser.parse_args()
    if arguments.embedding:
        import embedding

        return embedding.run()
    if arguments.gpu or arguments.rehearse:
        import gpu_table

        gpu_table.run(arguments.pattern, arguments.rehearse)
        return
    if arguments.threads and arguments.models:
        import model_rows

        return model_rows.run(arguments.threads, arguments.pattern)
    if arguments.threads:
        run(arguments.threads, arguments.families, arguments.pattern)
        return
    for threads in range(1, min(cores, 2) + 1):
        if subprocess.run([sys.executable, "-B", *sys.argv, f"--threads={threads}"]).returncode:
            sys.exit(1)


if __name__ == "__main__":
    main()
