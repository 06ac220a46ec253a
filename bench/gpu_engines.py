"""The engines on a GPU. A time runs from an idle card until the card has finished."""

import timeit

import torch

import engines
from gpu_rows import GRAPH


class Tycho(engines.Tycho):
    device = "gpu"

    def __init__(self):
        super().__init__(1)
        self.version = self.ask("ty.memory 'gpu' return ty.version .. ' on ' .. ty.devices()[2].description")

    def answer(self):
        return self.evaluate(f"({self.expression}):astype 'float32'")


class PyTorch(engines.PyTorch):
    def __init__(self, device):
        super().__init__(1)
        self.device = device
        self.wait = torch.cuda.synchronize if device == "cuda" else torch.cpu.synchronize
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True

    def convert(self, stored, layout):
        return super().convert(stored, layout).to(self.device)

    def answer(self):
        return eval(self.expression, self.scope).detach().float().cpu().numpy()

    def seconds(self, count):
        loop = timeit.Timer(self.expression, globals=self.scope)
        self.wait()
        start = timeit.default_timer()
        loop.timeit(count)
        self.wait()
        return timeit.default_timer() - start

    def copy_bandwidth(self, size):
        """The best of a few tries, in bytes read and written each second."""
        source = torch.ones(size, dtype=torch.uint8, device=self.device)
        self.expression, self.scope = "target.copy_(source)", {"source": source, "target": torch.empty_like(source)}
        return 2 * size * 20 / min(self.seconds(20) for _ in range(5))


class PyTorchGraph(PyTorch):
    """Replays the expression as a CUDA graph. Its inputs stay in place, so unlike Tycho it copies nothing in or out."""

    name = GRAPH

    def load(self, row):
        super().load(row)
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self.wait()
        with torch.cuda.stream(stream):
            for _ in range(3):
                eval(self.expression, self.scope)
        self.wait()
        with torch.cuda.graph(graph, stream=stream):
            result = eval(self.expression, self.scope)
        self.undo_training()
        self.scope.update(graph=graph, replay=graph.replay, result=result)
        self.expression = "replay() or result"

    def undo_training(self):
        """Warming up has taken steps. The graph holds addresses, so they are undone in place."""
        if "adam" not in self.scope:
            return
        self.scope["model"].load_state_dict(self.scope["weights"])
        for state in self.scope["adam"].state.values():
            for tensor in state.values():
                tensor.zero_()
