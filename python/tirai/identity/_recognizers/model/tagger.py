"""Loads a model from Hugging Face or a folder, and gives the probability of each word's labels."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.optional import optional
from tirai._base.progress import progress
from tirai.identity._recognizers.model.encoder import Encoder, Floats

# Attention takes time with the square of a window's length, and labels need little context.
_LONGEST_WINDOW = 256
_TOKENS_A_BATCH = 512
# A word of more tokens is a code, whose start says enough.
_TOKENS_A_WORD = 12


class _Window(NamedTuple):
    """Some tokens of one text. It labels those from `first` to `last`, and the rest are context."""

    start: int
    first: int
    last: int
    end: int


def _file(model: str, name: str) -> Path:
    if Path(model).is_dir():
        return (Path(model) / name).resolve(strict=True)
    return Path(optional("huggingface_hub", "text").hf_hub_download(model, name))


def _json(model: str, name: str) -> Any:
    return json.loads(_file(model, name).read_bytes())


def _tokenizer(model: str) -> Any:
    tokenizers = optional("tokenizers", "text")
    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(_file(model, "tokenizer.json")))
    except OSError:
        # Older repositories of BERT have only its vocabulary.
        lowercase = _json(model, "tokenizer_config.json").get("do_lower_case", True)
        return tokenizers.BertWordPieceTokenizer(
            str(_file(model, "vocab.txt")), lowercase=lowercase
        )
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Tagger:
    """It runs no code from the model's files, which are only JSON, a vocabulary and safetensors."""

    def __init__(self, model: str) -> None:
        try:
            config = _json(model, "config.json")
            weights = optional("safetensors.numpy", "text").load_file(
                _file(model, "model.safetensors")
            )
            self._tokenizer, self._encoder = _tokenizer(model), Encoder(config, weights)
            labels = config["id2label"]
            self.labels: list[str] = [labels[str(at)] for at in range(len(labels))]
            self._opening, self._closing = self._tokenizer.encode("").ids
        # The libraries raise errors of many types, and some of no type at all.
        except Exception as error:
            raise InvalidValue(
                f"The model {model!r} cannot be loaded: {error}. Name a model on Hugging Face, or "
                "a folder with its config.json, model.safetensors and tokenizer."
            ) from error

    def tokens(self, words: Sequence[str]) -> list[list[int]]:
        encoded = self._tokenizer.encode_batch(list(words), add_special_tokens=False)
        return [each.ids[:_TOKENS_A_WORD] for each in encoded]

    def __call__(self, words: pl.DataFrame) -> Floats:
        """Takes each word's `row` and its `tokens`, of which the first stands for it."""
        ids = words["tokens"].explode().to_numpy()
        sizes = pl.col("tokens").list.len()
        lengths = words.group_by("row", maintain_order=True).agg(sizes.sum())["tokens"]
        alike = defaultdict(list)
        for end, length in zip(lengths.cum_sum(), lengths, strict=True):
            for window in self._windows(end - length, end):
                alike[window.end - window.start].append(window)
        # The windows of a batch have one length, so none is padded.
        batches = [
            windows[at : at + step]
            for length, windows in alike.items()
            for step in [max(1, _TOKENS_A_BATCH // length)]
            for at in range(0, len(windows), step)
        ]
        probabilities = np.empty((len(ids), len(self.labels)), np.float32)

        def label(batch: list[_Window]) -> None:
            rows = [[self._opening, *ids[w.start : w.end], self._closing] for w in batch]
            for (start, first, last, _), found in zip(
                batch, self._encoder(np.array(rows)), strict=True
            ):
                probabilities[first:last] = found[1 + first - start : 1 + last - start]

        pool = ThreadPoolExecutor(pl.thread_pool_size())
        try:
            with progress("Finding names", len(batches)) as report:
                for done, _ in enumerate(pool.map(label, batches), 1):
                    report(done)
        finally:
            pool.shutdown(cancel_futures=True)
        firsts = words.select(sizes.cum_sum() - sizes).to_series()
        return probabilities.take(firsts.to_numpy(), axis=0)

    def _windows(self, start: int, end: int) -> Iterator[_Window]:
        """Windows that overlap, so that each token is labelled with context on both sides."""
        room = min(self._encoder.window, _LONGEST_WINDOW) - 2
        margin, first = room // 10, start
        while end - start > room:
            yield _Window(start, first, start + room - margin, start + room)
            first = start + room - margin
            start = first - margin
        yield _Window(start, first, end, end)
