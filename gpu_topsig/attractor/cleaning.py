"""The one place where a clip is mended, whichever tracker made it. A sound clip passes through unchanged.

`follow_person` makes one clip of the people that a reader found in each frame. `clean` then drops a leading T-pose,
puts back exchanged legs, follows a walker's distance and fills gaps. What cannot be mended with confidence is refused.
"""

import warnings
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from gpu_topsig.attractor.joints import ARM, BONES, LEG, SIDES, JointIndices, Joints, find_joints, is_open_choice
from gpu_topsig.attractor.motion import NO_PARENT, Detections, Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.limits import require_at_most
from gpu_topsig.readers.tables import MAX_CELLS

# Lengths are shares of the body's size, which is about its height.
MAX_STEP = 0.35  # how far a pose may lie from where it was expected: a sprinter's step at 15 frames a second
JITTER = 0.02  # how far a tracker's joints wander on something that stands still
JUMP = 0.1  # a joint that suddenly moves further than this between frames was not moved by its owner
STRAIGHT = 0.95  # a limb whose ends are this share of its length apart is bent by under 40 degrees

MAX_PEOPLE = 200  # in one frame
MAX_ABSENCE = 300  # frames; forgetting those who left keeps the work for each frame bounded
CLEARLY = 1.5  # how many times better one person, or one choice of legs, must be than another
MAX_TRIMMED = 0.25  # the share of a clip that may be cut from its ends though some of a body is in view

MIN_SWAP_RATE = 10  # frames a second; with fewer, a true stride is a series of jumps
TOGETHER = 0.1  # in legs: a left and a right joint that are nearer may be one joint, found twice
SWAP_COST = 0.3  # the jolt that each exchange must explain, in legs; a true crossing makes less
DOUBT_COST = 0.6  # the same for each second in which the tracker is overruled
MAX_SWAPPED = 1 / 3  # the share of frames beyond which the tracker's majority no longer says which leg is left
AS_THEY_ARE = "Correct the file, or set mend_legs=false to take them as they are."

STRIDE = 1.5  # seconds, over which the limbs' foreshortening evens out
MIN_RECEDING = 1.2  # the ratio of a body's sizes in a picture that turning and bending do not explain


@dataclass(frozen=True)
class Repairs:
    """What was mended. Each is a column of the store's table."""

    filled: int  # positions of single joints that were gaps
    trimmed: int  # frames cut from the ends, for lack of the subject
    lost: int  # joints left out for their gaps
    joined: int  # breaks in the person's track that were closed
    swapped: int  # frames in which the legs were put back
    t_pose: int  # frames of a pose at rest that came before the take
    rescaled: int  # by how many per cent the body's largest size in the picture passes its smallest, if it was evened


@dataclass(frozen=True)
class Cleaned:
    """A mended clip."""

    positions: np.ndarray  # (frame, point, coordinate), with no gap in a point that is wanted, or in hips or legs
    joints: Joints
    repairs: Repairs


# Following one person


def follow_person(found: Detections, person: int | None) -> Motion:
    """The clip of one person. `person` counts from 1, in order of how much they move, and else it must be clear who."""
    require_at_most("One of its frames", np.bincount(found.frames).max(initial=0), MAX_PEOPLE, "people")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the median of no values is rightly NaN
        tracks = _link(found)
        ranked = sorted(((track.movement(), track.presence, n) for n, track in enumerate(tracks)), reverse=True)
    if not tracks:
        raise EmptySequenceError("Nobody is in any of its frames.")
    if (person or 1) > len(tracks):
        raise InputError(f"person={person} cannot be, as it shows {len(tracks):,}.")
    movement, _, number = ranked[(person or 1) - 1]
    track = tracks[number]
    if person is None:
        for other_movement, _, other in ranked[1:]:
            _require_no_rival(track, tracks[other], other_movement / (movement or 1))
    require_at_most("It", found.length * track.pose.size, MAX_CELLS, "values")
    positions = np.full((found.length, *track.pose.shape), np.nan)
    positions[list(track.poses)] = list(track.poses.values())
    people = int(np.bincount([frame for each in tracks for frame in each.poses]).max())
    return replace(found.poses, positions=positions, people=people, joined=track.joined)


class _Track:
    """One person's poses (joint, coordinate) so far, by frame."""

    def __init__(self, frame: int, pose: np.ndarray, label: str) -> None:
        self.poses = {frame: pose}
        self.frame, self.label = frame, label  # the last ones
        self.pose = pose  # the last one too, with its hidden joints carried along from earlier frames
        self.velocity = np.zeros(pose.shape[1])
        self.presence = float(_size(pose))
        self.joined = 0

    def extend(self, frame: int, pose: np.ndarray, label: str) -> None:
        shift = np.nanmean(pose - self.pose, axis=0)
        self.velocity += (shift / (frame - self.frame) - self.velocity) / min(len(self.poses), 5)  # a running mean
        self.joined += frame > self.frame + 1 or label != self.label
        self.frame, self.label = frame, label
        self.poses[frame] = pose
        self.pose = np.where(np.isnan(pose), self.pose + shift, pose)
        self.presence += float(_size(pose))

    def absorb(self, part: np.ndarray) -> bool:
        """Take in another detection in the last frame, if it is the rest of this body or a copy of it."""
        last = self.poses[self.frame]
        is_the_rest = np.isnan(last - part).all()
        if _misfit(self.pose, part) > (MAX_STEP if is_the_rest else JUMP):
            return False
        self.joined += bool(is_the_rest)
        self.poses[self.frame] = np.where(np.isnan(last), part, last)
        return True

    def movement(self) -> float:
        """How far the joints stray from their usual places on the body, over all frames. Furniture has none."""
        offsets = np.array(list(self.poses.values())) - self.pose
        offsets -= np.nanmedian(offsets, axis=1, keepdims=True)
        offsets -= np.nanmedian(offsets, axis=0)
        jitter = JITTER * self.presence / len(self.poses)
        return float(np.nansum((np.linalg.norm(offsets, axis=2) - jitter).clip(0)))


def _link(found: Detections) -> list[_Track]:
    """Join detections into tracks by where they are. A tracker's own ids break and get mixed, so they only help."""
    poses = np.where(found.poses.seen[..., None], found.poses.positions, np.nan)
    counts = found.poses.seen.sum(axis=1)
    is_body = 3 * counts > counts.max(initial=0)  # and no stray limb
    order = np.lexsort([-counts, found.frames])
    order = order[counts[order] > 0]
    tracks: list[_Track] = []
    recent: list[_Track] = []
    for numbers in np.split(order, np.flatnonzero(np.diff(found.frames[order])) + 1) if len(order) else []:
        frame = int(found.frames[numbers[0]])
        recent = [track for track in recent if frame - track.frame <= MAX_ABSENCE]
        left_over = dict.fromkeys(numbers.tolist())
        for track, number in _likeliest_pairs(recent, frame, poses, numbers, found.ids, is_body):
            if track.frame < frame and number in left_over:
                track.extend(frame, poses[number], found.ids[number])
                del left_over[number]
        for number in left_over:
            is_absorbed = any(track.absorb(poses[number]) for track in recent if track.frame == frame)
            if is_body[number] and not is_absorbed:
                tracks.append(_Track(frame, poses[number], found.ids[number]))
                recent.append(tracks[-1])
    return tracks


def _likeliest_pairs(
    tracks: list[_Track], frame: int, poses: np.ndarray, numbers: np.ndarray, ids: list[str], is_body: np.ndarray
) -> list[tuple[_Track, int]]:
    """Tracks with the detections that could continue them: whole bodies and unbroken tracks first, then the nearest."""
    pairs = []
    for track in tracks:
        travel = track.velocity * (frame - track.frame)
        reach = MAX_STEP + np.linalg.norm(travel) / 2 / _size(track.pose)  # a walker who is hidden may change pace
        is_doubtful = track.frame < frame - 1 or len(track.poses) == 1
        for number, misfit in zip(numbers.tolist(), _misfit(track.pose + travel, poses[numbers]), strict=True):
            if misfit <= reach:
                trust = 2 if ids[number] == track.label else 1
                pairs.append(((not is_body[number], is_doubtful, misfit / trust), track, number))
    return [(track, number) for _, track, number in sorted(pairs, key=lambda pair: pair[0])]


def _misfit(expected: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """How much each pose (..., joint, coordinate) differs in place and in size, on the joints that both have."""
    differences = poses - expected
    resized = abs(_size(expected + differences) - _size(poses - differences))
    misfits = (np.nanmean(np.linalg.norm(differences, axis=-1), axis=-1) + resized) / _size(expected)
    return np.where(np.isnan(misfits), np.inf, misfits)


def _size(poses: np.ndarray) -> np.ndarray:
    """The longest side of the box round each pose (..., joint, coordinate)."""
    return (np.fmax.reduce(poses, axis=-2) - np.fmin.reduce(poses, axis=-2)).max(axis=-1)


def _require_no_rival(main: _Track, other: _Track, share: float) -> None:
    """Refuse if another track has nearly as much movement, or has some and may be the same person's."""
    are_apart = 2 * len(other.poses.keys() & main.poses.keys()) < len(other.poses)
    if CLEARLY * share > 1 or (are_apart and share > MAX_TRIMMED):
        what = "two people, or one whose track is broken" if are_apart else "two people who move about as much"
        first, second = (f"{min(track.poses) + 1:,} to {track.frame + 1:,}" for track in (main, other))
        raise InputError(f"It shows {what}, in frames {first} and {second}. Choose with person=1, person=2 and so on.")


# Mending one person's clip


def clean(motion: Motion, parameters: AttractorParameters) -> Cleaned:
    """The clip, mended. Plain series only have their gaps filled."""
    rate = motion.rate or parameters.rate
    named = find_joints(motion)
    seen = motion.seen
    positions = np.where(seen[..., None], motion.positions, np.nan)
    start, stop, t_pose, swapped, rescaled = 0, len(seen), 0, 0, 0
    if motion.has_joints:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # as in `follow_person`
            labelled = [index for (index,) in named.own.values()]
            start, stop = _frames_with_subject(seen[:, labelled])
            if named.is_skeleton:
                require_a_body(positions[start:stop], named.standard)
            is_rig = max(motion.parents, default=NO_PARENT) > NO_PARENT
            t_pose = _frames_at_rest(positions[start:stop], named, is_rig)
            start += t_pose
            take = positions[start:stop]  # a view, which is mended in place
            sizes = _sizes_in_picture(take, named, rate)
            if parameters.mend_legs and not is_rig and rate >= MIN_SWAP_RATE:  # a rig's legs are attached
                swapped = _put_back_legs(take, named, sizes, rate)
            if parameters.frame == parameters.scale == "body":
                rescaled = _follow_distance(take, named, sizes)

    seen = replace(motion, positions=positions).seen
    longest = round(parameters.max_gap * rate)
    joints = _usable_joints(seen, slice(start, stop), named, parameters, longest)
    needed = joints.points_needed(parameters)
    entering, leaving = _frames_out_of_view(seen[start:stop, needed], longest)
    frames = slice(start + entering, stop - leaving)
    filled = sum(_fill(positions[frames, point], motion.joints[point], frames.start, longest) for point in needed)
    lost = len(named.choose(parameters.joints)) - len(joints.choose(parameters.joints))
    trimmed = len(positions) - len(positions[frames]) - t_pose
    return Cleaned(positions[frames], joints, Repairs(filled, trimmed, lost, motion.joined, swapped, t_pose, rescaled))


def _frames_with_subject(seen: np.ndarray) -> tuple[int, int]:
    """From the first to the last frame that has half of the joints that a good frame has."""
    counts = seen.sum(axis=1)
    present = np.flatnonzero(2 * counts >= np.percentile(counts[counts > 0], 90))
    return int(present[0]), int(present[-1]) + 1


def _frames_at_rest(positions: np.ndarray, joints: Joints, is_rig: bool) -> int:
    """How many frames show poses, such as a T, that are held without moving and then give way to the take in one jump.

    A tracker's first frames may jump too, so unless a rig made them, the arms must also be held out.
    """
    steps = np.fmax.reduce(np.linalg.norm(np.diff(positions, axis=0), axis=2), axis=1)
    moves = np.flatnonzero(steps > 0)
    count = 0
    for index, frame in enumerate(moves[:-1]):
        next_steps = steps[moves[index + 1 : index + 10]]
        is_jump = steps[frame] > max(JUMP * _size(positions[frame]), 3 * np.median(next_steps))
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


def _sizes_in_picture(positions: np.ndarray, joints: Joints, rate: float) -> np.ndarray:
    """The body's size in each frame, against its usual one. It is 1 in space, and wherever it hardly changes."""
    trunk = [(f"{side}_shoulder", f"{side}_hip") for side in SIDES]
    ends = [joints.standard[a] + joints.standard[b] for a, b in BONES + trunk if {a, b} <= joints.standard.keys()]
    ends += joints.pairs("shoulder") + joints.pairs("hip")
    unchanging = np.ones(len(positions))
    if positions.shape[2] == 3 or not joints.legs():
        return unchanging
    lengths = np.linalg.norm(np.diff(positions[:, ends], axis=2), axis=3)[..., 0]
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
    near, far = (
        np.nanmedian(lengths[frames], axis=0)
        for frames in (depths <= np.percentile(depths, 10), depths >= np.percentile(depths, 90))
    )
    return 1 / depths if depths.min() > 0 and np.nanpercentile(near / far, 10) > MIN_RECEDING else unchanging


def _follow_distance(positions: np.ndarray, joints: Joints, sizes: np.ndarray) -> int:
    """Bring each frame to the usual size, about the point on the horizon that the hips shrink towards."""
    if not joints.hips or np.ptp(sizes) == 0:
        return 0
    hips = positions[:, [hip[0] for hip in joints.hips]].mean(axis=1)
    known = np.isfinite(hips).all(axis=1)
    (vanishing_point, _), *_ = np.linalg.lstsq(np.column_stack([np.ones(len(sizes)), sizes])[known], hips[known])
    positions[:] = (positions - vanishing_point) / sizes[:, None, None]
    return round(100 * (sizes.max() / sizes.min() - 1))


def _put_back_legs(positions: np.ndarray, joints: Joints, sizes: np.ndarray, rate: float) -> int:
    """Exchange left and right where that makes the legs' paths smoother, and count those frames."""
    shoulder, hip, knee, ankle = (joints.pairs(part) for part in ("shoulder", *LEG))
    if not (hip and knee and ankle):
        return 0
    foot = ankle + joints.feet
    bones = np.linalg.norm(np.diff(positions[:, hip + knee + ankle], axis=1), axis=3)
    legs = sizes[:, None, None, None] * np.nanmedian(bones.sum(axis=1) / sizes[:, None])
    parts = [(knee + ankle, knee + foot), (hip, hip)]  # what is judged, and what moves with it; toes are too noisy
    in_picture = positions.shape[2] == 2
    if in_picture:  # each joint is then found by itself, and may be mixed up by itself
        parts += [(knee, knee), (ankle, foot)]
    elif shoulder and _exchanged_frames(positions[:, shoulder], legs, rate).any():
        return 0  # a depth camera took the front for the back, and putting back the legs would twist the body

    is_swapped = np.zeros(positions.shape[:2], bool)
    for judged, moved in parts:
        if moved is hip and not is_swapped.any():  # hips alone are too near each other to be sure of
            continue
        frames = np.flatnonzero(_exchanged_frames(positions[:, judged], legs, rate))[:, None, None]
        positions[frames, moved] = positions[frames, np.flip(moved, axis=1)]
        is_swapped[frames, moved] ^= True
    swapped = int(is_swapped.any(axis=1).sum())
    if swapped > MAX_SWAPPED * len(positions):
        raise InputError(
            f"Its left and right legs seem to be swapped in {swapped:,} of {len(positions):,} frames, "
            f"which is too many to tell which is which. {AS_THEY_ARE}"
        )
    if in_picture:
        for frame, side in _strays(positions[:, ankle[0]] / legs[:, 0].mean()):
            positions[frame, [pair[side] for pair in knee + foot]] = np.nan
    return swapped


def _strays(ankles: np.ndarray) -> np.ndarray:
    """Each frame and side at which an ankle (frame, side, coordinate) jumps onto the other's path, and back."""
    expected = (ankles[:-2] + ankles[2:]) / 2
    from_own, from_other = (np.linalg.norm(ankles[1:-1] - paths, axis=2) for paths in (expected, expected[:, ::-1]))
    return np.argwhere((from_own > 2 * TOGETHER) & (from_other < TOGETHER)) + np.array([1, 0])


def _exchanged_frames(pairs: np.ndarray, legs: np.ndarray, rate: float) -> np.ndarray:
    """For each frame, whether to exchange the sides of these joints (frame, pair, side, coordinate).

    Where legs truly cross they keep their speeds, and where their names cross they jump or bounce. So this finds the
    frames that leave the least jolting, which is the change in velocity.
    """
    is_whole = np.isfinite(pairs).all(axis=(2, 3))
    are_apart = np.linalg.norm(np.diff(pairs, axis=2) / legs, axis=3)[..., 0] > TOGETHER
    known = np.flatnonzero(are_apart.any(axis=1))
    points = np.where(is_whole[..., None, None], pairs, np.nan)[known]
    before, now, after = points[:-2], points[1:-1], points[2:]
    intervals = np.diff(known)[:, None, None, None]
    jolts = np.zeros((len(now), 2, 2))  # by whether the sides change just before a frame, and just after it
    for came, goes in product((0, 1), repeat=2):
        change = (np.roll(after, goes, 2) - now) / intervals[1:] - (now - np.roll(before, came, 2)) / intervals[:-1]
        jolts[:, came, goes] = np.nanmean(np.linalg.norm(change / legs[known[1:-1]], axis=3).sum(axis=2), axis=1)
    jolts = np.nan_to_num(jolts)
    least = jolts.min(axis=(1, 2))
    cost = max(SWAP_COST, 2 * np.median(least))  # so that noise explains nothing
    if not (2 * (jolts[:, 0, 0] - least) > cost).any():  # a change eases only two frames
        return np.zeros(len(pairs), bool)
    sides = _smoothest_sides(jolts, cost, DOUBT_COST / rate)

    # A jump that only one more change would cure means that the names stay exchanged, for too long to overrule.
    changes = abs(np.diff(sides))
    frames, into, out_of = np.arange(len(jolts)), changes[:-1], changes[1:]
    remaining = jolts[frames, into, out_of]
    if_changed = jolts[frames, into, 1 - out_of][:-1] + jolts[frames, 1 - into, out_of][1:]
    jumps = known[2:-1][remaining[:-1] + remaining[1:] > CLEARLY * (cost + if_changed)]
    if len(jumps):
        raise InputError(
            f"Its left and right legs seem to be swapped for good at frame {jumps[0] + 1:,}. {AS_THEY_ARE}"
        )
    return np.interp(np.arange(len(pairs)), known, sides) > 0.5


def _smoothest_sides(jolts: np.ndarray, change_cost: float, frame_cost: float) -> list[int]:
    """1 for each frame to exchange, by Viterbi's algorithm. A state is that, and whether it differs from the last."""
    states = [(0, 0), (0, 1), (1, 0), (1, 1)]
    totals = {(side, came): change_cost * came + frame_cost * (side + (side ^ came)) for side, came in states}
    choices = []
    for jolt in jolts.tolist():
        best = {
            (side, goes): min((totals[side ^ goes, came] + jolt[came][goes], came) for came in (0, 1))
            for side, goes in states
        }
        totals = {(side, goes): best[side, goes][0] + change_cost * goes + frame_cost * side for side, goes in states}
        choices.append(best)
    side, came = min(states, key=totals.__getitem__)
    sides = [side]
    for best in reversed(choices):
        side, came = side ^ came, best[side, came][1]
        sides.append(side)
    return [side ^ came, *reversed(sides)]


def _usable_joints(
    seen: np.ndarray, take: slice, named: Joints, parameters: AttractorParameters, longest: int
) -> Joints:
    """The joints less those with gaps that cannot be filled. Any such that stay will fail the clip, by name."""
    if not is_open_choice(parameters.joints):  # a joint that was asked for by name is never left out
        return named.without(seen.sum(axis=0) == 0)
    seen = seen[take]
    if seen.all():
        return named
    gaps = np.array([_longest_gap(column)[1] for column in seen.T])
    mostly_lost = ~seen.any(axis=0) | ((gaps > longest) & (2 * seen.sum(axis=0) < seen.any(axis=1).sum()))
    joints = named.without(mostly_lost)
    if not joints.choose(parameters.joints):
        raise EmptySequenceError("Each of its joints is missing from most of its frames.")

    # A joint that is hidden in mid-clip cannot be saved by cutting the ends, so it has no say in that.
    hidden = np.array([_longest_gap(np.trim_zeros(column))[1] > longest for column in seen.T])
    entering, leaving = _frames_out_of_view(seen[:, joints.without(hidden).points_needed(parameters)], longest)
    hidden |= [_longest_gap(column)[1] > longest for column in seen[entering : len(seen) - leaving].T]
    fewer = joints.without(hidden)
    keeps_most = 2 * len(fewer.choose(parameters.joints)) > len(joints.choose(parameters.joints))
    return fewer if keeps_most and fewer.basis == joints.basis else joints


def _frames_out_of_view(seen: np.ndarray, longest: int) -> tuple[int, int]:
    """The frames in which the subject enters, and leaves, where that makes a gap of over `longest`."""
    entering, leaving = (int(each.argmax(axis=0).max(initial=0)) for each in (seen, seen[::-1]))
    entering, leaving = (count if count > longest else 0 for count in (entering, leaving))
    is_whole_view_lost = not seen[:entering].any() and not seen[len(seen) - leaving :].any()
    return (entering, leaving) if is_whole_view_lost or entering + leaving <= MAX_TRIMMED * len(seen) else (0, 0)


def _fill(path: np.ndarray, name: str, first_frame: int, longest: int) -> int:
    """Fill the gaps in one point's path (frame, coordinate) along straight lines, and count the frames filled."""
    seen = np.isfinite(path).all(axis=1)
    if seen.all():
        return 0
    start, length = _longest_gap(seen)
    if length > longest or length == len(path):
        raise InputError(
            f"{name} is missing for {length:,} frames from frame {first_frame + start + 1:,}, "  # users count from 1
            f"and at most {longest:,} are filled. Raise max_gap, or set joints."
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


# Typical changes in a bone's length, as shares of it. Independent random points give about 0.3 and 0.4.
MAX_STRETCH = 0.25  # from its usual length
MAX_JUMP = 0.25  # from one frame to the next


def require_a_body(positions: np.ndarray, standard: JointIndices) -> None:
    """Refuse a skeleton's positions (frame, joint, coordinate) if nothing moves, or if its limbs keep no length."""
    if not (np.fmax.reduce(positions) > np.fmin.reduce(positions)).any():
        raise EmptySequenceError("None of its joints ever moves.")
    ends = [(*standard[near], *standard[far]) for near, far in BONES]
    changes = [_changes(np.linalg.norm(positions[:, near] - positions[:, far], axis=1)) for near, far in ends]
    known = [change for change in changes if change]
    stretch, jump = np.median(known, axis=0) if known else (0, 0)
    in_space = positions.shape[2] == 3  # in a picture, a limb shortens as it turns
    if jump > MAX_JUMP or (in_space and stretch > MAX_STRETCH):
        raise EmptySequenceError(
            f"It is not a body: its limbs change in length by {max(stretch, jump):.0%} in a typical frame. "
            "Check the order of its joints (skeleton) and of its axes (time_axis)."
        )


def _changes(lengths: np.ndarray) -> tuple[float, float] | None:
    """A bone's typical stretch and jump, from its length in each frame, if it is ever seen twice."""
    lengths = lengths[np.isfinite(lengths) & (lengths > 0)]
    if len(lengths) < 2:
        return None
    shares = lengths / np.median(lengths)
    return float(np.median(np.abs(shares - 1))), float(np.median(np.abs(np.diff(shares))))
