"""Learns without labels as DINO does: a student's ten views of a picture must agree with a teacher's two."""

import argparse
import copy

import torch
import torchvision

import feedline as fl
from feedline import transforms as T

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", help="any source of pictures")
parser.add_argument("--model", default="resnet50")
parser.add_argument("--size", type=int, default=224, help="the side of the two large views")
parser.add_argument("--batch-size", type=int, default=64)
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()


def view(side: int, scale: tuple[float, float], blur: float, solarize: float = 0) -> fl.Image:
    recipe = [
        T.RandomResizedCrop(side, scale, interpolation="bicubic"),
        T.RandomHorizontalFlip(),
        T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        T.RandomGrayscale(0.2),
        T.RandomApply([T.GaussianBlur(9, (0.1, 2.0))], blur),
        T.RandomSolarize(128, solarize),
        T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    return fl.Image(None, recipe)


# All ten fields read the same picture, which is decoded once. Each draws its own crop and colours.
large = [view(args.size, (0.4, 1), blur=1), view(args.size, (0.4, 1), blur=0.1, solarize=0.2)]
small = [view(args.size * 3 // 7, (0.05, 0.4), blur=0.5)] * 8
device = "cuda" if torch.cuda.is_available() else "cpu"
data = fl.Dataset(args.source, [*large, *small])
loader = fl.Loader(data, args.batch_size, shuffle=True, last_batch="drop", output="torch", device=device)

PROTOTYPES = 1024
student = torchvision.models.get_model(args.model, num_classes=PROTOTYPES).to(device)
teacher, centre = copy.deepcopy(student).requires_grad_(False), torch.zeros(PROTOTYPES, device=device)
optimizer = torch.optim.AdamW(student.parameters(), 5e-4)
for epoch in range(args.epochs):
    total = 0.0
    for views in loader:
        taught = teacher(torch.cat(views[:2]))
        targets = ((taught - centre) / 0.04).softmax(1).chunk(2)
        guesses = torch.cat([student(torch.cat(views[:2])), student(torch.cat(views[2:]))]).chunk(10)
        pairs = [
            (guess, target)
            for at, guess in enumerate(guesses)
            for own, target in enumerate(targets)
            if at != own
        ]
        loss = sum(torch.nn.functional.cross_entropy(guess / 0.1, target) for guess, target in pairs) / len(
            pairs
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            centre.lerp_(taught.mean(0), 0.1)
            for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
                slow.lerp_(fast, 0.004)
        total += loss.item()
    print(f"epoch {epoch + 1}: loss {total / len(loader):.3f} over {len(pairs)} pairs of views")
