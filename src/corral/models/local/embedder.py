"""A sentence-embedding model in ONNX form, run in the server's own process."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from corral.models.catalog import catalog
from corral.models.exchange import ModelError

LONGEST_INPUT = 256
"""In tokens. Models of this kind are trained on no more."""

_EXTRA = ("onnxruntime", "tokenizers", "huggingface_hub")
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")


class LocalEmbedder:
    """`name` is a folder or a hub repository. Empty, it stands for the default."""

    def __init__(self, name: str) -> None:
        self._name = name or catalog().local.embedding
        self._model: _Model | None = None
        self._thread = ThreadPoolExecutor(1, "embedder")  # However many sessions search, they take one core.

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        if missing := [module for module in _EXTRA if find_spec(module) is None]:
            raise ModelError(f"Local embeddings need Corral's `embeddings` extra ({', '.join(missing)} missing).")
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._embed, texts)
        except Exception as error:  # Neither onnxruntime's errors nor those of tokenizers have a narrower base.
            raise ModelError(f"The embedding model {self._name} could not be run: {error}") from None

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        self._model = self._model or _Model(*(_obtain(self._name, file) for file in _FILES))
        # One at a time: a batch wastes work on padding, and quantization would make each vector depend on the others.
        return [self._model.embed(text) for text in texts]


class _Model:
    def __init__(self, tokenizer: str, weights: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(LONGEST_INPUT)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

    def embed(self, text: str) -> list[float]:
        tokens = self._tokenizer.encode(text)
        given = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        states = self._session.run(None, {each.name: [given[each.name]] for each in self._session.get_inputs()})[0]
        return list(states[0].mean(axis=0).tolist())


def _obtain(name: str, file: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if (folder := Path(name).expanduser()).is_dir():
        return str(folder / file)
    cached = try_to_load_from_cache(name, file)
    return cached if isinstance(cached, str) else hf_hub_download(name, file)
