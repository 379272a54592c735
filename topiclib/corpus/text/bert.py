"""BERT's forward pass in NumPy, for embedding models that are published without an ONNX file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax


@dataclass(frozen=True)
class Bert:
    weights: Mapping[str, np.ndarray]  # under the names that the transformers library gives them
    config: Mapping[str, Any]

    def __call__(self, token_ids: np.ndarray, /) -> np.ndarray:
        """(texts, tokens, width) the last hidden states of (texts, tokens) ids, none of which is padding."""
        n_texts, n_tokens = token_ids.shape
        states = self.weights["embeddings.word_embeddings.weight"][token_ids].astype(np.float32, copy=False)
        states += self.weights["embeddings.position_embeddings.weight"][:n_tokens]
        states += self.weights["embeddings.token_type_embeddings.weight"][0]
        states = self._normalise("embeddings", states.reshape(n_texts * n_tokens, -1))
        for number in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._attend(f"{layer}.attention.self", states, n_texts)
            states += self._linear(f"{layer}.attention.output.dense", attended)
            states = self._normalise(f"{layer}.attention.output", states)
            hidden = _gelu(self._linear(f"{layer}.intermediate.dense", states))
            states += self._linear(f"{layer}.output.dense", hidden)
            states = self._normalise(f"{layer}.output", states)
        return states.reshape(n_texts, n_tokens, -1)

    def _attend(self, name: str, states: np.ndarray, n_texts: int) -> np.ndarray:
        n_heads = self.config["num_attention_heads"]
        head_width = states.shape[1] // n_heads
        query, key, value = (
            self._linear(f"{name}.{part}", states).reshape(n_texts, -1, n_heads, head_width).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        attention = softmax(query @ key.swapaxes(2, 3) / math.sqrt(head_width), axis=-1)
        return (attention @ value).swapaxes(1, 2).reshape(states.shape)

    def _linear(self, name: str, states: np.ndarray) -> np.ndarray:
        result = states @ self.weights[f"{name}.weight"].T
        result += self.weights[f"{name}.bias"]
        return result

    def _normalise(self, name: str, states: np.ndarray) -> np.ndarray:
        states = states - states.mean(axis=1, keepdims=True)
        variance = np.einsum("nd,nd->n", states, states) / states.shape[1]
        states /= np.sqrt(variance + self.config["layer_norm_eps"])[:, None]
        states *= self.weights[f"{name}.LayerNorm.weight"]
        states += self.weights[f"{name}.LayerNorm.bias"]
        return states


def _gelu(x: np.ndarray) -> np.ndarray:
    """By the usual approximation with tanh, which is within 0.0005 and several times as fast as erf."""
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))
