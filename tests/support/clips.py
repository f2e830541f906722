"""Generated motion capture, as files of each format."""

import json
from dataclasses import replace
from itertools import product

import numpy as np

import gpu_topsig as ts
from gpu_topsig.attractor.readers.rigs import parse_bvh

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


def sweep(folder, store, client):
    ts.run(folder, store, method="attractor", client=client, progress=False)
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


def write_c3d(path, positions, names, rate, angles=(), scale=-1.0):
    import c3d

    writer = c3d.Writer(point_rate=rate, point_scale=scale, point_units="mm  ")
    for values in positions:
        residuals = np.where(np.isnan(values[:, :1]), -1, 1)
        points = np.hstack([np.nan_to_num(values), residuals, 0 * residuals]).astype(np.float32)
        writer.add_frames([(points, np.zeros((0, 0)))])
    writer.set_point_labels(names)
    if angles:
        writer.point_group.add_str("ANGLES", "", "".join(angles), len(angles[0]), len(angles))
    with open(path, "wb") as file:
        writer.write(file)


def rows(*lines, delimiter=","):
    return "".join(delimiter.join(map(str, line)) + "\n" for line in lines)


def deeplabcut(points, confidences, names):
    values = np.dstack([points, confidences])
    return rows(
        ["scorer", *["net"] * 3 * len(names)],
        ["bodyparts", *np.repeat(names, 3)],
        ["coords", *["x", "y", "likelihood"] * len(names)],
        *([frame, *_cells(row)] for frame, row in enumerate(values)),
    )


def motive(positions, names, rate):
    """A rigid body and an unlabelled marker come before the markers."""
    kinds = ["Rigid Body"] * 7 + ["Marker"] * 3 * (1 + len(names))
    titles = ["Prop"] * 7 + ["Unlabeled 1001"] * 3 + [f"Anna:{name}" for name in np.repeat(names, 3)]
    return rows(
        ["Format Version", 1.23, "Capture Frame Rate", 240, "Export Frame Rate", rate, "Length Units", "Millimeters"],
        [],
        ["", "Type", *kinds],
        ["", "Name", *titles],
        ["", "ID", *["A7"] * len(kinds)],
        ["", "", *["Rotation"] * 4, *["Position"] * (len(kinds) - 4)],
        ["Frame", "Time (Seconds)", *"XYZW", *"XYZ" * (2 + len(names))],
        *([frame, f"{frame / rate:.6f}", *range(1, 11), *_cells(row)] for frame, row in enumerate(positions)),
    )


def qualisys(positions, names, rate):
    return rows(
        ["NO_OF_FRAMES", len(positions)],
        ["FREQUENCY", rate],
        ["MARKER_NAMES", *names],
        ["Frame", "Time", *(f"{name} {axis}" for name in names for axis in "XYZ")],
        *([frame + 1, f"{frame / rate:.5f}", *_cells(np.nan_to_num(row))] for frame, row in enumerate(positions)),
        delimiter="\t",
    )


def long_table(positions, names, rate):
    """A joint that is not seen has no row."""
    lines = [["time", "joint_name", "x", "y", "z", "visibility"]]
    for frame, pose in enumerate(positions):
        seen = [(name, point) for name, point in zip(names, pose, strict=True) if np.isfinite(point).all()]
        lines += [[f"{frame / rate:.6f}", name, *_cells(point), 0.9] for name, point in seen]
    return rows(*lines)


def joint_rows(positions):
    """As MSR Action3D has them: x, y, z and a confidence for each joint in each frame."""
    return rows(*([*_cells(point), 1.0] for point in positions.reshape(-1, 3)), delimiter=" ")


def ntu(bodies_by_frame):
    """Each frame is a dictionary of poses (25, 3) by the body's id."""
    lines = [[len(bodies_by_frame)]]
    for bodies in bodies_by_frame:
        lines.append([len(bodies)])
        for body_id, pose in bodies.items():
            lines += [[body_id, 0, 1, 1, 1, 1, 0, 0.1, 0.2, 2], [len(pose)]]
            lines += [[*_cells(point), 277.4, 191.8, 1036.2, 519.1, 0, 0, 0, 1, 2] for point in pose]
    return rows(*lines, delimiter=" ")


def openpose(poses):
    """One frame's file, from each person's (joint, 3) of x, y and confidence."""
    return json.dumps({"version": 1.3, "people": [{"pose_keypoints_2d": pose.ravel().tolist()} for pose in poses]})


def in_order(standard_names, action="walk"):
    """A generated clip's positions, with these of the standard joints. A name of "-" gives a point on the spine."""
    clip = motion(action)
    by_name = dict(zip(clip.joints, clip.positions.swapaxes(0, 1), strict=True))
    by_name |= {"Pelvis": by_name["Hips"], "-": (by_name["Hips"] + by_name["Neck"]) / 2}
    return np.stack([by_name[name.title().replace("_", "")] for name in standard_names.split()], axis=1)
