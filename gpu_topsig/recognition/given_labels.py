"""Labels that come with arrays in memory, turned into the table of text that a store would have."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpu_topsig.errors import InputError

# A table, its columns by name, or each sequence's subject.
LabelsGiven: TypeAlias = pd.DataFrame | Mapping[str, ArrayLike] | ArrayLike | None

MAX_NAMED = 8


def labels_for(vectors: Any, labels: LabelsGiven) -> pd.DataFrame:
    """The labels as text, in the order of the vectors. Where both have ids, those pair them."""
    own = _own_labels(vectors)
    if labels is None:
        if own is None or own.columns.empty:
            raise InputError("Give the labels too: a DataFrame with a row for each vector, or a list of subjects.")
        return labels_as_text(own)
    table = _as_table(labels)
    if own is None or not _has_ids(own):
        return labels_as_text(table)
    ids = own.index.map(str)
    if not _has_ids(table) and len(table) == len(ids) and set(ids) != set(table.index.map(str)):
        return labels_as_text(table.set_axis(ids))
    texts = labels_as_text(table)
    unlabelled = ids.difference(texts.index, sort=False).tolist()
    if unlabelled:
        raise InputError(f"The labels have no row for these ids of the vectors: {some_of(unlabelled)}.")
    return labels_as_text(texts.loc[ids])


def labels_as_text(labels: pd.DataFrame) -> pd.DataFrame:
    """Ids, names and values as text, which is empty where a value is missing."""
    texts = labels.astype(object).map(lambda value: "" if pd.isna(value) else str(value))
    texts.index = pd.Index([str(id) for id in labels.index], name="sequence")
    repeated = texts.index[texts.index.duplicated()].unique().tolist()
    if repeated:
        raise InputError(f"The index gives the ids, which must differ. These are repeated: {some_of(repeated)}.")
    return texts.rename(columns=str).rename(columns={"status": "label_status"})


def some_of(ids: Sequence[str]) -> str:
    """The first few ids, for a message."""
    more = f" and {len(ids) - MAX_NAMED:,} more" if len(ids) > MAX_NAMED else ""
    return ", ".join(ids[:MAX_NAMED]) + more


def _as_table(labels: LabelsGiven) -> pd.DataFrame:
    if isinstance(labels, pd.DataFrame):
        return labels
    if isinstance(labels, pd.Series):
        return labels.to_frame("subject" if labels.name is None else labels.name)
    columns = labels if isinstance(labels, Mapping) else {"subject": np.asarray(labels, object)}
    try:
        return pd.DataFrame(columns)
    except ValueError as error:
        raise InputError(f"Each label needs one value for each sequence. {error}.") from error


def _own_labels(vectors: Any) -> pd.DataFrame | None:
    """The ids of a DataFrame's or an xarray's rows, with any labels that the xarray has for them."""
    if isinstance(vectors, pd.DataFrame | pd.Series):
        return pd.DataFrame(index=vectors.index)
    if not getattr(vectors, "dims", ()):
        return None
    rows = vectors.dims[0]
    along_rows = {name: values for name, values in vectors.coords.items() if values.dims == (rows,) and name != rows}
    return pd.DataFrame({name: values.to_numpy() for name, values in along_rows.items()}, vectors.get_index(rows))


def _has_ids(table: pd.DataFrame) -> bool:
    """Whether its index says more than each row's position."""
    return not table.index.equals(pd.RangeIndex(len(table)))
