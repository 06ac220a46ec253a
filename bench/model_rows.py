"""Times real models whole. Each engine has a process of its own, which gives its load time and peak memory."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from model_llama_cpp import instruction_sets
from safetensors.numpy import save_file
from timing import SETTLING_SECONDS
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parent.parent
TEXT = Path("/usr/share/common-licenses/GPL-3")
ROUNDS, SCORED_TOKENS = 5, 512

# A row is named for its job: embed takes texts by tokens, prompt gives the first token, and decode each later one.
EMBED = {"embed 1x16": (1, 16), "embed 8x128": (8, 128)}
CLASSIFY = {"classify 1": (1, 3, 224, 224), "classify 8": (8, 3, 224, 224)}
GENERATE = {"prompt 128": (1, 128), "decode": (1, 16)}
MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "encoder", EMBED),
    "resnet18": ("timm/resnet18.a1_in1k", "classifier", CLASSIFY),
    "distilgpt2": ("distilbert/distilgpt2", "decoder", GENERATE),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "decoder", GENERATE),
}
PEERS = ["PyTorch", "ONNX Runtime"]
QUANTIZED = ["Tycho int8", "llama.cpp Q8"]


class Worker:
    """An engine with one model loaded. It answers each line, a command and its argument, with a number."""

    def __init__(self, name, kind, folder, work, threads):
        self.name, self.work = name, work
        if not name.startswith("Tycho"):
            command = [sys.executable, "-B", ROOT / "bench/model_peers.py"]
        else:
            command = [ROOT / "scripts/lua", ROOT / "bench/model_worker.lua"]
        command += [name, kind, folder, work, str(threads)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.load_seconds = self.ask("load")

    def ask(self, command, argument=""):
        print(command, argument, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply:
            raise SystemExit(f"{self.name} stopped at: {command} {argument}")
        return float(reply)

    def result(self, command, argument):
        """The seconds that a command took, and the array that it gave."""
        return self.ask(command, argument), np.load(self.work / "result.npy")

    def peak_megabytes(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024

    def close(self):
        self.process.stdin.close()
        self.process.wait()


def fetch(name):
    script = f'print(require("tycho.models").load("{name}").source.place)'
    return subprocess.check_output([ROOT / "scripts/lua", "-e", script], text=True).strip()


def write_inputs(kind, folder, rows, work):
    if kind == "classifier":
        inputs = {row: np.random.default_rng(0).standard_normal(shape, dtype=np.float32) for row, shape in rows.items()}
    else:
        tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
        tokenizer.no_truncation()
        text = " ".join(TEXT.read_text().split())
        (work / "text.txt").write_text(text)
        ids = np.array(tokenizer.encode(text[text.index("Preamble"):]).ids, dtype=np.int64)
        shapes = {**rows, "scored": (1, SCORED_TOKENS)}
        inputs = {row: ids[: np.prod(shape)].reshape(shape) for row, shape in shapes.items()}
    save_file(inputs, work / "inputs.safetensors")
    return inputs


def check_answers(title, workers, command, argument):
    """Stops unless the engines agree: on token ids exactly, and on other numbers to 1e-3. Gives each one's seconds."""
    seconds, (ours, *theirs) = zip(*(worker.result(command, argument) for worker in workers))
    for worker, answer in zip(workers[1:], theirs):
        if worker.name in PEERS and not (answer.shape == ours.shape and np.abs(answer - ours).max() <= 1e-3):
            raise SystemExit(f"{title}: Tycho and {worker.name} differ on {command} {argument}")
    return seconds


def median_seconds(workers, command, argument, threads):
    def timed(worker):
        time.sleep(SETTLING_SECONDS if threads > 1 else 0)
        return worker.ask(command, argument)

    return [statistics.median(times) for times in zip(*([timed(worker) for worker in workers] for _ in range(ROUNDS)))]


def show(label, workers, values, scale=1e3):
    """Prints a figure for each engine, and how many times Tycho's the best peer's is."""
    best = min(value for worker, value in zip(workers, values) if worker.name in PEERS)
    cells = "".join(f"{value * scale:14,.1f}" for value in values)
    print(f"  {label:22}{cells}{best / values[0]:8.2f}", flush=True)


def show_bandwidth(worker, seconds, threads, work):
    size, program = worker.ask("weights"), work / "bandwidth"
    subprocess.run(["cc", "-O2", "-march=native", "-fopenmp", ROOT / "bench/bandwidth.c", "-o", program], check=True)
    best = float(subprocess.check_output([program, f"{size:.0f}", str(threads)]))
    print(f"  {worker.name} decodes by reading {size / 1e6:.0f} MB at {size / seconds / 1e9:.1f} GB/s,",
          f"which is {size / seconds / best:.0%} of a plain loop's {best / 1e9:.1f} GB/s.")


def show_int8_loss(exact, quantized, ids):
    def perplexity(logits):
        logits = logits[0, :-1] - logits[0, :-1].max(-1, keepdims=True)
        return np.exp(np.mean(np.log(np.exp(logits).sum(-1)) - logits[np.arange(len(logits)), ids[0, 1:]]))

    before = exact.result("logits", "scored")[1]
    for worker in quantized:
        after = worker.result("logits", "scored")[1]
        agreement = np.mean(before.argmax(-1) == after.argmax(-1))
        print(f"  On {ids.size} tokens, {worker.name} takes perplexity from {perplexity(before):.2f}",
              f"to {perplexity(after):.2f} and keeps the likeliest token at {agreement:.1%} of them.")


def measure(title, threads, work):
    name, kind, rows = MODELS[title]
    folder = fetch(name)
    inputs = write_inputs(kind, folder, rows, work)
    subprocess.run([sys.executable, "-B", ROOT / "bench/model_export.py", kind, folder], check=True)
    if kind == "decoder":
        subprocess.run([sys.executable, "-B", ROOT / "bench/model_gguf.py", folder], check=True)
    names = ["Tycho", *PEERS, *(QUANTIZED if kind == "decoder" else [])]
    workers = [Worker(name, kind, folder, work, threads) for name in names]
    first_runs = [check_answers(title, workers, "answer", row) for row in rows][0]
    print(f"\n{title:24}" + "".join(f"{name:>14}" for name in names) + f"{'ratio':>8}")
    seconds = {}
    for row in rows:
        seconds[row] = median_seconds(workers, "time", row, threads)
        show(row, workers, seconds[row])
    show("load", workers, [worker.load_seconds for worker in workers])
    show("first run", workers, first_runs)
    show("peak memory, MB", workers, [worker.peak_megabytes() for worker in workers], 1)
    if kind != "classifier":
        show("load tokenizer", workers, [worker.ask("tokenizer") for worker in workers])
        check_answers(title, workers, "tokenize", "")
        show("tokenize 35 KB", workers, median_seconds(workers, "tokenize", "", threads))
    if kind == "decoder":
        for place in (0, -2):
            show_bandwidth(workers[place], seconds["decode"][place], threads, work)
        print(f"  In int8 Tycho decodes {seconds['decode'][-1] / seconds['decode'][-2]:.2f} times as fast as llama.cpp,",
              f"which was built for {', '.join(instruction_sets()) or 'no particular vector instructions'}.")
        show_int8_loss(workers[0], workers[-2:], inputs["scored"])
    for worker in workers:
        worker.close()


def run(threads, pattern):
    chosen = [title for title in MODELS if re.search(pattern, title)]
    if not chosen:
        raise SystemExit(f"no model matches {pattern!r}; they are {', '.join(MODELS)}")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])  # the workers inherit these cores
    print(f"\n{threads} thread{'s' if threads > 1 else ''}; milliseconds; the ratio is the best peer's to Tycho's")
    for title in chosen:
        with tempfile.TemporaryDirectory() as work:
            measure(title, threads, Path(work))
