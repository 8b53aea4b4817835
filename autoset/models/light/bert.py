"""A sentence-transformers model that is BERT followed by the mean over tokens."""

import json
from collections.abc import Sequence
from functools import cache
from itertools import batched, groupby

import numpy as np
from tokenizers import Tokenizer

from autoset.models.backbones import hub
from autoset.models.light.layers import Layers, gelu, has_weights

_TOKENS_AT_ONCE = 1024
_WORDS = "embeddings.word_embeddings.weight"


def supports(model: str) -> bool:
    spec, folder = hub.settings(model, "config.json"), hub.folder(model)
    listed = json.loads(path.read_bytes()) if (path := folder / "modules.json").exists() else []
    pooling = hub.settings(model, "1_Pooling/config.json")
    modes = [
        value if key == "pooling_mode" else key for key, value in pooling.items() if value and "mode" in key
    ]
    return (
        (spec.get("model_type"), spec.get("hidden_act")) == ("bert", "gelu")
        and spec.get("position_embedding_type", "absolute") == "absolute"
        and {module["type"].split(".")[-1] for module in listed} <= {"Transformer", "Pooling", "Normalize"}
        and (not listed or modes in (["mean"], ["pooling_mode_mean_tokens"]))
        and not hub.settings(model, "sentence_bert_config.json").get("do_lower_case")
        and not hub.settings(model, "config_sentence_transformers.json").get("default_prompt_name")
        and (folder / "tokenizer.json").exists()
        and has_weights(model, _WORDS)
    )


@cache
def tokenizer(model: str) -> Tokenizer:
    limits = (
        hub.settings(model, "sentence_bert_config.json").get("max_seq_length")
        or hub.settings(model, "tokenizer_config.json").get("model_max_length"),
        hub.settings(model, "config.json")["max_position_embeddings"],
    )
    found = Tokenizer.from_file(str(hub.folder(model) / "tokenizer.json"))
    found.no_padding()
    found.enable_truncation(min(filter(None, limits)))
    return found


class Bert(Layers):
    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.tokenizer = tokenizer(model)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A unit vector for each text. Those of one length go together, so that none needs padding."""
        ids = [encoding.ids for encoding in self.tokenizer.encode_batch([text.strip() for text in texts])]
        vectors = np.zeros((len(ids), self.spec["hidden_size"]), np.float32)
        for length, alike in groupby(
            sorted((len(each), row) for row, each in enumerate(ids)), lambda p: p[0]
        ):
            for rows in batched((row for _, row in alike), _TOKENS_AT_ONCE // length + 1, strict=False):
                vectors[list(rows)] = self._states(np.array([ids[row] for row in rows])).mean(1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _states(self, ids: np.ndarray) -> np.ndarray:
        x = self.weights[_WORDS][ids] + self.weights["embeddings.token_type_embeddings.weight"][0]
        x = self.norm(
            "embeddings.LayerNorm", x + self.weights["embeddings.position_embeddings.weight"][: x.shape[1]]
        )
        for name in (f"encoder.layer.{number}" for number in range(self.spec["num_hidden_layers"])):
            x += self.linear(f"{name}.attention.output.dense", self.attention(f"{name}.attention.self", x))
            x = self.norm(f"{name}.attention.output.LayerNorm", x)
            x += self.linear(f"{name}.output.dense", gelu(self.linear(f"{name}.intermediate.dense", x)))
            x = self.norm(f"{name}.output.LayerNorm", x)
        return x
