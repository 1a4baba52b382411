"""Boxes, masks and keypoints follow their picture, as torchvision's tv_tensors and pycocotools have them."""

import io
import json
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from scipy import stats
from torchvision import tv_tensors
from torchvision.transforms import v2

import feedline as fl
from annotated import SCENE, class_map, coco_files, palette_png
from feedline import transforms as T
from support import encode, picture, write_folder, write_tar

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
EXACT = v2.InterpolationMode.NEAREST_EXACT
#: Transforms whose draws are fixed, given the module that has them and its filter for resizing.
FIXED = {
    "none": lambda M, _: [M.RandomHorizontalFlip(0)],
    "flip": lambda M, _: [M.RandomHorizontalFlip(1)],
    "two flips": lambda M, _: [M.RandomVerticalFlip(1), M.RandomHorizontalFlip(1)],
    "resize": lambda M, nearest: [M.Resize((161, 177), nearest)],
    "crop": lambda M, _: [M.CenterCrop((30, 40))],
    "pad": lambda M, _: [M.Pad([3, 4, 5, 6]), M.RandomHorizontalFlip(1), M.CenterCrop(50)],
    "jitter": lambda M, nearest: [
        M.RandomHorizontalFlip(1),
        M.ScaleJitter((200, 200), (1.513, 1.513), nearest),
    ],
    "rotation": lambda M, _: [M.RandomRotation((20, 20))],
    "affine": lambda M, _: [M.RandomAffine((-10, -10), scale=(1.2, 1.2), shear=(5, 5, 3, 3))],
}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("coco"), coco_files()) / "annotations/instances_val2017.json"


@pytest.fixture(params=["scene", "instances", "person_keypoints"])
def annotations(request):
    if request.param == "scene":
        return request.getfixturevalue("scene")
    return request.getfixturevalue("public_data") / f"coco/annotations/{request.param}_val2017.json"


def opened(path, transforms=(), **options):
    fields = {"image": fl.Image(None, transforms, stack=False), "target": fl.Objects(**options)}
    return fl.Dataset(path, fields | {"id": fl.Int("image_id")})


def reference(coco, image_id):
    size = coco.imgs[image_id]["height"], coco.imgs[image_id]["width"]
    objects = coco.imgToAnns[image_id]
    boxes = tv_tensors.BoundingBoxes(
        [one["bbox"] for one in objects], format="XYWH", canvas_size=size, dtype=torch.float32
    )
    points = (
        torch.tensor([one.get("keypoints", [0, 0, 0]) for one in objects]).float().view(len(objects), -1, 3)
    )
    return {
        "boxes": v2.ConvertBoundingBoxFormat("XYXY")(boxes),
        "labels": torch.tensor([one["category_id"] for one in objects]),
        "masks": tv_tensors.Mask(np.stack([coco.annToMask(one) for one in objects])),
        "keypoints": tv_tensors.KeyPoints(points[..., :2], canvas_size=size),
        "image": tv_tensors.Image(torch.zeros(1, *size)),
    }, points[..., 2].numpy()


@pytest.mark.parametrize("name", FIXED)
def test_objects_are_where_torchvision_puts_them(annotations, name):
    coco = COCO(annotations)
    has_points = "keypoints" in coco.dataset["annotations"][0]
    unswapped = list(range(len(coco.dataset["annotations"][0].get("keypoints", [])) // 3))
    options = {"masks": True, "keypoints": has_points, "flip_idx": unswapped}
    theirs, checked = v2.Compose(FIXED[name](v2, EXACT)), 0
    for sample in opened(annotations, FIXED[name](T, "bilinear"), **options):
        ours = sample["target"]
        if not coco.imgToAnns[sample["id"]]:
            assert (ours["boxes"].shape, ours["masks"].shape) == ((0, 4), (0, *sample["image"].shape[1:]))
            continue
        stored, visibility = reference(coco, sample["id"])
        wanted = v2.ClampBoundingBoxes()(theirs(stored))
        kept = (wanted["boxes"][:, 2:] > wanted["boxes"][:, :2]).all(1).numpy()
        assert np.allclose(ours["boxes"], wanted["boxes"][kept], atol=1e-2)
        assert ours["labels"].tolist() == wanted["labels"][kept].tolist()
        masks = wanted["masks"][kept].numpy()
        assert ours["masks"].shape == masks.shape
        # Where a pixel's centre falls exactly between two others, either may be taken.
        tolerance = 0.03 if name in ("resize", "jitter", "rotation", "affine") else 0
        assert (ours["masks"] != masks).sum() <= tolerance * masks.sum()
        if has_points:
            marked, points = visibility[kept] > 0, wanted["keypoints"][kept].numpy()
            assert np.allclose(ours["keypoints"][..., :2][marked], points[marked], atol=1e-2)
            assert not ours["keypoints"][~marked].any()
            outside = ((points < -1) | (points > sample["image"].shape[:0:-1])).any(-1)
            assert not ours["keypoints"][..., 2][outside].any()
        checked += kept.sum()
    assert checked


def test_any_polygon_has_the_pixels_that_pycocotools_gives():
    rng = np.random.default_rng(0)
    polygons = [rng.uniform(-12, 52, 2 * rng.integers(3, 9)).round(at % 3).tolist() for at in range(400)]
    objects = [{"bbox": [0, 0, 5, 5], "category_id": 1, "segmentation": [polygon]} for polygon in polygons]
    columns = {"image": [picture(40, 31)], "objects": [json.dumps(objects)]}
    _, target = fl.Dataset.from_arrays(columns, (fl.Image(), fl.Objects(masks=True)))[0]
    assert np.array_equal(target["masks"], rle.decode(rle.frPyObjects(polygons, 31, 40)).transpose(2, 0, 1))


def test_a_flip_exchanges_left_and_right(scene):
    plain, flipped = (opened(scene, [T.RandomHorizontalFlip(p)], keypoints=True)[1]["target"] for p in (0, 1))
    ((_, left, right),) = plain["keypoints"].tolist()
    assert flipped["keypoints"].tolist() == [
        [[0, 0, 0], [63 - right[0], *right[1:]], [63 - left[0], *left[1:]]]
    ]
    assert opened(scene, keypoints=True)[0]["target"]["keypoints"].shape == (0, 3, 3)

    columns = {
        "image": [picture(9, 9)],
        "json": [{"boxes": [[1, 1, 5, 5]], "labels": [0], "keypoints": [[[2, 3]]]}],
    }
    data = fl.Dataset.from_arrays(
        columns, (fl.Image(None, T.RandomHorizontalFlip(1)), fl.Objects("json", keypoints=True))
    )
    with pytest.warns(fl.DataWarning, match=r"which keypoints are left.*flip_idx"):
        assert data[0][1]["keypoints"].tolist() == [[[6, 3, 2]]]


def bright_boxes(count=40):
    """Black pictures with one white box each, which is also their mask at twice the size."""
    rng, pictures, targets = np.random.default_rng(1), np.zeros((count, 120, 160), np.uint8), []
    for pixels in pictures:
        left, top = rng.integers(10, 60, 2).tolist()
        pixels[top : top + 40, left : left + 70] = 255
        outline = [left, top, left + 70, top, left + 70, top + 40, left, top + 40]
        targets.append([{"bbox": [left, top, 70, 40], "category_id": 3, "segmentation": [outline]}])
    return {"image": pictures, "objects": targets, "classes": (pictures // 255).repeat(2, 1).repeat(2, 2)}


@pytest.mark.parametrize(
    ("transforms", "options"),
    [
        ([T.RandomResizedCrop(96), T.RandomHorizontalFlip(), T.RandomVerticalFlip()], {}),
        (
            [T.RandomResizedCrop(96), T.RandomHorizontalFlip()],
            {"image_cache": fl.ImageCache(1 << 20, side=90)},
        ),
        ([T.ScaleJitter((128, 128), (0.5, 2)), T.RandomCrop(128, pad_if_needed=True)], {}),
        ([T.RandomIoUCrop(), T.RandomHorizontalFlip(), T.Letterbox(100, fill=0)], {}),
        ([T.RandomHorizontalFlip(), T.RandomPerspective(0.3, p=1)], {}),
        ([T.RandomApply([T.RandomRotation(40, expand=True)]), T.RandomShortestSize([90, 140])], {}),
        ([T.RandomHorizontalFlip()], {"buckets": fl.AspectBuckets(0, [(100, 110)], random_crop=True)}),
    ],
)
def test_they_follow_random_transforms(transforms, options):
    fields = (fl.Image("image", transforms, stack=False), fl.Objects(masks=True), fl.Mask("classes", fill=0))
    loader = fl.Loader(fl.Dataset.from_arrays(bright_boxes(), fields), 40, shuffle=True, **options)
    for _ in range(2):
        (batch,) = loader
        for image, target, classes in zip(*batch, strict=True):
            white, edge = image[0] > 127, 0.025 * classes.size
            assert (white != classes).sum() < edge
            if not len(target["boxes"]):
                assert white.sum() < edge
                continue
            assert (white != target["masks"][0]).sum() < edge
            if white.sum() > edge:
                rows, columns = np.nonzero(white)
                seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
                assert np.allclose(target["boxes"][0], seen, atol=3)


@pytest.mark.slow
def test_the_crop_of_ssd_draws_as_torchvisions_does():
    boxes = [[10, 10, 60, 50], [70, 40, 150, 110], [0, 90, 30, 120]]
    columns = {
        "image": np.zeros((1500, 120, 160), np.uint8),
        "objects": [{"boxes": boxes, "labels": [1, 2, 3]}] * 1500,
    }
    recipe = v2.Compose([v2.RandomIoUCrop(), v2.SanitizeBoundingBoxes()])
    ((images, targets),) = fl.Loader(
        fl.Dataset.from_arrays(columns, (fl.Image(None, recipe, stack=False), fl.Objects())), 1500
    )
    ours = [(*image.shape[1:], target["labels"].sum()) for image, target in zip(images, targets, strict=True)]
    torch.manual_seed(0)
    stored = {
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(120, 160)),
        "labels": torch.tensor([1, 2, 3]),
    }
    drawn = (recipe(tv_tensors.Image(torch.zeros(1, 120, 160)), stored) for _ in range(1500))
    theirs = [(*image.shape[1:], target["labels"].sum()) for image, target in drawn]
    assert (stats.ks_2samp(np.array(ours), np.array(theirs)).pvalue > 0.001).all()


def test_options(scene):
    def target(**options):
        return opened(scene, **options)[7]["target"]

    edges = np.array([box for _, box in SCENE[7][3]])
    sides = edges[:, 2:] - edges[:, :2]
    assert np.array_equal(target(box_format="xywh")["boxes"], np.hstack([edges[:, :2], sides]))
    assert np.array_equal(target(box_format="cxcywh")["boxes"], np.hstack([edges[:, :2] + sides / 2, sides]))
    assert np.array_equal(target(min_size=20)["boxes"], edges[sides.min(1) >= 20])
    assert np.array_equal(target(label_offset=1)["labels"], target()["labels"] + 1)
    assert len(target(crowds=False, masks=True)["masks"]) == 8 < len(target()["boxes"])
    assert {name: str(array.dtype) for name, array in target(masks=True, keypoints=True).items()} == {
        "boxes": "float32",
        "labels": "int64",
        "masks": "uint8",
        "keypoints": "float32",
    }


def test_a_batch_is_lists_of_tensors_also_after_a_map_a_substitute_and_pickling(scene):
    def check(sample):
        assert sample["id"] != 102
        return sample

    data = pickle.loads(pickle.dumps(opened(scene, masks=True)))
    with pytest.warns(fl.DataWarning, match="skipped"):
        batches = [
            next(iter(fl.Loader(one, 4, output="torch", on_error="skip"))) for one in (data, data.map(check))
        ]
    for batch in batches:
        assert type(batch["image"]) is type(batch["target"]) is list
        for image, target in zip(batch["image"], batch["target"], strict=True):
            assert image.dtype == target["masks"].dtype == torch.uint8
            assert image.shape[1:] == target["masks"].shape[1:]


def test_a_mask_is_never_blended_and_its_border_is_the_fill(tmp_path):
    classes = class_map(*SCENE[7][1:]) * 50
    files = [("a.jpg", encode(picture(64, 96))), ("a.png", palette_png(classes))]
    path, recipe = (
        write_tar(tmp_path / "a.tar", files),
        [T.Resize(100), T.Pad(2), T.RandomRotation(30, "bicubic")],
    )
    assert np.array_equal(fl.Dataset(path, (fl.Image(), fl.Mask("png")))[0][1], classes)
    for fill, dtype in [(255, "uint8"), (-100, "int64")]:
        ((images, masks),) = fl.Loader(
            fl.Dataset(path, (fl.Image(None, recipe), fl.Mask("png", fill=fill, dtype=dtype))), 1
        )
        assert (images.shape, masks.shape, masks.dtype) == ((1, 3, 154, 104), (1, 154, 104), dtype)
        assert set(masks.ravel()) == {*classes.ravel().tolist(), fill}
    with pytest.raises(fl.DataError, match=r"a\.jpg: it has several channels, but a mask"):
        fl.Dataset(path, (fl.Image("jpg"), fl.Mask("jpg")))[0]
    with pytest.raises(fl.MissingFieldError, match='no member "png"'):
        fl.Dataset(write_tar(tmp_path / "b.tar", files[:1]), (fl.Image(), fl.Mask("png")))[0]


def test_each_follows_the_picture_that_it_names():
    fields = {
        "small": fl.Image("image", T.Resize((60, 80))),
        "large": fl.Image("image"),
        "target": fl.Objects(image="small"),
        "classes": fl.Mask("classes", image="large"),
    }
    sample = fl.Dataset.from_arrays(bright_boxes(1), fields)[0]
    assert (sample["target"]["boxes"][0, 2] - sample["target"]["boxes"][0, 0], sample["classes"].shape) == (
        35,
        (120, 160),
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (lambda: (fl.Objects(),), "follows a picture. Add an Image"),
        (lambda: (fl.Image(), fl.Image(), fl.Mask("classes")), "several Image fields"),
        (lambda: {"a": fl.Image(), "b": fl.Objects(image="c")}, "image must be one of 'a', 'b'"),
        (lambda: (fl.Image(None, T.RandomIoUCrop()),), "Add an Objects field"),
        (lambda: (fl.Image(), fl.Mask("classes", fill=-1, dtype="uint8")), "holds fill"),
        (lambda: (fl.Image(), fl.Objects(flip_idx=[0, 0])), "each number below 2 once"),
        (lambda: (fl.Image(), fl.Objects(box_format="yxyx")), "box_format must be one of"),
    ],
)
def test_fields_that_make_no_sense(fields, words):
    with pytest.raises(fl.ArgumentError, match=words):
        fl.Dataset.from_arrays(bright_boxes(1), fields())


def test_nothing_may_move_the_pixels_behind_their_back():
    with pytest.warns(fl.DataWarning, match="RandomZoomOut"):
        image = fl.Image(None, v2.Compose([v2.RandomZoomOut()]))
    with pytest.raises(fl.ArgumentError, match="cannot follow a picture whose last transforms run in Python"):
        fl.Dataset.from_arrays(bright_boxes(1), (image, fl.Objects()))
    data = fl.Dataset.from_arrays(bright_boxes(1) | {"cls": [0]}, (fl.Image("image"), fl.Int(), fl.Objects()))
    with pytest.raises(fl.ArgumentError, match="no mask or objects"):
        fl.Loader(data, 2, batch_transforms=T.CutMix(num_classes=2))


def test_preview_draws_them():
    def colours(*fields):
        png = fl.Dataset.from_arrays(bright_boxes(1), (fl.Image("image"), *fields)).preview()
        return {colour for _, colour in Image.open(io.BytesIO(png)).getcolors()}

    plain = colours()
    assert colours(fl.Objects()) - plain == {(255, 208, 0)}
    assert colours(fl.Objects(masks=True, box_format="cxcywh")) - plain == {(255, 208, 0), (255, 231, 127)}
    assert colours(fl.Mask("classes")) - plain == {(159, 239, 159)}
