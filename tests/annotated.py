"""A small scene with objects, written as COCO, YOLO and VOC have it."""

import json

import numpy as np
from PIL import Image
from pycocotools import mask as rle

from support import encode, picture

NAMES = ["ant", "bee", "cat"]
#: COCO's ids have gaps.
IDS = [1, 4, 9]
JOINTS = ["nose", "left_eye", "right_eye"]


def scene(count=12):
    """For each picture: its file, its width and height, and its objects as a class and the edges of a box."""
    rng, found = np.random.default_rng(0), []
    for at in range(count):
        width, height = [(80, 64), (64, 96), (72, 72)][at % 3]
        corners = rng.integers(0, 30, (at % 4 if at != 7 else 11, 2))
        objects = [
            (int(rng.integers(3)), [*c.tolist(), *(c + rng.integers(12, 33, 2)).tolist()]) for c in corners
        ]
        found.append((encode(picture(width, height, at), "PNG"), width, height, objects))
    return found


SCENE = scene()


def _segmentation(number, box, width, height):
    """A polygon, two polygons, or either kind of run lengths."""
    left, top, right, bottom = box
    triangle = [left + 0.3, top, right, top + 2.6, (left + right) / 2, bottom]
    if number % 4 < 2:
        return [triangle, [left, bottom, left + 5, bottom, left, bottom - 7.2]][: 1 + number % 4]
    packed = rle.frPyObjects([triangle], height, width)[0]
    if number % 4 == 2:
        return {"size": [height, width], "counts": packed["counts"].decode()}
    flat = np.concatenate([[0], rle.decode(packed).ravel("F"), [2]])
    return {"size": [height, width], "counts": np.diff([0, *np.flatnonzero(np.diff(flat))]).tolist()}


def coco():
    images, annotations = [], []
    for at, (_, width, height, objects) in enumerate(SCENE):
        images.append({"id": 100 + at, "file_name": f"{at:02d}.png", "width": width, "height": height})
        for label, box in objects:
            left, top, right, bottom = box
            number = len(annotations)
            annotations.append(
                {
                    "id": number,
                    "image_id": 100 + at,
                    "category_id": IDS[label],
                    "bbox": [left, top, right - left, bottom - top],
                    "segmentation": _segmentation(number, box, width, height),
                    "keypoints": [0, 0, 0, right - 2, top + 3, 2, left + 1, top + 2, 1],
                    "iscrowd": int(number % 4 == 3),
                }
            )
    categories = [{"id": id, "name": name, "keypoints": JOINTS} for id, name in zip(IDS, NAMES, strict=True)]
    return {"images": images, "annotations": annotations, "categories": categories}


def coco_files(document=None):
    pictures = [(f"val2017/{at:02d}.png", sample[0]) for at, sample in enumerate(SCENE)]
    return [*pictures, ("annotations/instances_val2017.json", json.dumps(document or coco()).encode())]


def yolo_line(label, box, width, height):
    left, top, right, bottom = box
    shares = (
        (left + right) / 2 / width,
        (top + bottom) / 2 / height,
        (right - left) / width,
        (bottom - top) / height,
    )
    return f"{label} {' '.join(f'{share:.8f}' for share in shares)}\n"


def yolo_files(
    pattern="{kind}/{split}", yaml="train: images/train\nval: images/val\nnames: [ant, bee, cat]\n"
):
    """All of the scene is the split train, and its first two pictures are val as well."""
    files = [("data.yaml", yaml.encode())] if yaml else []
    for split, samples in [("train", SCENE), ("val", SCENE[:2])]:
        for at, (file, width, height, objects) in enumerate(samples):
            files.append((f"{pattern.format(kind='images', split=split)}/{at:02d}.png", file))
            if lines := "".join(yolo_line(*one, width, height) for one in objects):
                files.append((f"{pattern.format(kind='labels', split=split)}/{at:02d}.txt", lines.encode()))
    return files


def voc_xml(width, height, objects):
    def corners(left, top, right, bottom):
        low = f"<xmin>{left + 1}</xmin><ymin>{top + 1}</ymin>"
        return f"<bndbox>{low}<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox>"

    part = f"<part><name>hand</name>{corners(1, 1, 3, 3)}</part>"
    entries = "\n<segmented>0</segmented>".join(
        f"<object><name>{NAMES[label]}</name>{part}<difficult>{at % 2}</difficult>{corners(*box)}</object>"
        for at, (label, box) in enumerate(objects)
    )
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation>{size}{entries}</annotation>".encode()


def class_map(width, height, objects):
    classes = np.zeros((height, width), np.uint8)
    for label, (left, top, right, bottom) in objects:
        classes[top:bottom, left:right] = label + 1
    return classes


def palette_png(classes):
    image = Image.fromarray(classes)
    image.putpalette([(7 * level) % 256 for level in range(768)])
    return encode(image, "PNG")


def voc_files():
    """All of the scene is the split train. Only its first three pictures have masks."""
    files = [
        ("ImageSets/Main/train.txt", "".join(f"{at:02d}\n" for at in range(len(SCENE))).encode()),
        ("ImageSets/Main/ant_train.txt", b"00 -1\n"),
        ("ImageSets/Main/val.txt", b"01\r\n"),
        ("ImageSets/Segmentation/train.txt", b"00\n01\n02\n"),
    ]
    for at, (file, *annotation) in enumerate(SCENE):
        files += [(f"JPEGImages/{at:02d}.png", file), (f"Annotations/{at:02d}.xml", voc_xml(*annotation))]
        if at < 3:
            files.append((f"SegmentationClass/{at:02d}.png", palette_png(class_map(*annotation))))
    return [(f"VOCdevkit/VOC2012/{name}", content) for name, content in files]
