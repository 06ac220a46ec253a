"""What a host pays for the engine: a call from C, the time to a first result, and the size of the libraries."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from timing import microseconds

ROOT = Path(__file__).resolve().parent.parent
BUILT = ROOT / "build/release"
FIRST_RESULT = 'local x = require("tycho").ones { 16 }; assert((x + x):sum():item() == 32)'
TIMED_IMPORT = "import time; start = time.perf_counter(); import onnxruntime; print(time.perf_counter() - start)"
ROUNDS = 7


def output_of(*command, **variables):
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", **variables}
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(engine, headers, folder, libraries):
    program, sources = BUILT / f"bench_{engine}", [ROOT / f"bench/dispatch/{name}.c" for name in ["main", engine]]
    links = [f"-L{folder}", f"-Wl,-rpath,{folder}", *(f"-l:{name}" for name in libraries)]
    output_of(os.environ.get("CC", "cc"), "-O2", f"-I{headers}", *sources, *links, "-o", program)
    return program


def start_tycho():
    """The whole process, where the peer's figure leaves out Python's own start and computes nothing."""
    start = time.perf_counter()
    modules = f"{ROOT}/lua_bindings/?.lua;{ROOT}/lua_bindings/?/init.lua"
    output_of("lua5.4", "-e", FIRST_RESULT, LUA_PATH_5_4=modules, LUA_CPATH_5_4=f"{BUILT}/?.so")
    return time.perf_counter() - start


def compare(name, peer, *timers):
    ours, theirs = map(statistics.median, zip(*([timer() for timer in timers] for _ in range(ROUNDS))))
    print(f"{name:24}{microseconds(ours):>10}{microseconds(theirs):>10}{theirs / ours:8.1f}  {peer}", flush=True)


def print_sizes(tensorflow_libraries):
    with tempfile.NamedTemporaryFile() as stripped:
        output_of("strip", "-o", stripped.name, BUILT / "libtycho.so")
        own = os.path.getsize(stripped.name)
    found = re.findall(r"(\S+)\.so\S* => (\S+)", output_of("ldd", BUILT / "libtycho.so"))
    linked = {name: os.path.getsize(path) for name, path in found if name not in ["libc", "libm"]}
    onnxruntime = Path(find_spec("onnxruntime").origin).parent.glob("capi/libonnxruntime.so*")
    print("\nmegabytes")
    for name, size in [
        ("libtycho, stripped", own),
        ("  with what it links but libc and libm", own + sum(linked.values())),
        ("  and without BLIS", own + sum(linked.values()) - linked.get("libblis", 0)),
        ("libonnxruntime", max(map(os.path.getsize, onnxruntime))),
        ("TensorFlow's two libraries", sum(map(os.path.getsize, tensorflow_libraries))),
    ]:
        print(f"{name:40}{size / 1e6:8.2f}")


def run():
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    tensorflow = Path(os.environ["TYCHO_TENSORFLOW"])
    libraries = ["libtensorflow_cc.so.2", "libtensorflow_framework.so.2"]
    ours = build("tycho", ROOT / "engine/include", BUILT, ["libtycho.so"])
    theirs = build("tensorflow", tensorflow / "include", tensorflow, libraries)
    print(f"{'microseconds':24}{'Tycho':>10}{'peer':>10}{'ratio':>8}")
    for row, name in [("add", "eager add from C"), ("session", "one-node session from C")]:
        timers = [lambda: float(output_of(ours, row, "1000000")), lambda: float(output_of(theirs, row, "50000"))]
        compare(name, "TensorFlow's C API", *timers)
    timers = [start_tycho, lambda: float(output_of(sys.executable, "-c", TIMED_IMPORT))]
    compare("start to first result", "import onnxruntime", *timers)
    print_sizes([tensorflow / name for name in libraries])
