"""Looks over a whole store: its features, a map of it, and what is probably wrong in it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gpu_topsig.api.stores.opened import OpenedStore
from gpu_topsig.backend.devices import DeviceChoice

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.recognition.matchers import MatcherChoice


class Exploring(OpenedStore):
    """The methods that show a data set as a whole."""

    def features(
        self,
        where: Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        **choice: Any,
    ) -> xr.DataArray:
        """Give each sequence's vector as a matcher sees it, ready for scikit-learn, UMAP or PyTorch.

        A sequence whose direction is unknown is mirrored if that makes it face as the store's others do.

        Parameters
        ----------
        where : filter, optional
            Give only these sequences. By default, all that have results.
        matcher, options
            As for `query`. A matcher that has no vectors, such as `bottleneck`, is refused.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        xarray.DataArray of float32, shape (sequence, feature)
            Its coordinates are the ids and the labels, and its `values` are a NumPy array.

        Examples
        --------
        >>> features = ts.open_store("topsig-demo/walks.zarr").features({"take": "01"}, matcher="angle")
        >>> features.shape, features["subject"].values.tolist()
        ((4, 768), ['001', '002', '003', '004'])
        """
        from gpu_topsig.recognition.features import feature_array

        return feature_array(*self._with_matcher(choice, matcher, options, "cpu"), where)

    def map(
        self,
        where: Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        perplexity: float | None = None,
        seed: int = 0,
        device: DeviceChoice = "auto",
        **choice: Any,
    ) -> pd.DataFrame:
        """Lay the sequences out in a plane, by t-SNE on a matcher's own distances. `plots.map` draws the result.

        It takes up to 20,000 sequences, or 2,000 with a matcher of barcodes.

        Parameters
        ----------
        where : filter, optional
            Map only these sequences. By default, all that have results.
        matcher, options, device
            As for `query`.
        perplexity : float, optional
            About how many neighbours each sequence keeps near it. By default 30, or a quarter of a small store.
        seed : int, default 0
            Chooses where the points start. The same seed gives the same map, on one machine with as many threads.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        pandas.DataFrame
            A row for each sequence, by id: its place "x" and "y", its labels and its facts.

        Examples
        --------
        >>> points = ts.open_store("topsig-demo/walks.zarr").map()
        >>> len(points), list(points)[:3]
        (16, ['x', 'y', 'subject'])
        """
        from gpu_topsig.recognition.maps import map_table

        return map_table(*self._with_matcher(choice, matcher, options, device), where, perplexity, seed)

    def mistakes(
        self,
        where: Filter = None,
        *,
        target: str | None = None,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        device: DeviceChoice = "auto",
        **choice: Any,
    ) -> pd.DataFrame:
        """List what is probably wrong in the data set: twins, wrong labels, inputs of poor quality, and outliers.

        A sequence is compared with those of its own `view`, and judged by what is usual in its `condition`. A view may
        have up to 50,000 sequences, or 2,000 with a matcher of barcodes.

        Parameters
        ----------
        where : filter, optional
            Look only at these sequences.
        target : str, optional
            The label to check. By default it is "action" if the store has several actions, and otherwise "subject".
        matcher, options, device
            As for `query`.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        pandas.DataFrame
            A row for each mistake, by kind and then with the clearest first. A label whose score chance could explain
            is only "doubtful", and comes last. The columns are "rank", "sequence", "kind", the "label" that it has, the
            one "suggested", the sequence that it is most "like", a "score" in standard deviations beyond what is usual,
            and the "reason" in words.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").mistakes().empty
        True
        """
        from gpu_topsig.recognition.mistakes import mistake_table

        return mistake_table(*self._with_matcher(choice, matcher, options, device), target, where)
