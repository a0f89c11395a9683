"""Real sentences, with labels and embeddings: python -m benchmarks.glosses

They are the 117,659 definitions of WordNet 3.0 (Princeton University; Debian's package wordnet-base), in a
fixed shuffled order. A label is one of its lexicographers' 45 classes, and an embedding is 384 numbers from
the model all-MiniLM-L6-v2. Making them downloads the model and takes minutes, so only this command does it.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .data import Data, Unavailable, count_text, scaled_rows

FILE = Path.home() / ".cache" / "fastclf" / "glosses.npz"
WORDNET_FOLDER = Path("/usr/share/wordnet")
MODEL, COLUMNS, MAX_TOKENS, BATCH = "Xenova/all-MiniLM-L6-v2", 384, 32, 128
ROWS = 117_659


def _definitions() -> tuple[np.ndarray, np.ndarray]:
    """Each text, without the examples that follow it, and its class."""
    entries = [
        (line.partition("| ")[2].partition('; "')[0].strip(), int(line.split()[1]))
        for part in ("noun", "verb", "adj", "adv")
        for line in (WORDNET_FOLDER / f"data.{part}").read_text().splitlines()
        if not line.startswith(" ")  # the licence
    ]
    texts, labels = zip(*entries, strict=True)
    return np.array(texts), np.array(labels)


def _embeddings(texts: np.ndarray) -> np.ndarray:
    """The mean of each text's token vectors, at unit length."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding()
    sums = np.empty((len(texts), COLUMNS), np.float32)
    by_length = np.argsort(np.strings.str_len(texts), kind="stable")  # so that a batch needs little padding
    for rows in np.array_split(by_length, math.ceil(len(texts) / BATCH)):
        batch = tokenizer.encode_batch(texts[rows].tolist())
        ids, mask = np.array([[text.ids, text.attention_mask] for text in batch]).transpose(1, 0, 2).copy()
        tokens = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        sums[rows] = np.einsum("ij,ijk->ik", mask, tokens)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def make() -> None:
    texts, labels = _definitions()
    order, unfinished = np.random.default_rng(0).permutation(len(texts)), FILE.with_suffix(".partial.npz")
    FILE.parent.mkdir(parents=True, exist_ok=True)
    np.savez(unfinished, X=_embeddings(texts)[order], y=labels[order], text=texts[order])
    unfinished.replace(FILE)


def _table(archive: Any, form: str) -> Any:
    if form == "tfidf":
        from sklearn.feature_extraction.text import TfidfVectorizer

        return TfidfVectorizer().fit_transform(archive["text"].tolist()).sorted_indices()
    X = archive["X"]
    if form == "scaled":
        return X * np.random.default_rng(0).uniform(0.5, 2, (len(X), 1)).astype(np.float32)
    if form == "skewed":
        return X * np.random.default_rng(0).lognormal(0, 0.5, (len(X), 1)).astype(np.float32)
    return {"embeddings": X, "signs": X > 0}[form]


@dataclass(frozen=True)
class Glosses:
    """The last rows are the queries, and the others come with their labels.

    `form` is "embeddings"; those "scaled" by 0.5 to 2, row by row, or "skewed" by a lognormal factor; their
    "signs"; or the texts as "tfidf".
    """

    form: str = "embeddings"
    queries: int = 0

    def load(self, scale: float) -> Data:
        if scale > 1:
            raise Unavailable("the glosses have no more rows")
        if not FILE.is_file():
            raise Unavailable(f"{FILE} is missing: make it with python -m benchmarks.glosses")
        with np.load(FILE) as archive:
            X, y = _table(archive, self.form), archive["y"]
        rows, queries = scaled_rows(ROWS - self.queries, scale), math.ceil(self.queries * scale)
        return Data(X[:rows], y[:rows], X[ROWS - queries :])

    def __str__(self) -> str:
        queries = f", {count_text(self.queries)} queries" if self.queries else ""
        return f"{count_text(ROWS - self.queries)} glosses, {self.form}{queries}"


if __name__ == "__main__":
    make()
