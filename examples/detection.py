"""Trains torchvision's Mask R-CNN on COCO, YOLO or VOC data, and saves it after each epoch."""

import argparse

import torch
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

import feedline as fl
from feedline import transforms as T

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", help="a COCO file, or a folder or zip of YOLO's or VOC's")
parser.add_argument("output", help="a folder or a bucket's prefix, for a preview and the checkpoints")
parser.add_argument("--split", help="such as train")
parser.add_argument("--root", help="the folder of a COCO file's pictures")
parser.add_argument("--masks", action="store_true", help="learn the objects' outlines too")
parser.add_argument("--backbone", default="resnet50")
parser.add_argument(
    "--size", type=int, default=800, help="the most that a picture's shorter side is resized to"
)
parser.add_argument("--batch-size", type=int, default=4)
parser.add_argument("--epochs", type=int, default=12)
args = parser.parse_args()

sides = [args.size * tenths // 10 for tenths in range(6, 11)]
recipe = [
    T.RandomIoUCrop(),
    T.RandomShortestSize(sides, 2 * args.size),
    T.RandomHorizontalFlip(),
    T.ToTensor(),
]
# The model keeps label 0 for the background, which YOLO and VOC give to a class.
fields = fl.Image(None, recipe, stack=False), fl.Objects(masks=args.masks, crowds=False, label_offset=1)
data = fl.Dataset(args.source, fields, split=args.split, root=args.root)
data.preview(f"{args.output}/preview.png")

device = "cuda" if torch.cuda.is_available() else "cpu"
loader = fl.Loader(data, args.batch_size, shuffle=True, output="torch", device=device)
backbone = resnet_fpn_backbone(
    backbone_name=args.backbone, weights=None, norm_layer=torch.nn.BatchNorm2d, trainable_layers=5
)
kind = detection.MaskRCNN if args.masks else detection.FasterRCNN
# The loader has resized the pictures, so the model's own resizing is turned off.
model = kind(backbone, len(data.classes) + 1, box_batch_size_per_image=args.size // 2, _skip_resize=True).to(
    device
)
optimizer = torch.optim.AdamW(model.parameters(), 1e-4)

with fl.Checkpoints(f"{args.output}/checkpoints", keep_last=1) as checkpoints:
    if state := checkpoints.load(output="torch"):
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        loader.load_state_dict(state["loader"])
    while (epoch := loader.epoch) < args.epochs:
        total, objects = 0.0, 0
        for images, targets in loader:
            optimizer.zero_grad()
            loss = sum(model(images, targets).values())
            loss.backward()
            optimizer.step()
            total, objects = total + loss.item(), objects + sum(len(target["boxes"]) for target in targets)
        print(f"epoch {epoch + 1}: loss {total / len(loader):.3f} on {objects} objects")
        state = {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "loader": loader.state_dict(),
        }
        checkpoints.save(epoch + 1, state)
