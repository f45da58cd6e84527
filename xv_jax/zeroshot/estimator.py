"""URL as a scikit-learn estimator."""

import json
import warnings
import zipfile
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from xv_jax.errors import InputError, RunError, require_choice
from xv_jax.runtime.files import Location, read_arrays, write_arrays
from xv_jax.zeroshot.solver import Curves, Fit, check_labels, check_matrix, check_samples, fit_url
from xv_jax.zeroshot.spaces import READOUTS, Space, read_out, unit
from xv_jax.zeroshot.tjm import compare

FORMAT = 1


class URL(BaseEstimator):
    """Recognises classes that it has not seen, from their embeddings.

    Rows are samples or classes. Inputs may have any sign and scale.

    Args:
        rank: The width of the shared space. None is twice the number of seen classes; "low" and
            "high" are the paper's quarter and half of the two input widths.
        rho: The divergence's weight eta, divided by the number of samples. 0 is plain NMF.
        affinity: The paper's g: "gaussian", or its own "cross_entropy".
        readout: How inputs reach the shared space: "ridge", Procrustes after centring
            ("centred"), or Procrustes with Euclidean distances ("paper").
        adaptation: The strength of TJM; 0 is off.
        transductive: Let TJM see the test samples, so that each answer depends on the others.
        max_iter: The most iterations.
        tol: The relative change of the loss for each iteration that counts as converged.
        max_pairs: About how many random pairs of samples the divergence uses; None for all. The
            default is all pairs of up to 4,096 samples, and keeps the time linear beyond.
        random_state: The seed.

    Attributes:
        curves_: The losses at each iteration, as in the paper's Figure 3.
        n_iter_: How many iterations were run.
        converged_: Whether the loss settled.
    """

    def __init__(
        self,
        rank: int | str | None = None,
        *,
        rho: float = 0.1,
        affinity: str = "gaussian",
        readout: str = "ridge",
        adaptation: float = 0.0,
        transductive: bool = False,
        max_iter: int = 400,
        tol: float = 1e-3,
        max_pairs: int | None = 4096**2,
        random_state: int = 0,
    ) -> None:
        self.rank = rank
        self.rho = rho
        self.affinity = affinity
        self.readout = readout
        self.adaptation = adaptation
        self.transductive = transductive
        self.max_iter = max_iter
        self.tol = tol
        self.max_pairs = max_pairs
        self.random_state = random_state

    def fit(self, features: ArrayLike, labels: ArrayLike, class_embeddings: ArrayLike) -> Self:
        """Learns from seen classes. `labels` index the rows of `class_embeddings`."""
        features, labels, embeddings = self._problem(features, labels, class_embeddings)
        fit = jax.device_get(
            self._solve(features, labels, embeddings, eta=float(self.rho) * len(labels))
        )
        if fit.diverged:
            raise RunError(
                f"URL diverged after {fit.iterations} iterations; lower rho from {self.rho}"
            )
        if not fit.converged:
            message = f"URL did not converge in {self.max_iter} iterations; raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.space_ = read_out(features, labels, embeddings, fit.factors.codes, self.readout)
        self.n_iter_, self.converged_ = int(fit.iterations), bool(fit.converged)
        self.curves_ = Curves(*(curve[: self.n_iter_] for curve in fit.curves))
        self.n_features_in_ = features.shape[1]
        return self

    def fit_many(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        class_embeddings: np.ndarray,
        masks: np.ndarray,
        rhos: Sequence[float],
        columns: np.ndarray | None = None,
    ) -> list[list[Space | None]]:
        """One batched fit of every mask with every rho, for validation. A diverged one is None.

        `columns` [masks, width] switches features off along with each mask's samples.
        """
        features, labels, embeddings, masks = self._problem(
            features, labels, class_embeddings, masks.T
        )
        columns = np.ones((masks.shape[1], features.shape[1]), bool) if columns is None else columns

        def solve(mask: Any, visible: Any, rho: Any) -> Fit:
            return self._solve(
                features, labels, embeddings, eta=rho * mask.sum(), mask=mask, visible=visible
            )

        batched = jax.vmap(jax.vmap(solve, (None, None, 0)), (0, 0, None))
        fits = jax.device_get(batched(masks.T, columns, np.array(rhos, np.float32)))
        return [
            [
                None
                if failed
                else read_out(
                    (features * visible)[mask], labels[mask], embeddings, own[mask], self.readout
                )
                for own, failed in zip(codes, diverged, strict=True)
            ]
            for mask, visible, codes, diverged in zip(
                masks.T, columns, fits.factors.codes, fits.diverged, strict=True
            )
        ]

    def decision_function(self, features: ArrayLike, unseen_embeddings: ArrayLike) -> np.ndarray:
        """Similarities [samples, classes]; higher is nearer."""
        check_is_fitted(self)
        inputs = []
        for name, values, mean in [
            ("features", features, self.space_.visual_mean),
            ("unseen_embeddings", unseen_embeddings, self.space_.semantic_mean),
        ]:
            matrix = np.asarray(check_matrix(values, name))
            if matrix.shape[1] != len(mean):
                raise InputError(
                    f"{name} is {matrix.shape[1]} wide, but was {len(mean)} wide in fit"
                )
            inputs.append(unit(matrix.astype(np.float64)))
        return compare(self.space_, inputs[0], inputs[1], self.adaptation, self.transductive)

    def predict(self, features: ArrayLike, unseen_embeddings: ArrayLike) -> np.ndarray:
        """Each sample's nearest row of `unseen_embeddings`."""
        return self.decision_function(features, unseen_embeddings).argmax(axis=1)

    def score(self, features: ArrayLike, labels: ArrayLike, unseen_embeddings: ArrayLike) -> float:
        """The share of samples that `predict` gets right, from 0 to 1."""
        scores = self.decision_function(features, unseen_embeddings)
        return float(np.mean(scores.argmax(axis=1) == check_labels(labels, *scores.shape)))

    def save(self, path: Location) -> None:
        """Writes the fitted model to exactly this path, as `.npz` without pickle."""
        check_is_fitted(self)
        header = {"format": FORMAT, "params": self.get_params(), "converged": self.converged_}
        text = json.dumps(header, default=lambda number: number.item())
        write_arrays(path, {"header": text, "curves": self.curves_, **self.space_._asdict()})

    @classmethod
    def load(cls, path: Location) -> Self:
        """Opens what `save` wrote."""
        try:
            arrays = read_arrays(path)
            header = json.loads(str(arrays.pop("header")))
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise InputError(f"{path} is missing, damaged or not from URL.save") from None
        if header["format"] > FORMAT:
            raise InputError(f"{path} was written by a newer xv_jax; upgrade to open it")
        model = cls(**header["params"])
        model.curves_ = Curves(*arrays.pop("curves"))
        model.space_ = Space(compare=str(arrays.pop("compare")), **arrays)
        model.n_iter_, model.converged_ = len(model.curves_.total), header["converged"]
        model.n_features_in_ = len(model.space_.visual_mean)
        return model

    def _problem(
        self, features: Any, labels: Any, embeddings: Any, *more: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Checked, unit-norm and shuffled, since the divergence may pair only nearby rows."""
        require_choice("readout", self.readout, READOUTS)
        if not (self.rho >= 0 and self.adaptation >= 0):
            raise InputError(
                f"rho is {self.rho} and adaptation is {self.adaptation}; neither may be negative"
            )
        features, labels, embeddings = map(np.asarray, check_samples(features, labels, embeddings))
        counts = np.bincount(labels.astype(int), minlength=len(embeddings))
        if not counts.all() or len(counts) < 2:
            raise InputError(
                f"class {counts.argmin()} has {counts.min()} samples; class_embeddings needs a row "
                "for each seen class, at least two, and for no others"
            )
        order = np.random.default_rng(self.random_state).permutation(len(labels))
        features = unit(features.astype(np.result_type(features, np.float32), copy=False)[order])
        embeddings = unit(embeddings.astype(np.float64))
        return (
            features.astype(np.float32, copy=False),
            labels[order].astype(np.int32),
            embeddings,
            *(rows[order] for rows in more),
        )

    def _solve(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        embeddings: np.ndarray,
        *,
        eta: Any,
        mask: Any = None,
        visible: Any = None,
    ) -> Fit:
        widths = features.shape[1] + embeddings.shape[1]
        named = {None: 2 * len(embeddings), "low": max(widths // 4, 1), "high": widths // 2}
        if not isinstance(self.rank, int | np.integer):
            require_choice("rank", self.rank, named)
        visual = _non_negative(features)
        if visible is not None:
            visual = visual * jax.numpy.tile(visible, visual.shape[1] // features.shape[1])
        return fit_url(
            visual,
            labels,
            _non_negative(embeddings).astype(np.float32),
            rank=int(named.get(self.rank, self.rank)),  # type: ignore[arg-type]
            eta=eta,
            seed=self.random_state,
            mask=mask,
            iterations=self.max_iter,
            tolerance=self.tol,
            affinity=self.affinity,
            max_pairs=self.max_pairs,
        )


def _non_negative(rows: np.ndarray) -> np.ndarray:
    """Signed rows are centred, and their positive and negative parts set side by side."""
    if rows.min() >= 0:
        return rows
    centred = unit(rows - rows.mean(axis=0))
    return np.maximum(np.concatenate([centred, -centred], axis=1), 0)
