"""Which joint is which, across the names that skeletons and marker sets give them."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError

Named = dict[str, int]  # columns by name


def _both_sides(middle: str, side: str, left: str, right: str) -> tuple[str, ...]:
    return (*middle.split(), *side.replace("*", left).split(), *side.replace("*", right).split())


BODY = _both_sides("pelvis neck head", "*_shoulder *_elbow *_wrist *_hip *_knee *_ankle *_toe", "left", "right")

# The joints of `BODY` in each family of skeletons, without case or punctuation. Only a whole family is believed,
# since one's "LeftShoulder" is another's collarbone.
SKELETONS = (
    tuple(name.replace("_", "") for name in BODY),
    _both_sides("root thorax upperneck", "*clavicle *humerus *radius *hipjoint *femur *tibia *foot", "l", "r"),
    _both_sides("hips neck head", "*arm *forearm *hand *upleg *leg *foot *toebase", "left", "right"),
    _both_sides("hips neck head", "*shoulder *elbow *wrist *hip *knee *ankle *toe", "left", "right"),
    _both_sides("hips neck head", "*shoulder *elbow *wrist *hip *knee *ankle *ankleend", "left", "right"),
    _both_sides("pelvis neck head", "*shoulder *elbow *wrist *hip *knee *ankle *foot", "left", "right"),
)
HIPS = ("*hip", "*asi", "*asis", "*ias", "*fwt", "asis*", "hip*")  # joints, or markers on the front of the pelvis
_OF_BODY = "body:"  # no name has a colon once its prefix is gone


def name_joints(joints: Sequence[str], seen: np.ndarray, in_space: bool) -> Named:
    """The labelled joints that were ever seen, in lower case, and the joints of `BODY` if the skeleton is a known one.

    A prefix, as in `Anna:LASI`, is dropped where that leaves the name distinct.
    """
    whole = {column: " ".join(joints[column].lower().split()) for column in np.flatnonzero(seen).tolist()}
    whole = {column: name for column, name in whole.items() if not re.fullmatch(r"(\*\d+)?", name)}  # unlabelled
    if not whole:
        raise EmptySequenceError("None of its joints is ever seen.")
    short = Counter(name.rpartition(":")[2] for name in whole.values())
    named: Named = {}
    for column, name in whole.items():
        name = name.rpartition(":")[2] if short[name.rpartition(":")[2]] == 1 else name.replace(":", "/")
        if named.setdefault(name, column) != column:
            raise InputError(f"Two of its joints are named {joints[column]!r}.")
    plain = _plain(named)
    for skeleton in SKELETONS if in_space else ():
        if plain.keys() >= set(skeleton):
            return named | {_OF_BODY + part: plain[name] for part, name in zip(BODY, skeleton, strict=True)}
    return named


def choose_joints(named: Named, wanted: Sequence[str]) -> Named:
    """In order of name. "auto" is the joints of `BODY` in a known skeleton, and otherwise the same as "all"."""
    own = {name: column for name, column in named.items() if not name.startswith(_OF_BODY)}
    body = {name.removeprefix(_OF_BODY): column for name, column in named.items() if name not in own}
    if list(wanted) in (["auto"], ["all"]):
        return dict(sorted((body if body and wanted[0] == "auto" else own).items()))
    known = own | body
    names = sorted(
        {name if (name := n.lower().replace(":", "/")) in known else n.lower().rpartition(":")[2] for n in wanted}
    )
    if lacking := [name for name in names if name not in known]:
        raise InputError(f"It has no joint {', '.join(lacking)}. Its joints are {', '.join(known)}.")
    return {name: known[name] for name in names}


def find_hips(named: Named) -> list[int]:
    """The columns of the left and right hips, if it has them."""
    if _OF_BODY + "pelvis" in named:
        return [named[f"{_OF_BODY}{side}_hip"] for side in ("left", "right")]
    plain = _plain(named)
    pairs = ([hip.replace("*", side) for side in sides] for hip in HIPS for sides in (("left", "right"), ("l", "r")))
    return next(([plain[name] for name in pair] for pair in pairs if plain.keys() >= set(pair)), [])


def find_legs(named: Named) -> list[int]:
    """The columns of the left hip, knee and ankle and then the right ones, in a known skeleton."""
    names = [f"{_OF_BODY}{side}_{joint}" for side in ("left", "right") for joint in ("hip", "knee", "ankle")]
    return [named[name] for name in names if name in named]


def _plain(named: Named) -> Named:
    return {re.sub(r"[\W_]", "", name): column for name, column in named.items()}
