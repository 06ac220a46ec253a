"""llama.cpp as an engine of model_peers.py, through the C interface of the library under TYCHO_LLAMA_CPP."""

import ctypes
import os
import re
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int8, c_int32, c_void_p

import numpy as np
from model_gguf import gguf_path


class Settings(ctypes.Structure):
    """Room for a struct of defaults, which goes back to the library unread."""

    _fields_ = [("words", ctypes.c_uint64 * 64)]


class Batch(ctypes.Structure):
    _fields_ = [("count", c_int32), ("tokens", c_void_p), ("unused", c_void_p * 4), ("wanted", POINTER(c_int8))]


Logger = ctypes.CFUNCTYPE(None, c_int32, c_char_p, c_void_p)
SILENCE = Logger(lambda *_: None)

# The result, then the arguments.
FUNCTIONS = {
    "log_set": (None, Logger, c_void_p),
    "backend_init": (None,),
    "print_system_info": (c_char_p,),
    "model_default_params": (Settings,),
    "context_default_params": (Settings,),
    "model_load_from_file": (c_void_p, c_char_p, Settings),
    "model_get_vocab": (c_void_p, c_void_p),
    "vocab_n_tokens": (c_int32, c_void_p),
    "init_from_model": (c_void_p, c_void_p, Settings),
    "set_n_threads": (None, c_void_p, c_int32, c_int32),
    "get_memory": (c_void_p, c_void_p),
    "memory_clear": (None, c_void_p, c_bool),
    "decode": (c_int32, c_void_p, Batch),
    "get_logits": (POINTER(c_float), c_void_p),
}


def open_library():
    library = ctypes.CDLL(os.environ["TYCHO_LLAMA_CPP"] + "/lib/libllama.so")
    for name, (result, *arguments) in FUNCTIONS.items():
        function = getattr(library, "llama_" + name)
        function.restype, function.argtypes = result, arguments
    library.llama_log_set(SILENCE, None)
    library.llama_backend_init()
    return library


def instruction_sets():
    """The vector instructions that the library was built to use, on which its speed depends."""
    features = re.findall(r"(\w+) = 1", open_library().llama_print_system_info().decode())
    return [name for name in features if re.match("SSS?E|AVX|NEON|SVE", name)]


class LlamaCpp:
    def __init__(self, kind, folder, threads):
        self.library, self.path, self.threads = open_library(), bytes(gguf_path(folder)), threads

    def load(self):
        lib = self.library
        model = lib.llama_model_load_from_file(self.path, lib.llama_model_default_params())
        self.context = model and lib.llama_init_from_model(model, lib.llama_context_default_params())
        if not self.context:
            raise SystemExit(f"llama.cpp cannot load {self.path.decode()}")
        lib.llama_set_n_threads(self.context, self.threads, self.threads)
        self.vocabulary = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(model))

    def logits(self, ids, continues, count):
        """Those of the last `count` tokens."""
        if not continues:
            self.library.llama_memory_clear(self.library.llama_get_memory(self.context), False)
        tokens, wanted = ids.astype(np.int32), (c_int8 * ids.size)(*[0] * (ids.size - count), *[1] * count)
        if self.library.llama_decode(self.context, Batch(ids.size, tokens.ctypes.data, wanted=wanted)):
            raise SystemExit("llama.cpp cannot decode")
        return np.ctypeslib.as_array(self.library.llama_get_logits(self.context), (1, count, self.vocabulary))

    def run(self, ids):
        return self.logits(ids, False, ids.size)

    def step(self, ids, past):
        return self.logits(ids, past, 1), True
