"""The one place where a clip is mended, whichever tracker made it. A sound clip passes through unchanged.

`clean` finds the take, puts back exchanged legs, follows a walker's distance and fills gaps. What cannot be mended
with confidence is refused. Positions are arrays (frame, joint, coordinate), with NaN where a joint is not seen.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from gpu_topsig.attractor.joints import ARM, BONES, LEG, SIDES, Joints, find_joints, is_open_choice
from gpu_topsig.attractor.motion import NO_PARENT, Motion, body_size
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.errors import EmptySequenceError, InputError

# Typical changes in a bone's length, as shares of it. Independent random points give about 0.3 and 0.4.
MAX_STRETCH = 0.25  # from its usual length
MAX_FLICKER = 0.25  # from one frame to the next

# A pose at rest ends in a step that its owner could not have made.
MIN_JUMP = 0.1  # of the body's size
MIN_JUMP_RATIO = 3  # against the steps that follow it
FOLLOWING_STEPS = 9
STRAIGHT = 0.95  # a limb whose ends are this share of its length apart is bent by under 40 degrees

STRIDE = 1.5  # seconds, over which the limbs' foreshortening evens out
MIN_RECEDING = 1.2  # the ratio of a body's sizes in a picture that turning and bending do not explain

MIN_SWAP_RATE = 10  # frames a second; with fewer, a true stride is a series of jumps
TOGETHER = 0.1  # in legs: a left and a right joint that are nearer may be one joint, found twice
SWAP_COST = 0.3  # the jolt that each exchange must explain, in legs; a true crossing makes less
DOUBT_COST = 0.6  # the same for each second in which the tracker is overruled
MIN_CURE = 1.5  # how many times smoother one more exchange must make a jump, to show that it is one
MAX_SWAPPED = 1 / 3  # the share of frames beyond which the tracker's majority no longer says which leg is left
AS_THEY_ARE = "Correct the file, or set mend_legs=false to take them as they are."

MAX_TRIMMED = 0.25  # the share of a clip that may be cut from its ends though some of a body is in view


@dataclass
class Repairs:
    """What was mended. Each is a column of the store's table."""

    filled: int = 0  # positions of single joints that were gaps
    trimmed: int = 0  # frames cut from the ends, for lack of the subject
    lost: int = 0  # joints left out for their gaps
    joined: int = 0  # breaks in the person's track that were closed
    swapped: int = 0  # frames in which the legs were put back
    t_pose: int = 0  # frames of a pose at rest that came before the take
    rescaled: int = 0  # the per cent by which the body's size in the picture varied, if that was evened out


class Cleaned(NamedTuple):
    """A mended clip."""

    positions: np.ndarray  # with no gap in a point that is wanted, or in hips or legs
    joints: Joints
    repairs: Repairs


def clean(motion: Motion, parameters: AttractorParameters) -> Cleaned:
    """The clip, mended. Plain series only have their gaps filled."""
    rate = motion.rate or parameters.rate
    named = find_joints(motion)
    positions = np.where(motion.seen[..., None], motion.positions, np.nan)  # a copy, which is mended in place
    repairs = Repairs(joined=motion.joined)
    start, stop = 0, len(positions)

    if motion.has_joints:
        is_rig = max(motion.parents, default=NO_PARENT) > NO_PARENT
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the median of no values is NaN
            start, stop = _frames_with_subject(motion.seen, named)
            if named.is_skeleton:
                _require_a_body(positions[start:stop], named)
            repairs.t_pose = _frames_at_rest(positions[start:stop], named, is_rig)
            start += repairs.t_pose
            take = positions[start:stop]
            sizes = _sizes_in_picture(take, named, rate)
            if parameters.mend_legs and not is_rig and rate >= MIN_SWAP_RATE:  # a rig's legs are attached
                repairs.swapped = _put_back_legs(take, named, sizes, rate)
            if parameters.frame == parameters.scale == "body":
                repairs.rescaled = _follow_distance(take, named, sizes)

    seen = replace(motion, positions=positions).seen
    max_gap = round(parameters.max_gap * rate)  # in frames
    if is_open_choice(parameters.joints):
        joints = _usable_joints(seen[start:stop], named, parameters, max_gap)
    else:  # a joint that was asked for by name is never left out for its gaps
        joints = named.without(seen.sum(axis=0) == 0)
    repairs.lost = len(named.choose(parameters.joints)) - len(joints.choose(parameters.joints))

    needed = joints.points_needed(parameters)
    entering, leaving = _frames_out_of_view(seen[start:stop, needed], max_gap)
    start += entering
    take = positions[start : stop - leaving]
    repairs.trimmed = len(positions) - len(take) - repairs.t_pose
    repairs.filled = sum(_fill(take[:, point], motion.joints[point], start, max_gap) for point in needed)
    return Cleaned(take, joints, repairs)


# Finding the take


def _frames_with_subject(seen: np.ndarray, joints: Joints) -> tuple[int, int]:
    """From the first to the last frame that has half of the labelled joints that a good frame has."""
    counts = seen[:, [point for (point,) in joints.own.values()]].sum(axis=1)
    present = np.flatnonzero(2 * counts >= np.percentile(counts[counts > 0], 90))
    return int(present[0]), int(present[-1]) + 1


def _require_a_body(positions: np.ndarray, joints: Joints) -> None:
    """Refuse a skeleton if nothing moves, or if its limbs keep no length."""
    if not (np.fmax.reduce(positions) > np.fmin.reduce(positions)).any():
        raise EmptySequenceError("None of its joints ever moves.")
    changes = []  # each bone's typical stretch and flicker
    for lengths in _lengths(positions, [joints.standard[near] + joints.standard[far] for near, far in BONES]).T:
        known = lengths[np.isfinite(lengths) & (lengths > 0)]
        if len(known) > 1:
            shares = known / np.median(known)
            changes.append((np.median(abs(shares - 1)), np.median(abs(np.diff(shares)))))
    stretch, flicker = np.median(changes, axis=0) if changes else (0, 0)
    in_space = positions.shape[2] == 3  # in a picture, a limb shortens as it turns
    if flicker > MAX_FLICKER or (in_space and stretch > MAX_STRETCH):
        raise EmptySequenceError(
            f"It is not a body: its limbs change in length by {max(stretch, flicker):.0%} in a typical frame. "
            "Check the order of its joints (skeleton) and of its axes (time_axis)."
        )


def _lengths(positions: np.ndarray, ends: list[tuple[int, ...]]) -> np.ndarray:
    """The distance (frame, pair) between each pair of points."""
    return np.linalg.norm(np.diff(positions[:, ends], axis=2), axis=3)[..., 0]


def _frames_at_rest(positions: np.ndarray, joints: Joints, is_rig: bool) -> int:
    """How many frames show poses, such as a T, that are held without moving and then give way to the take in one jump.

    A tracker's first frames may jump too, so unless a rig made them, the arms must also be held out.
    """
    steps = np.fmax.reduce(np.linalg.norm(np.diff(positions, axis=0), axis=2), axis=1)  # of the fastest joint
    moves = np.flatnonzero(steps > 0)
    count = 0
    for index, frame in enumerate(moves[:-1]):
        following = steps[moves[index + 1 :][:FOLLOWING_STEPS]]
        is_jump = steps[frame] > max(MIN_JUMP * body_size(positions[frame]), MIN_JUMP_RATIO * np.median(following))
        if not (is_jump and (is_rig or _has_arms_out(positions[frame], joints))):
            break
        count = int(frame) + 1
    return count


def _has_arms_out(pose: np.ndarray, joints: Joints) -> bool:
    """Whether both arms are straight, and point well away from each other, as in a T or an A."""
    if not joints.is_skeleton:
        return False
    arms = pose[[joints.pairs(part)[0] for part in ARM], :]  # (joint, side, coordinate)
    lengths = np.linalg.norm(np.diff(arms, axis=0), axis=2).sum(axis=0)
    left, right = (arms[2] - arms[0]) / lengths[:, None]
    return bool(np.linalg.norm([left, right], axis=1).min() > STRAIGHT and np.linalg.norm(left - right) > 1)


# A walker's distance from the camera


def _sizes_in_picture(positions: np.ndarray, joints: Joints, rate: float) -> np.ndarray:
    """The body's size in each frame, against its usual one. It is 1 in space, and wherever it hardly changes."""
    unchanging = np.ones(len(positions))
    if positions.shape[2] == 3 or not joints.legs():
        return unchanging
    bones = BONES + [(f"{side}_shoulder", f"{side}_hip") for side in SIDES]
    standard = joints.standard
    ends = [standard[near] + standard[far] for near, far in bones if near in standard and far in standard]
    lengths = _lengths(positions, ends + joints.pairs("shoulder") + joints.pairs("hip"))
    depths = 1 / np.nanmedian(lengths / np.nanmedian(lengths, axis=0), axis=1)  # few bones are foreshortened at once
    known = np.flatnonzero(np.isfinite(depths))
    if len(known) < 3:
        return unchanging
    from scipy.signal import savgol_filter

    # A steady walk changes the depth steadily, so fitting lines to it is exact up to the clip's ends.
    depths = np.interp(np.arange(len(depths)), known, depths[known])
    half_window = min(round(STRIDE * rate / 2) or 1, (len(depths) - 1) // 2)
    depths = savgol_filter(depths, 2 * half_window + 1, polyorder=1)

    # Distance shrinks every bone, whereas someone who bends or lies down has some that keep their lengths.
    when_nearest = np.nanmedian(lengths[depths <= np.percentile(depths, 10)], axis=0)
    when_farthest = np.nanmedian(lengths[depths >= np.percentile(depths, 90)], axis=0)
    all_shrink = np.nanpercentile(when_nearest / when_farthest, 10) > MIN_RECEDING
    return 1 / depths if depths.min() > 0 and all_shrink else unchanging


def _follow_distance(positions: np.ndarray, joints: Joints, sizes: np.ndarray) -> int:
    """Bring each frame to the usual size, about the point on the horizon that the hips shrink towards.

    It returns by how many per cent the largest size passes the smallest.
    """
    if not joints.hips or np.ptp(sizes) == 0:
        return 0
    hips = positions[:, [hip[0] for hip in joints.hips]].mean(axis=1)
    known = np.isfinite(hips).all(axis=1)
    (vanishing_point, _), *_ = np.linalg.lstsq(np.column_stack([np.ones(len(sizes)), sizes])[known], hips[known])
    positions[:] = (positions - vanishing_point) / sizes[:, None, None]
    return round(100 * (sizes.max() / sizes.min() - 1))


# Exchanged legs


def _put_back_legs(positions: np.ndarray, joints: Joints, sizes: np.ndarray, rate: float) -> int:
    """Exchange left and right where that makes the legs' paths smoother, and count those frames."""
    shoulders, hips, knees, ankles = (joints.pairs(part) for part in ("shoulder", *LEG))
    if not (hips and knees and ankles):
        return 0
    feet = ankles + joints.feet  # toes move with their ankles, but are too noisy to judge by
    bones = np.linalg.norm(np.diff(positions[:, hips + knees + ankles], axis=1), axis=3)  # (frame, bone, side)
    leg_lengths = sizes * np.nanmedian(bones.sum(axis=1) / sizes[:, None])
    in_picture = positions.shape[2] == 2
    if not in_picture and shoulders and _exchanged_frames(positions[:, shoulders], leg_lengths, rate).any():
        return 0  # a depth camera took the front for the back, and putting back the legs would twist the body

    is_swapped = np.zeros(positions.shape[:2], bool)

    def put_back(moved: list[tuple[int, ...]], judged_by: list[tuple[int, ...]]) -> None:
        frames = np.flatnonzero(_exchanged_frames(positions[:, judged_by], leg_lengths, rate))[:, None, None]
        positions[frames, moved] = positions[frames, np.flip(moved, axis=1)]
        is_swapped[frames, moved] ^= True

    put_back(knees + feet, judged_by=knees + ankles)
    if is_swapped.any():  # hips alone are too near each other to be sure of
        put_back(hips, judged_by=hips)
    if in_picture:  # each joint is then found by itself, and may be mixed up by itself
        put_back(knees, judged_by=knees)
        put_back(feet, judged_by=ankles)
        for frame, side in _found_twice(positions[:, ankles[0]] / leg_lengths.mean()):
            positions[frame, [pair[side] for pair in knees + feet]] = np.nan

    swapped = int(is_swapped.any(axis=1).sum())
    if swapped > MAX_SWAPPED * len(positions):
        raise InputError(
            f"Its left and right legs seem to be swapped in {swapped:,} of {len(positions):,} frames, "
            f"which is too many to tell which is which. {AS_THEY_ARE}"
        )
    return swapped


def _found_twice(ankles: np.ndarray) -> np.ndarray:
    """Each frame and side at which an ankle (frame, side, coordinate) jumps onto the other's path, and back."""
    expected = (ankles[:-2] + ankles[2:]) / 2
    from_own_path = np.linalg.norm(ankles[1:-1] - expected, axis=2)
    from_other_path = np.linalg.norm(ankles[1:-1] - expected[:, ::-1], axis=2)
    return np.argwhere((from_own_path > 2 * TOGETHER) & (from_other_path < TOGETHER)) + np.array([1, 0])


def _exchanged_frames(pairs: np.ndarray, leg_lengths: np.ndarray, rate: float) -> np.ndarray:
    """For each frame, whether to exchange the sides of these joints (frame, pair, side, coordinate).

    Where legs truly cross they keep their speeds, and where their names cross they jump or bounce. So this finds the
    frames that leave the least jolting. Only frames in which left and right are apart can show that.
    """
    spans = np.linalg.norm(np.diff(pairs, axis=2) / leg_lengths[:, None, None, None], axis=3)
    frames = np.flatnonzero((spans > TOGETHER).any(axis=(1, 2)))
    is_whole = np.isfinite(pairs).all(axis=(2, 3), keepdims=True)
    jolts = _jolts(np.where(is_whole, pairs, np.nan)[frames], frames, leg_lengths[frames])

    smoothest = jolts.min(axis=(1, 2))
    flip_cost = max(SWAP_COST, 2 * np.median(smoothest))  # so that noise explains nothing
    if not (2 * (jolts[:, 0, 0] - smoothest) > flip_cost).any():  # a flip eases only two frames
        return np.zeros(len(pairs), bool)
    exchanged = _smoothest_exchanges(jolts, flip_cost, frame_cost=DOUBT_COST / rate)
    _require_no_jump_left(jolts, exchanged, flip_cost, frames)
    return np.interp(np.arange(len(pairs)), frames, exchanged) > 0.5


def _jolts(pairs: np.ndarray, frames: np.ndarray, leg_lengths: np.ndarray) -> np.ndarray:
    """The change in the joints' velocities, in legs, at each frame but the first and the last.

    It is (frame, flip in, flip out), where a flip is 1 if left and right are exchanged on the way into the frame,
    or on the way out of it, and else 0.
    """
    before, now, after = pairs[:-2], pairs[1:-1], pairs[2:]
    intervals = np.diff(frames)[:, None, None, None]
    jolts = np.zeros((len(now), 2, 2))
    for flip_in, flip_out in product((0, 1), repeat=2):
        velocity_in = (now - np.roll(before, flip_in, axis=2)) / intervals[:-1]
        velocity_out = (np.roll(after, flip_out, axis=2) - now) / intervals[1:]
        changes = np.linalg.norm((velocity_out - velocity_in) / leg_lengths[1:-1, None, None, None], axis=3)
        jolts[:, flip_in, flip_out] = np.nanmean(changes.sum(axis=2), axis=1)
    return np.nan_to_num(jolts)


def _smoothest_exchanges(jolts: np.ndarray, flip_cost: float, frame_cost: float) -> list[int]:
    """1 for each frame to exchange, and else 0, so that the jolts and the costs sum to least (Viterbi's algorithm).

    A frame's state is whether it is exchanged, and whether that is a flip from the frame before.
    """
    states = [(0, 0), (0, 1), (1, 0), (1, 1)]
    # The search starts at the second frame, so the cost of the first is added here.
    totals = {(swap, flip): flip_cost * flip + frame_cost * (swap + (swap ^ flip)) for swap, flip in states}
    choices = []  # for each frame and state, the best total up to the frame before, and that frame's flip
    for jolt in jolts.tolist():
        best = {
            (swap, flip): min((totals[swap ^ flip, earlier] + jolt[earlier][flip], earlier) for earlier in (0, 1))
            for swap, flip in states
        }
        totals = {(swap, flip): best[swap, flip][0] + flip_cost * flip + frame_cost * swap for swap, flip in states}
        choices.append(best)

    swap, flip = min(states, key=totals.__getitem__)
    backwards = [swap]
    for best in reversed(choices):
        swap, flip = swap ^ flip, best[swap, flip][1]
        backwards.append(swap)
    return [swap ^ flip, *reversed(backwards)]


def _require_no_jump_left(jolts: np.ndarray, exchanged: list[int], flip_cost: float, frames: np.ndarray) -> None:
    """A jump that only one more flip would cure means that the names stay exchanged, for too long to overrule."""
    flips = abs(np.diff(exchanged))
    rows, flips_in, flips_out = np.arange(len(jolts)), flips[:-1], flips[1:]
    remaining = jolts[rows, flips_in, flips_out]
    if_flipped = jolts[rows, flips_in, 1 - flips_out][:-1] + jolts[rows, 1 - flips_in, flips_out][1:]
    jumps = frames[2:-1][remaining[:-1] + remaining[1:] > MIN_CURE * (flip_cost + if_flipped)]
    if len(jumps):
        raise InputError(
            f"Its left and right legs seem to be swapped for good at frame {jumps[0] + 1:,}. {AS_THEY_ARE}"
        )


# Gaps


def _usable_joints(seen: np.ndarray, named: Joints, parameters: AttractorParameters, max_gap: int) -> Joints:
    """The joints less those with gaps that cannot be filled. Any such that stay will fail the clip, by name."""
    if seen.all():
        return named

    def has_long_gap(columns: Iterable[np.ndarray]) -> np.ndarray:
        return np.array([_longest_gap(column)[1] > max_gap for column in columns])

    is_rare = 2 * seen.sum(axis=0) < seen.any(axis=1).sum()
    joints = named.without(~seen.any(axis=0) | (is_rare & has_long_gap(seen.T)))
    if not joints.choose(parameters.joints):
        raise EmptySequenceError("Each of its joints is missing from most of its frames.")

    # A joint that is hidden in mid-clip cannot be saved by cutting the ends, so it has no say in that.
    hidden = has_long_gap(map(np.trim_zeros, seen.T))
    entering, leaving = _frames_out_of_view(seen[:, joints.without(hidden).points_needed(parameters)], max_gap)
    hidden |= has_long_gap(seen[entering : len(seen) - leaving].T)
    fewer = joints.without(hidden)
    keeps_most = 2 * len(fewer.choose(parameters.joints)) > len(joints.choose(parameters.joints))
    return fewer if keeps_most and fewer.basis == joints.basis else joints


def _frames_out_of_view(seen: np.ndarray, max_gap: int) -> tuple[int, int]:
    """How many frames to cut from each end, where the subject takes over `max_gap` to enter or to leave."""

    def until_all_are_seen(frames: np.ndarray) -> int:
        count = int(frames.argmax(axis=0).max(initial=0))
        return count if count > max_gap else 0

    entering, leaving = until_all_are_seen(seen), until_all_are_seen(seen[::-1])
    are_empty = not seen[:entering].any() and not seen[len(seen) - leaving :].any()
    return (entering, leaving) if are_empty or entering + leaving <= MAX_TRIMMED * len(seen) else (0, 0)


def _fill(path: np.ndarray, name: str, first_frame: int, max_gap: int) -> int:
    """Fill the gaps in one point's path (frame, coordinate) along straight lines, and count the frames filled."""
    seen = np.isfinite(path).all(axis=1)
    if seen.all():
        return 0
    start, length = _longest_gap(seen)
    if length > max_gap or length == len(path):
        raise InputError(
            f"{name} is missing for {length:,} frames from frame {first_frame + start + 1:,}, "  # users count from 1
            f"and at most {max_gap:,} are filled. Raise max_gap, or set joints."
        )
    for coordinate in path.T:
        coordinate[:] = np.interp(np.arange(len(path)), np.flatnonzero(seen), coordinate[seen])
    return int((~seen).sum())


def _longest_gap(seen: np.ndarray) -> tuple[int, int]:
    """The first frame and the length of the longest run in which one point is not `seen` (frame,)."""
    frames = np.flatnonzero(seen)
    starts = np.concatenate([[0], frames + 1])
    lengths = np.concatenate([frames, [len(seen)]]) - starts
    return int(starts[lengths.argmax()]), int(lengths.max())
