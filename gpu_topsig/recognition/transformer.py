"""scikit-learn transformers: silhouettes to signatures or barcodes, and barcodes to `gudhi.representations`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpu_topsig.backend.devices import choose_device
from gpu_topsig.columns import Columns, join
from gpu_topsig.errors import EmptySequenceError, InputError, require_choice
from gpu_topsig.gait import pipeline
from gpu_topsig.gait.method import Gait
from gpu_topsig.gait.parameters import MIRROR_RULES, GaitParameters
from gpu_topsig.methods.base import Computed, Context
from gpu_topsig.topology.cubical.engines import check_engine
from gpu_topsig.topology.cubical.planes import PLANES

Sequences: TypeAlias = Iterable[Iterable[np.ndarray]]
Diagrams: TypeAlias = Mapping[str, Sequence[np.ndarray]]

BATCH = 256  # sequences that are held, cropped, at one time
INFINITE_RULES = ("cap", "drop", "keep")


# scikit-learn wants each parameter kept under its own name and untouched, which is what a dataclass does.
@dataclass(eq=False, repr=False, kw_only=True)
class _FromSilhouettes(TransformerMixin, BaseEstimator):
    height: int = 128
    part: str = "body"
    mirror: str = "auto"
    invert: bool = False
    planes: Sequence[str] = PLANES
    engine: str = "fast"
    device: str = "auto"

    def fit(self, X: Sequences, y: Any = None) -> Self:
        """Check the parameters. There is nothing to learn."""
        self._parameters()
        return self

    def fit_transform(self, X: Sequences, y: Any = None) -> Any:
        return self.fit(X).transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _parameters(self) -> GaitParameters:
        names = GaitParameters.names()
        parameters = GaitParameters.of({name: value for name, value in self.get_params().items() if name in names})
        require_choice("mirror", parameters.mirror, MIRROR_RULES)
        check_engine(self.engine, parameters.planes)
        return parameters

    def _compute(self, sequences: Sequences) -> Iterator[Computed]:
        """The pipeline's results, a batch at a time."""
        parameters, context = self._parameters(), Context(self.engine, choose_device(self.device))
        masks = (_masks(frames, index, parameters.invert) for index, frames in enumerate(sequences))
        done = 0
        while batch := list(islice(masks, BATCH)):
            computed = pipeline.masks_to_signatures(join(batch), [parameters], context)
            if computed.skipped:
                row = min(computed.skipped)
                raise EmptySequenceError(f"Sequence {done + row}: {computed.skipped[row]}")
            done += len(batch)
            yield computed


@dataclass(eq=False, repr=False, kw_only=True)
class SignatureTransformer(_FromSilhouettes):
    """Sequences of silhouettes, as `read` gives them, to flat signatures (sequence, plane * 2 * 2 * windows).

    The parameters are those of `align` and `signatures`. With `normalize`, each of a signature's vectors has
    length 1, so that long and short sequences compare, and a dot product is the papers' sum of cosines.
    Without it they are the counts.
    """

    windows: int = 24
    normalize: bool = True

    def transform(self, X: Sequences) -> np.ndarray:
        parameters = self._parameters()
        rows = [row for computed in self._compute(X) for row in computed.derived[0]["signature"]]
        vectors = np.array(rows, float).reshape(len(rows), 2 * len(parameters.planes), 2 * parameters.windows)
        if self.normalize:
            vectors /= np.linalg.norm(vectors, axis=2, keepdims=True).clip(min=1)  # zeros stay zeros
        return vectors.reshape(len(rows), vectors.shape[1] * vectors.shape[2])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        parameters = self._parameters()
        entries = product(parameters.planes, (0, 1), range(parameters.windows), ("alive", "born"))
        return np.array([f"{plane}_h{order}_{kind}_{window}" for plane, order, window, kind in entries], object)


class BarcodeTransformer(_FromSilhouettes):
    """Sequences of silhouettes to their barcodes, each as `barcodes` gives it, with the figure's height as 1."""

    def transform(self, X: Sequences) -> list[Diagrams]:
        parameters = self._parameters()
        return [bars for computed in self._compute(X) for bars in Gait().diagrams(computed.shared, parameters)]


@dataclass(eq=False, repr=False)
class DiagramPicker(TransformerMixin, BaseEstimator):
    """Any method's barcodes to one diagram each: the list of (birth, death) arrays that GUDHI's vectorisers take.

    `name` is a plane or a series. Most vectorisers fail on a bar that never dies, and many of a walk's H1 bars
    are such. `infinite="cap"` ends them at `ceiling_`, the greatest finite level that `fit` saw under `name`, in
    any dimension; one born there or later is left out. "drop" leaves them all out, and "keep" does nothing.
    """

    name: str
    dimension: int = 0
    infinite: str = "cap"

    def fit(self, X: Iterable[Diagrams], y: Any = None) -> Self:
        if self.infinite not in INFINITE_RULES:
            raise InputError(f"infinite must be one of {', '.join(INFINITE_RULES)}, not {self.infinite!r}.")
        named = (np.asarray(bars) for diagrams in X for bars in self._dimensions(diagrams))
        self.ceiling_ = float(max((bars[np.isfinite(bars)].max(initial=0) for bars in named), default=0))
        return self

    def transform(self, X: Iterable[Diagrams]) -> list[np.ndarray]:
        check_is_fitted(self)
        return [self._apply_rule(np.array(self._dimensions(diagrams)[self.dimension], float)) for diagrams in X]

    def fit_transform(self, X: Iterable[Diagrams], y: Any = None) -> list[np.ndarray]:
        listed = list(X)  # fitting would use up a generator
        return self.fit(listed).transform(listed)

    def _dimensions(self, diagrams: Diagrams) -> Sequence[np.ndarray]:
        if not isinstance(diagrams, Mapping):
            raise InputError("DiagramPicker takes a list of what `barcodes` returns, one for each sequence.")
        if self.name not in diagrams:
            raise InputError(f"There is no diagram {self.name!r}. Choose from: {', '.join(diagrams)}.")
        if self.dimension not in range(len(diagrams[self.name])):
            raise InputError(f"dimension must be from 0 to {len(diagrams[self.name]) - 1}, not {self.dimension}.")
        return diagrams[self.name]

    def _apply_rule(self, bars: np.ndarray) -> np.ndarray:
        bars = bars.reshape(-1, 2)
        if self.infinite == "keep":
            return bars
        if self.infinite == "cap":
            bars[np.isinf(bars[:, 1]), 1] = self.ceiling_
        return bars[np.isfinite(bars[:, 1]) & (bars[:, 0] < bars[:, 1])]


def _masks(frames: Iterable[np.ndarray], index: int, invert: bool) -> Columns:
    try:
        return pipeline.frames_to_masks([np.asarray(frame) for frame in frames], invert=invert)
    except InputError as error:
        raise type(error)(f"Sequence {index}: {error}") from error
