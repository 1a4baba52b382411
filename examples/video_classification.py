"""Trains a 3D ResNet on videos in class folders, as Kinetics and UCF101 have them."""

import argparse

import torch
import torchvision

import feedline as fl
from feedline import transforms as T

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source")
parser.add_argument("--size", type=int, default=112)
parser.add_argument("--frames", type=int, default=16)
parser.add_argument("--batch-size", type=int, default=16)
parser.add_argument("--epochs", type=int, default=30)
args = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
recipe = [T.RandomResizedCrop(args.size, (0.5, 1)), T.RandomHorizontalFlip(), T.Normalize(0.45, 0.225)]
data = fl.Dataset(args.source, (fl.Video(None, recipe, frames=args.frames, fps=15), fl.Int()))
loader = fl.Loader(data, args.batch_size, shuffle=True, on_error="skip", output="torch", device=device)

model = torchvision.models.video.r3d_18(num_classes=len(data.classes)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
for epoch in range(args.epochs):
    total = 0.0
    for clips, labels in loader:
        # The model wants the channels before the frames.
        loss = torch.nn.functional.cross_entropy(model(clips.transpose(1, 2)), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    print(f"epoch {epoch + 1}: loss {total / len(loader):.3f} on {len(data)} videos")
