"""The models as PyTorch runs them. As a script, exports one to ONNX beside its weights, unless that is done."""

import contextlib
import io
import sys
import tempfile
import warnings
from pathlib import Path


def onnx_path(folder):
    return Path(folder) / ".bench/model.onnx"


def torch_model(kind, folder):
    """Gives a function that loads the model, so that imports are not timed. Its arithmetic is float32, like Tycho's."""
    import torch

    if kind == "classifier":
        import timm

        return lambda: timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    import transformers
    from transformers import BertModel, GPT2LMHeadModel, LlamaForCausalLM

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    config = transformers.AutoConfig.from_pretrained(folder)
    family = {"bert": BertModel, "gpt2": GPT2LMHeadModel, "llama": LlamaForCausalLM}[config.model_type]

    class Embedder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = family.from_pretrained(folder, dtype=torch.float32)

        def forward(self, ids):
            return torch.nn.functional.normalize(self.model(ids).last_hidden_state.mean(1))

    return lambda: Embedder().eval() if kind == "encoder" else family.from_pretrained(folder, dtype=torch.float32)


def with_flat_cache(model):
    """A decoder whose keys and values go in and out as a list, with example inputs and the axes that vary."""
    import torch
    from transformers import DynamicCache

    def flat(cache):
        return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, ids, past):
            cache = DynamicCache(zip(past[::2], past[1::2]))
            return self.model(ids, cache=cache, logits_to_keep=1).logits, *flat(cache)

    past = flat(model(torch.ones((1, 5), dtype=torch.int64)).cache)
    return Step().eval(), (torch.ones((1, 3), dtype=torch.int64), past), ({1: "new"}, [{2: "past"}] * len(past))


def export(kind, folder):
    import torch

    torch.set_grad_enabled(False)
    model = torch_model(kind, folder)()
    if kind == "decoder":
        model, example, axes = with_flat_cache(model)
    elif kind == "encoder":
        example, axes = (torch.ones((2, 9), dtype=torch.int64),), ({0: "batch", 1: "length"},)
    else:
        example, axes = (torch.ones((2, 3, 224, 224)),), ({0: "batch"},)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as draft, contextlib.redirect_stdout(io.StringIO()):
        whole = Path(draft) / "whole"
        whole.mkdir()
        torch.onnx.export(model, example, whole / "model.onnx", dynamic_shapes=axes)
        whole.rename(onnx_path(folder).parent)


if __name__ == "__main__" and not onnx_path(sys.argv[2]).exists():
    print(f"Exporting {Path(sys.argv[2]).name} for ONNX Runtime", file=sys.stderr)
    warnings.simplefilter("ignore")
    export(*sys.argv[1:])
