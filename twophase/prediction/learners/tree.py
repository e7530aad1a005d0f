"""One tree of a random forest, grown by scikit-learn."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from twophase.arrays import Array, ratio
from twophase.checks import OptionError, whole_number
from twophase.fitting.data import ModelData, ModelMatrix
from twophase.prediction.learners.base import Learner
from twophase.prediction.learners.smooth import WIDE


@dataclass(frozen=True)
class TreeMember:
    tree: Any
    risks: Array  # of each node

    def predict(self, x: Array, offset: Array | float) -> Array:
        return self.risks[self.tree.apply(x)]

    def generations(self) -> Iterator[tuple[Array, Array]]:
        """Nodes with their parents, level by level from the root."""
        left, right = self.tree.children_left, self.tree.children_right
        nodes = np.zeros(1, dtype=np.intp)
        while len(parents := nodes[left[nodes] >= 0]):
            nodes = np.concatenate([left[parents], right[parents]])
            yield nodes, np.concatenate([parents, parents])


def _features_to_try(varies: Array) -> Any:
    """Of many sparse features few can split a node, so more than their square root are tried."""
    count, density = varies.shape[1], varies.mean()
    if count <= WIDE or not 0 < density < 0.5:
        return "sqrt"
    return float(min(count**-0.5 / density, 0.25))


@dataclass(frozen=True)
class Tree(Learner):
    """The defaults are ranger's for a probability forest, which the paper used.

    `shrinkage` pulls each node's risk towards its parent's, as if that many more rows had it
    (Agarwal et al. 2022).
    """

    options = ("min_samples_split", "min_samples_leaf", "max_features", "max_depth", "shrinkage")
    noun, is_bagged, skips_empty_rows, cost_per_row = "forest", True, True, 10

    min_samples_split: int = 11
    min_samples_leaf: int = 1
    max_features: Any = "sqrt"
    max_depth: int | None = None
    shrinkage: float = 0.0
    _centre: Any = 0.0
    _scale: Any = 1.0

    def __post_init__(self) -> None:
        whole_number("min_samples_split", self.min_samples_split, 2)
        whole_number("min_samples_leaf", self.min_samples_leaf)
        if not self.shrinkage >= 0:
            raise OptionError(f"shrinkage must be 0 or more, not {self.shrinkage!r}.")
        if self.max_depth is not None:
            whole_number("max_depth", self.max_depth)
        if isinstance(self.max_features, str) and self.max_features not in ("auto", "sqrt", "log2"):
            raise OptionError(
                "max_features must be 'auto', 'sqrt', 'log2', a number or a fraction."
            )

    @property
    def description(self) -> str:
        settings = [f"{name}={getattr(self, name)}" for name in ("max_features", *self.options[:2])]
        if self.shrinkage:
            settings.append(f"shrinkage={self.shrinkage:g}")
        if self.max_depth:
            settings.append(f"max_depth={self.max_depth}")
        return ", ".join(["random forest", *settings])

    def adapted(self, real: ModelData, *, bagged: bool) -> "Tree":
        # scikit-learn splits in single precision, and treats gaps below 1e-7 as ties.
        centre = np.median(real.x, axis=0)
        spread = np.abs(real.x - centre)
        typical = np.median(spread, axis=0)
        scale = ratio(1.0, np.where(typical > 0, typical, spread.max(axis=0)))
        features = (
            _features_to_try(spread > 0) if self.max_features == "auto" else self.max_features
        )
        return replace(self, max_features=features, _centre=centre, _scale=scale)

    def prepare(self, x: Array) -> Array:
        scaled = (x - self._centre) * self._scale
        return np.clip(scaled, -1e30, 1e30, out=scaled).astype(np.float32)

    def fit(self, rows: ModelMatrix, y: Array, mass: Array | None, rng: Generator) -> TreeMember:
        from sklearn.tree import DecisionTreeRegressor

        total = len(y) if mass is None else mass.sum()
        # For a 0/1 outcome, squared error splits as the Gini index does.
        tree = DecisionTreeRegressor(
            max_features=self.max_features,
            max_depth=self.max_depth,
            min_samples_split=int(self.min_samples_split) if mass is None else 2,
            min_weight_fraction_leaf=min(0.5, (self.min_samples_leaf - 1e-6) / total),
            random_state=int(rng.integers(2**31)),
        )
        nodes = tree.fit(rows.x, y, mass, check_input=False).tree_
        member = TreeMember(nodes, np.clip(nodes.value[:, 0, 0], 0, 1))
        if mass is not None or self.shrinkage:
            # scikit-learn sizes nodes in distinct rows. Undoing the splits of light nodes gives
            # the tree that copies would have given.
            sizes, means = nodes.weighted_n_node_samples, member.risks.copy()
            kept = (sizes > self.min_samples_split - 1e-6) * sizes / (sizes + self.shrinkage)
            for children, parents in member.generations():
                change = kept[parents] * (means[children] - means[parents])
                member.risks[children] = member.risks[parents] + change
            member.risks[member.risks < 1e-15] = 0  # what is left of an exact 0
        return member
