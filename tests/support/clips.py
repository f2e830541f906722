"""Generated motion capture, as files of each format."""

from dataclasses import replace
from itertools import product

import numpy as np

import gpu_topsig as ts
from gpu_topsig.attractor.readers.bvh import parse_bvh

LEG = [("Hip", (9, 0, 0)), ("Knee", (0, -44, 0)), ("Ankle", (0, -42, 0)), ("Toe", (0, -6, 14))]
ARM = [("Shoulder", (18, 48, 0)), ("Elbow", (0, -30, 0)), ("Wrist", (0, -26, 0))]
NECK = [("Neck", (0, 52, 0)), ("Head", (0, 12, 0))]


def _left_and_right(limb):
    left = [("Left" + name, offset) for name, offset in limb]
    right = [("Right" + name, (-x, y, z)) for name, (x, y, z) in limb]
    return [left, right]


LIMBS = [NECK, *_left_and_right(ARM), *_left_and_right(LEG)]
JOINTS = [name for limb in LIMBS for name, _ in limb]
ACTIONS = {"walk": ("LeftHip", "RightHip"), "wave": ("RightShoulder", "RightElbow"), "nod": ("Neck", "LeftElbow")}


def bvh(action="walk", seed=0, seconds=2.0, rate=30, size=1.0):
    """The text of a BVH file in which the action's joints swing widely, and the others a little."""
    rng = np.random.default_rng(seed)
    times = np.arange(round(seconds * rate) + 1)[:, None] / rate
    channels = 3 * len(JOINTS)
    degrees = np.repeat([40 if joint in ACTIONS[action] else 3 for joint in JOINTS], 3)
    widths = degrees * rng.uniform(0.8, 1.2, channels)
    angles = widths * np.sin(2 * np.pi * (rng.uniform(0.9, 1.1) * times + rng.random(channels)))
    still = np.zeros_like(times)
    root_position = [size * 30 * times, size * (92 + 2 * np.sin(12 * times)), still]
    root_angles = [still, still, 20 * times]
    frames = np.hstack([*root_position, *root_angles, angles])
    lines = [*_hierarchy(size), "MOTION", f"Frames: {len(times)}", f"Frame Time: {1 / rate:.7f}"]
    lines += [" ".join(map(str, frame)) for frame in frames.tolist()]
    return "\n".join(lines) + "\n"


def _hierarchy(size):
    lines = ["HIERARCHY", "ROOT Hips", "{", "OFFSET 0 0 0"]
    lines += ["CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation"]
    for limb in LIMBS:
        for name, offset in limb:
            lines += [f"JOINT {name}", "{", "OFFSET " + " ".join(str(size * value) for value in offset)]
            lines += ["CHANNELS 3 Zrotation Xrotation Yrotation"]
        lines += ["End Site", "{", f"OFFSET 0 0 {size}", "}"]
        lines += ["}"] * len(limb)
    return [*lines, "}"]


def motion(*arguments, **keywords):
    clip = parse_bvh(bvh(*arguments, **keywords))
    return replace(clip, rate=round(clip.rate))


def write_actions(root, people=3, takes=2):
    root.mkdir(parents=True, exist_ok=True)
    labels = ["file,action,subject"]
    for seed, (action, person, take) in enumerate(product(ACTIONS, range(people), range(takes))):
        name = f"{action}-{person}-{take}.bvh"
        (root / name).write_text(bvh(action, seed, seconds=1.6 + 0.2 * take, size=1 + 0.1 * person))
        labels.append(f"{name},{action},{person}")
    (root / "labels.csv").write_text("\n".join(labels))
    return root


def sweep(folder, store):
    ts.run(folder, store, method="attractor", workers=1, progress=False)
    return ts.open_store(store)


def _cells(values):
    return ["" if np.isnan(value) else repr(value) for value in values.ravel().tolist()]


def table(positions, names, rate):
    header = ["time", *(f"{name}_{axis}" for name in names for axis in "xyz")]
    rows = [[f"{frame / rate:.6f}", *_cells(values)] for frame, values in enumerate(positions)]
    return "".join(",".join(row) + "\n" for row in [header, *rows])


def trc(positions, names, rate):
    rows = [
        ["PathFileType", "4", "(X/Y/Z)", "clip.trc"],
        ["DataRate", "CameraRate", "NumFrames", "NumMarkers", "Units"],
        [str(rate), str(rate), str(len(positions)), str(len(names)), "mm"],
        ["Frame#", "Time", *(cell for name in names for cell in (name, "", ""))],
        ["", "", *(f"{axis}{number + 1}" for number in range(len(names)) for axis in "XYZ")],
        [],
        *([str(frame + 1), f"{frame / rate:.3f}", *_cells(values)] for frame, values in enumerate(positions)),
    ]
    return "".join("\t".join(row) + "\n" for row in rows)


def vicon(positions, names, rate):
    rows = [
        ["Trajectories"],
        [str(rate)],
        ["", "", *(cell for name in names for cell in (f"Anna:{name}", "", ""))],
        ["Frame", "Sub Frame", *"XYZ" * len(names)],
        ["", "", *["mm"] * 3 * len(names)],
        *([str(frame + 1), "0", *_cells(values)] for frame, values in enumerate(positions)),
    ]
    return "".join(",".join(row) + "\n" for row in rows)


def write_c3d(path, positions, names, rate, angles=()):
    import c3d

    writer = c3d.Writer(point_rate=rate, point_units="mm  ")
    for values in positions:
        residuals = np.where(np.isnan(values[:, :1]), -1, 1)
        points = np.hstack([np.nan_to_num(values), residuals, 0 * residuals]).astype(np.float32)
        writer.add_frames([(points, np.zeros((0, 0)))])
    writer.set_point_labels(names)
    if angles:
        writer.point_group.add_str("ANGLES", "", "".join(angles), len(angles[0]), len(angles))
    with open(path, "wb") as file:
        writer.write(file)
