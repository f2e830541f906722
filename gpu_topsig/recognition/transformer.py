"""scikit-learn transformers: silhouettes and shapes to features or barcodes, and barcodes to `gudhi.representations`.

This is the one module of `recognition` that is built on methods: it lies above them, and only adapts their pipelines.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpu_topsig.backend.devices import DeviceChoice, to_host
from gpu_topsig.backend.interchange import as_array
from gpu_topsig.columns import dense
from gpu_topsig.errors import InputError, require_choice
from gpu_topsig.gait.arrays import ALIGNMENT, Compute, map_sequences
from gpu_topsig.gait.matchers.signatures import Located
from gpu_topsig.gait.method import Gait, masks_to_located
from gpu_topsig.gait.parameters import MIRROR_RULES, GaitParameters, Part, Scale
from gpu_topsig.gait.signatures import LOCATED_SIZES
from gpu_topsig.methods.base import Computed, Context, NamedDiagrams
from gpu_topsig.methods.parameters import Parameters, documents
from gpu_topsig.recognition.matchers import matchers_for
from gpu_topsig.shape.arrays import for_each_mask
from gpu_topsig.shape.matchers import Pose, PoseOptions
from gpu_topsig.shape.method import Shape, mask_to_columns
from gpu_topsig.shape.parameters import ShapeParameters
from gpu_topsig.topology.cubical.engines import Transform
from gpu_topsig.topology.cubical.octants import VoxelKind
from gpu_topsig.topology.engines import Engine

Silhouettes: TypeAlias = Iterable[Iterable[np.ndarray]]
Diagrams: TypeAlias = Mapping[str, Sequence[np.ndarray]]
InfiniteRule: TypeAlias = Literal["cap", "drop", "keep"]


class _Stateless(TransformerMixin, BaseEstimator):
    def fit(self, X: object, y: object = None) -> Self:
        """Check the parameters, and return this transformer. It learns nothing from `X` or `y`."""
        self._parameters()
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _settings(self, kind: type[Parameters]) -> dict[str, object]:
        return {name: value for name, value in self.get_params().items() if name in kind.names()}

    @abstractmethod
    def _parameters(self) -> Parameters:
        """The method's parameters, checked."""


# scikit-learn wants each parameter kept under its own name and untouched, which is what a dataclass does.
@dataclass(eq=False, repr=False, kw_only=True)
class _FromSilhouettes(_Stateless):
    height: int = GaitParameters.height
    scale: Scale = GaitParameters.scale
    part: Part = GaitParameters.part
    mirror: str | bool = GaitParameters.mirror
    invert: bool = GaitParameters.invert
    least_quality: int = GaitParameters.least_quality
    engine: Engine = "fast"
    device: DeviceChoice = "auto"

    def _parameters(self) -> GaitParameters:
        parameters = GaitParameters.of(self._settings(GaitParameters))
        require_choice("mirror", parameters.mirror, MIRROR_RULES)
        Gait().check(parameters, self.engine)
        return parameters

    def _compute(self, sequences: Silhouettes, compute: Compute | None = None) -> Iterator[Computed]:
        """The results of `compute`, or else of the whole method, a batch at a time."""
        return map_sequences(compute or Gait().compute, sequences, self._parameters(), self.engine, self.device)


@documents(GaitParameters, only=ALIGNMENT)
@dataclass(eq=False, repr=False, kw_only=True)
class LocatedTransformer(_FromSilhouettes):
    """Turn sequences of silhouettes into located signatures, with one flat row for each.

    Parameters
    ----------
    {parameters}
    normalize : bool, default True
        Give the bands that the matcher `located` compares: blurred square roots of the counts, in which each
        band of the body has length 1. Otherwise the features are the counts.
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the events. Both give the same.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to compute.

    Examples
    --------
    >>> walk = ts.read("topsig-demo/walks/001/nm-01/090")
    >>> LocatedTransformer().fit_transform([walk]).shape
    (1, 5130)
    """

    normalize: bool = True

    def transform(self, X: Silhouettes) -> np.ndarray:
        """The features (sequence, feature), in float32, of the sequences `X`, each as `read` gives it."""
        results = self._compute(X, masks_to_located)
        batches = [self._features(dense(computed.shared["located"])) for computed in results]
        return np.concatenate([self._blank_features()[:0], *batches])

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The features' names, which only number them. `input_features` is ignored."""
        return np.array([f"located_{number}" for number in range(self._blank_features().size)], object)

    def _features(self, counts: np.ndarray) -> np.ndarray:
        if not self.normalize:
            return counts.reshape(len(counts), -1).astype(np.float32)
        matcher = Located(Gait(), self._parameters())
        maps = dense(matcher.prepare({"located": counts})["maps"])
        return matcher.strips(maps).reshape(len(counts), -1)

    def _blank_features(self) -> np.ndarray:
        return self._features(np.zeros((1, *LOCATED_SIZES.values()), np.int32))


@documents(GaitParameters, only=[*ALIGNMENT, "planes", "windows"])
@dataclass(eq=False, repr=False, kw_only=True)
class SignatureTransformer(_FromSilhouettes):
    """Turn sequences of silhouettes into the papers' signatures, with one flat row for each.

    Parameters
    ----------
    {parameters}
    normalize : bool, default True
        Give each of a signature's vectors length 1, so that long and short sequences compare, and a dot
        product is the papers' sum of cosines. Otherwise the features are the counts.
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the bars. Both give the same.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to compute.

    Examples
    --------
    >>> walk = ts.read("topsig-demo/walks/001/nm-01/090")
    >>> SignatureTransformer(windows=12).fit_transform([walk]).shape
    (1, 384)
    """

    planes: Sequence[str] = GaitParameters.planes
    windows: int = GaitParameters.windows
    normalize: bool = True

    def transform(self, X: Silhouettes) -> np.ndarray:
        """The features (sequence, plane * 2 * 2 * windows) of the sequences `X`, each as `read` gives it."""
        parameters = self._parameters()
        vector_count = 2 * len(parameters.planes)
        vector_length = 2 * parameters.windows
        counts = [row for computed in self._compute(X) for row in dense(computed.derived[0]["signature"])]
        vectors = np.array(counts, float).reshape(len(counts), vector_count, vector_length)
        if self.normalize:
            vectors /= np.linalg.norm(vectors, axis=2, keepdims=True).clip(min=1)  # zeros stay zeros
        return vectors.reshape(len(counts), vector_count * vector_length)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """A name such as `left_h0_born_3` for each feature. `input_features` is ignored."""
        parameters = self._parameters()
        entries = product(parameters.planes, (0, 1), range(parameters.windows), ("alive", "born"))
        return np.array([f"{plane}_h{order}_{kind}_{window}" for plane, order, window, kind in entries], object)


@documents(GaitParameters, only=[*ALIGNMENT, "planes"])
@dataclass(eq=False, repr=False, kw_only=True)
class BarcodeTransformer(_FromSilhouettes):
    """Turn sequences of silhouettes into their barcodes, with the stack's height as 1.

    Parameters
    ----------
    {parameters}
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the bars. Both give the same.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to compute.

    Examples
    --------
    >>> walk = ts.read("topsig-demo/walks/001/nm-01/090")
    >>> [diagrams] = BarcodeTransformer(planes=("left", "top")).fit_transform([walk])
    >>> list(diagrams)
    ['left', 'top']
    """

    planes: Sequence[str] = GaitParameters.planes

    def transform(self, X: Silhouettes) -> list[NamedDiagrams]:
        """For each of the sequences `X`, its barcodes as `barcodes` gives them."""
        parameters = self._parameters()
        return [bars for computed in self._compute(X) for bars in Gait().diagrams(computed.shared, parameters)]


@documents(ShapeParameters, only=["directions", "voxels", "levels"])
@dataclass(eq=False, repr=False, kw_only=True)
class ShapeTransformer(_Stateless):
    """Turn masks of two or three axes into a shape matcher's features, with one flat row for each.

    Parameters
    ----------
    matcher : {'persistence', 'euler'}, default 'persistence'
        Whose features to give.
    pose : {'any', 'fixed'}, default 'any'
        With 'any', a turned or mirrored shape has nearly the same features. With 'fixed', each direction has its own.
    {parameters}
    normalise : bool, default True
        Whether to ignore a shape's size and place. Otherwise the features end with its size and, in a fixed pose, its
        middle along each direction.
    spacing : tuple of float, optional
        The distance between voxels along each axis, for all the masks. By default it is 1.
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the bars. Both give the same.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to compute.

    Examples
    --------
    >>> cup = np.array([[1, 0, 1], [1, 0, 1], [1, 1, 1]])
    >>> ShapeTransformer().fit_transform([cup, cup.T]).shape
    (2, 2496)
    """

    matcher: str = "persistence"
    pose: Pose = PoseOptions.pose
    directions: int = ShapeParameters.directions
    voxels: VoxelKind = ShapeParameters.voxels
    levels: int = ShapeParameters.levels
    normalise: bool = ShapeParameters.normalise
    spacing: Sequence[float] | None = None
    engine: Engine = "fast"
    device: DeviceChoice = "auto"

    def transform(self, X: Iterable[ArrayLike]) -> np.ndarray:
        """The features (shape, feature), in float32, of the masks `X`, each as `pht` takes it."""
        parameters = self._parameters()
        matcher = matchers_for(Shape())[self.matcher](Shape(), parameters, PoseOptions(self.pose))
        masks = [as_array(mask) for mask in X]
        if not any(mask.ndim > 1 for mask in masks):
            raise InputError("ShapeTransformer takes a list of masks, each of two or three axes.")

        def features(shape: Transform) -> np.ndarray | None:
            stored = mask_to_columns(
                to_host(shape.mask), shape.spacing, parameters, Context(shape.engine, shape.device)
            )
            return matcher.vectors(matcher.prepare(stored))

        how = (self.directions, self.voxels, self.spacing, self.device, self.engine)
        return np.concatenate(for_each_mask(features, masks, *how, threads=None))

    def _parameters(self) -> ShapeParameters:
        require_choice("matcher", self.matcher, matchers_for(Shape()))
        require_choice("pose", self.pose, get_args(Pose))
        return ShapeParameters.of(self._settings(ShapeParameters) | {"spacing": ()})


@dataclass(eq=False, repr=False)
class DiagramPicker(TransformerMixin, BaseEstimator):
    """Take one diagram from each sequence's barcodes, of any method, in the form that GUDHI's vectorisers take.

    Parameters
    ----------
    name : str
        The plane or the series.
    dimension : int, default 0
        The dimension of homology.
    infinite : {'cap', 'drop', 'keep'}, default 'cap'
        What becomes of bars that never die, on which most vectorisers fail. 'cap' ends them at `ceiling_`,
        and leaves out any born there or later. 'drop' leaves them all out, and 'keep' does nothing.

    Attributes
    ----------
    ceiling_ : float
        The greatest finite level that `fit` saw under `name`, in any dimension.

    Examples
    --------
    >>> barcodes = {"left": [np.array([[0, np.inf], [1, 3]])]}
    >>> DiagramPicker("left").fit_transform([barcodes])[0].tolist()
    [[0.0, 3.0], [1.0, 3.0]]
    """

    name: str
    dimension: int = 0
    infinite: InfiniteRule = "cap"

    def fit(self, X: Iterable[Diagrams], y: object = None) -> Self:
        """Find `ceiling_` from each sequence's barcodes in `X`, and return this transformer. `y` is ignored."""
        require_choice("infinite", self.infinite, get_args(InfiniteRule))
        named = (np.asarray(bars) for diagrams in X for bars in self._dimensions(diagrams))
        greatest_levels = (bars[np.isfinite(bars)].max(initial=0) for bars in named)
        self.ceiling_ = float(max(greatest_levels, default=0))
        return self

    def transform(self, X: Iterable[Diagrams]) -> list[np.ndarray]:
        """One array (bar, 2) of births and deaths from each sequence's barcodes in `X`."""
        check_is_fitted(self)
        return [self._apply_rule(self._dimensions(diagrams)[self.dimension]) for diagrams in X]

    def fit_transform(self, X: Iterable[Diagrams], y: object = None) -> list[np.ndarray]:
        """`fit` on `X` and then `transform` it, even if it can be gone through only once. `y` is ignored."""
        listed = list(X)
        return self.fit(listed).transform(listed)

    def _dimensions(self, diagrams: Diagrams) -> Sequence[np.ndarray]:
        if not isinstance(diagrams, Mapping):
            raise InputError("DiagramPicker takes a list of what `barcodes` returns, one for each sequence.")
        if self.name not in diagrams:
            raise InputError(f"There is no diagram {self.name!r}. Choose from: {', '.join(diagrams)}.")
        if self.dimension not in range(len(diagrams[self.name])):
            raise InputError(f"dimension must be from 0 to {len(diagrams[self.name]) - 1}, not {self.dimension}.")
        return diagrams[self.name]

    def _apply_rule(self, diagram: np.ndarray) -> np.ndarray:
        bars = np.array(diagram, float).reshape(-1, 2)
        if self.infinite == "keep":
            return bars
        births, deaths = bars.T
        if self.infinite == "cap":
            deaths[np.isinf(deaths)] = self.ceiling_
        return bars[np.isfinite(deaths) & (births < deaths)]
