"""The bag-of-words network (Bai et al., 2014), which puts terms and images in one space."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from autoset.config.network import NetworkConfig


def tf_idf(documents: sparse.csr_array) -> sparse.csr_array:
    """Unit rows. The smoothed idf keeps a term that is on every image, as in a log of one class."""
    images_per_term = np.bincount(documents.indices, minlength=documents.shape[1])
    weighted = (documents * np.log1p(documents.shape[0] / np.maximum(images_per_term, 1))).tocsr()
    lengths = np.sqrt(weighted.power(2).sum(axis=1))
    return (weighted * (1 / np.maximum(lengths, 1e-12))[:, None]).tocsr().astype(np.float32)


class _Gram(torch.autograd.Function):
    """EᵀE, most of a step's work. Its gradient E (G + Gᵀ) is one product, where autograd would take two."""

    @staticmethod
    def forward(context: Any, terms: Tensor) -> Tensor:
        context.save_for_backward(terms)
        return terms.T @ terms

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return context.saved_tensors[0] @ (gradient + gradient.T)


class BowNetwork(nn.Module):
    """An image tower f over backbone features, and a vector per term, the rows of E."""

    def __init__(self, tower: Tensor, terms: Tensor) -> None:
        super().__init__()
        self.tower, self.terms = nn.Parameter(tower), nn.Parameter(terms)

    def forward(self, features: Tensor, documents: sparse.csr_array) -> Tensor:
        """The cosine between each unit document t and E f(I).

        It is taken in vocabulary space, where absent terms count against an image through |E f|.
        That length comes from EᵀE, so nothing is as wide as the vocabulary.
        """
        images = features @ self.tower
        terms, starts, weights = (
            torch.from_numpy(part).to(images.device)
            for part in (documents.indices, documents.indptr[:-1], documents.data)
        )
        texts = functional.embedding_bag(
            terms.long(), self.terms, starts.long(), mode="sum", per_sample_weights=weights
        )
        squares = ((images @ _Gram.apply(self.terms)) * images).sum(1)
        return (texts * images).sum(1) * (squares + 1e-12).rsqrt()

    @torch.no_grad()
    def in_one_space(self) -> tuple[np.ndarray, np.ndarray]:
        """The tower and the term vectors, turned so that plain cosines are those of vocabulary space."""
        terms, triangle = torch.linalg.qr(self.terms)
        return (self.tower @ triangle.T).numpy(), terms.numpy()


def train(
    features: np.ndarray, documents: sparse.csr_array, start: np.ndarray, config: NetworkConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Fit to whitened `features` and tf-idf `documents`, from the term vectors in `start`.

    Returns the tower (features × size) and the term vectors (terms × size). A step is
    θ -= rate × rms(θ₀) × m / rms(m), with momentum m. Unlike Adam, it leaves a rare term near its start.
    """
    x = torch.from_numpy(features)
    # Each image starts where its document is, as nearly as a linear map allows.
    tower = x.T @ torch.from_numpy(documents @ start)
    network = BowNetwork(tower / tower.std().clamp_min(1e-12) / x.shape[1] ** 0.5, torch.tensor(start))
    parameters = list(network.parameters())
    sizes = [_rms(p.detach()) for p in parameters]
    speeds = [torch.zeros_like(p) for p in parameters]
    random = np.random.default_rng(0)
    for step in range(config.steps):
        rows = random.choice(len(x), min(config.batch_size, len(x)), replace=False)
        gradients = torch.autograd.grad(-network(x[rows], documents[rows]).mean(), parameters)
        rate = config.rate * (1 - step / config.steps)
        with torch.no_grad():
            for parameter, gradient, speed, size in zip(parameters, gradients, speeds, sizes, strict=True):
                speed.lerp_(gradient, 0.2)
                parameter.sub_(speed, alpha=rate * size / max(_rms(speed), 1e-12))
    return network.in_one_space()


def _rms(values: Tensor) -> float:
    flat = values.ravel()
    return (float(flat @ flat) / len(flat)) ** 0.5


def spread(points: np.ndarray) -> np.ndarray:
    """The matrix that term vectors go through before they are compared with each other.

    Their cosine is then the correlation of the two terms' scores over the images at `points`.
    """
    variances, directions = np.linalg.eigh(np.cov(points.T).reshape(points.shape[1], -1))
    return (directions * np.sqrt(np.maximum(variances, 0))).astype(np.float32)
