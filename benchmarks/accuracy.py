"""Compares the evaluation recipe with torchvision and Pillow, by pixels and by a real model's answers."""

import feedline as fl
from common import MEAN, STD, Bench, report
from feedline import transforms as T

MODEL = "resnet18.a1_in1k"


def known_labels(bench: Bench) -> list[int] | None:
    """Reads the photos' ImageNet classes from FOLDER.txt, if it exists. A line is a path and a class."""
    listing = bench.options.photos.with_suffix(".txt")
    if not listing.exists():
        return None
    pairs = (line.rsplit(maxsplit=1) for line in listing.read_text().splitlines() if line.strip())
    labels = {listing.parent / path: int(label) for path, label in pairs}
    return [labels[photo] for photo in bench.photos]


def run(bench: Bench) -> None:
    import timm
    import torch
    from PIL import Image
    from torchvision import transforms as V

    with fl.ShardWriter("s3://data/accuracy/%d.tar", 100, storage_options=bench.server.options) as writer:
        for number, photo in enumerate(bench.photos):
            writer.write({"__key__": str(number), "jpg": photo.read_bytes()})
    image = fl.Image("jpg", [T.Resize(256), T.CenterCrop(224), T.Normalize(MEAN, STD)])
    data = fl.Dataset(writer.shards, (image, fl.Key()), storage_options=bench.server.options)
    recipe = V.Compose([V.Resize(256), V.CenterCrop(224), V.ToTensor(), V.Normalize(MEAN, STD)])
    model = timm.create_model(MODEL, pretrained=True).eval()

    errors, answers = [], []
    for ours, keys in fl.Loader(data, 25, output="torch"):
        theirs = torch.stack([recipe(Image.open(bench.photos[int(key)]).convert("RGB")) for key in keys])
        errors += ((ours - theirs).abs() * torch.tensor(STD)[:, None, None] * 255).mean((1, 2, 3)).tolist()
        with torch.no_grad():
            answers.append(torch.stack([model(ours).argmax(1), model(theirs).argmax(1)]))
    ours, theirs = torch.cat(answers, 1)

    report("mean difference on the worst photo", f"{max(errors):.2f} levels", "1", max(errors) <= 1)
    same = int((ours == theirs).sum())
    report(f"{MODEL} agrees on", f"{same} of {len(ours)}", "98%", same >= 0.98 * len(ours))
    if labels := known_labels(bench):
        right = [int((guesses == torch.tensor(labels)).sum()) for guesses in (ours, theirs)]
        print(f"right answers: {right[0]} through feedline, {right[1]} through torchvision")
