"""PyTorch and Lightning on a TOS bucket: list it, save a model to it, and train from its tar shards.

    python examples/lightning_on_tos.py tos://bucket/shards/ tos://bucket/output --classes 1000

The endpoint and the keys come from TOS_ENDPOINT, TOS_REGION, TOS_ACCESS_KEY and TOS_SECRET_KEY.
"""

import argparse
import os

import lightning
import PIL.Image
import torch
import torchvision
from torchvision import transforms
from tos import EnvCredentialsProvider

import feedline as fl
from feedline import transforms as T
from feedline.compat import FSSpecFileLister, FSSpecFileOpener
from feedline.fs import TosFileSystem
from feedline.integrations.lightning import CheckpointIO, DataModule, Throughput

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Classifier(lightning.LightningModule):
    def __init__(self, name, classes):
        super().__init__()
        self.net = torchvision.models.get_model(name, num_classes=classes)

    def training_step(self, batch):
        images, labels = batch
        return torch.nn.functional.cross_entropy(self.net(images), labels)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


class Decode:
    def __init__(self, size):
        steps = [transforms.RandomResizedCrop(size), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
        self.transform = transforms.Compose(steps)

    def __call__(self, sample):
        return self.transform(PIL.Image.open(sample[".jpg"]).convert("RGB")), int(sample[".cls"].read())


def as_with_torchdata(args, options):
    """An existing torchdata pipeline, with only its imports changed."""
    lister = FSSpecFileLister(root=args.shards, **options).sharding_filter()
    samples = (
        FSSpecFileOpener(lister, mode="rb", **options).load_from_tar().webdataset().map(Decode(args.size))
    )
    return torch.utils.data.DataLoader(samples, args.batch_size, num_workers=2)


def natively(args, options):
    """The native equivalent, which decodes on native threads and can resume in mid-epoch."""
    image = fl.Image("jpg", [T.RandomResizedCrop(args.size), T.Normalize(MEAN, STD)])
    data = fl.Dataset(args.shards, (image, fl.Int("cls")), storage_options=options)
    return DataModule(data, batch_size=args.batch_size, last_batch="drop")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", help="a folder of tars with .jpg and .cls members")
    parser.add_argument("output")
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    options = {
        "endpoint_url": os.environ["TOS_ENDPOINT"],
        "region": os.environ.get("TOS_REGION"),
        "credentials_provider": EnvCredentialsProvider(),
    }

    for path, file in FSSpecFileOpener(FSSpecFileLister(root=args.shards, **options), mode="rb", **options):
        with file:
            print(f"{path}: {len(file.read()):,} bytes")

    fs, path = TosFileSystem(**options), f"{args.output.removeprefix('tos://')}/resnet18.pt"
    with fs.open(path, "wb") as file:
        torch.save(torchvision.models.resnet18().state_dict(), file)
    with fs.open(path, "rb") as file:
        print(f"{path}: {torchvision.models.resnet18().load_state_dict(torch.load(file))}")

    for pipeline in (as_with_torchdata, natively):
        print(f"training {pipeline.__name__.replace('_', ' ')}")
        trainer = lightning.Trainer(
            max_epochs=args.epochs,
            precision="16-mixed" if torch.cuda.is_available() else "bf16-mixed",
            callbacks=[Throughput()],
            plugins=[CheckpointIO(options)],
            logger=False,
            enable_checkpointing=False,
        )
        trainer.fit(Classifier(args.model, args.classes), pipeline(args, options))
    trainer.save_checkpoint(f"{args.output}/last.ckpt")


if __name__ == "__main__":
    main()
