"""The flags of `feedline train`."""

import argparse
from collections.abc import Sequence

from feedline import _native
from feedline._commands import Parser, number
from feedline.recipes import _augment, _learners, _schedule

#: Each optimiser's usual learning rate and weight decay.
_OPTIMIZERS = {"adamw": (1e-3, 0.01), "adam": (1e-3, 0.0), "sgd": (0.05, 5e-4), "adadelta": (1.0, 0.0)}
#: The size and the augmentation that the small nets are made for.
_SMALL_NETS = {"mnist": (28, "none"), "lenet": (32, "none"), "resnet18-cifar": (32, "cifar")}


def _names(text: str) -> list[str]:
    return text.split(",")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser("train", "Train an image classifier. Started again, it goes on from its last checkpoint.")
    flag, count = parser.flag, number(int, 1, 2**31)
    flag("data_url", "the labelled images: any source", metavar="SOURCE", nargs="+", required=True)
    flag("train_url", "the folder for checkpoints", metavar="DEST", required=True)
    flag("log_url", "the folder for logs, curves and predictions (default: DEST)", metavar="URL")
    flag("val_url", "images to validate on, in place of a split", metavar="SOURCE", nargs="+")
    flag("framework", "what does the maths", choices=_learners.FRAMEWORKS, default="torch")
    models = f"{', '.join(_learners.MODELS)} or, except with mindspore, any of torchvision's or timm's"
    flag("model", models, metavar="NAME", default="resnet18")
    pretrained = "fine-tune timm's weights for --model, or for the name given here"
    flag("pretrained", pretrained, metavar="NAME", nargs="?", const=True, default=False)
    flag("epochs", "passes over the data", type=count, default=10)
    flag("batch_size", "images on each device", type=count, default=64)
    flag(
        "image_size",
        "the side of the model's input (default: 224, or the model's own)",
        type=number(int, 8, 4097),
    )
    flag("split", "the share of the data to train on", type=number(float, 0, 1), default=0.75)
    flag("augment augmentation", "(default: imagenet, or a small net's own)", choices=_augment.PRESETS)
    flag("optimizer optimiser", "how weights are updated", choices=_OPTIMIZERS, default="adamw")
    flag(
        "lr learning_rate",
        "the highest learning rate (default: the optimiser's usual, or a tenth of it to fine-tune)",
        type=number(float, 0),
    )
    flag("scale_lr", "multiply the learning rate by the number of devices", action="store_true")
    flag("schedule", "how the learning rate falls", choices=_schedule.SCHEDULES, default="cosine")
    flag("momentum", "of sgd", type=number(float, 0, 1), default=0.9)
    flag("weight_decay", "(default: the optimiser's usual)", type=number(float, 0))
    flag("precision", "of the forward pass", choices=_learners.PRECISIONS, default="fp32")
    flag(
        "seed",
        "of the split, the order, the augmentation and the weights",
        type=number(int, 0, 2**31),
        default=0,
    )
    flag("keep_every", "epochs between checkpoints that stay for good", type=count, default=10)
    flag("save_steps", "also save after each so many steps", type=count)
    flag("save_minutes", "also save when this long has passed", type=number(float, 0), default=15)
    flag("device", "torch's or MindSpore's name for it (default: an accelerator, if there is one)")
    flag("threads", "decode threads (default: this rank's share of the cores)", type=count)
    flag("cache", "keep what is fetched in this local folder", metavar="FOLDER")
    flag("on_error", "what a bad sample does", choices=_native.choices("on_error"), default="raise")
    flag("classes", 'their names in order, with commas between; or "numbers"', type=_names)
    flag("label", "the column of a label list that holds the label; or __shard__", metavar="COLUMN")
    flag("one_hot", "the columns of a label list that hold a one-hot label", type=_names, metavar="COLUMNS")
    flag("columns", "the headings of a label list that has none", type=_names, metavar="NAMES")
    flag("root", "where a label list's paths start: a folder, a zip or a tar", metavar="PATH")
    flag("format", "of the sources, if it is not recognised rightly")
    flag("data_split", "the split of --data_url to train on, such as train", metavar="NAME")
    flag("val_split", "the split of --val_url, or else of --data_url, to validate on", metavar="NAME")
    flag("config", "of a Hugging Face dataset", metavar="NAME")
    flag("saved_table", "open a folder or a label list again without listing it", action="store_true")
    flag("encoding", "of a label list or of a zip's names")
    flag(
        "init_method",
        "where the ranks meet, as torch.distributed writes it (default: from the launcher)",
        metavar="URL",
    )
    parser.storage_flags()
    flag("json", "print the result as JSON, and the log to standard error", action="store_true")

    flags = parser.parse_args(arguments)
    if isinstance(flags.pretrained, str):
        flags.model, flags.pretrained = flags.pretrained, True
    lr, decay = _OPTIMIZERS[flags.optimizer]
    size, augment = _SMALL_NETS.get(flags.model, (None, "imagenet"))
    # A size that is still unknown is settled once the model is.
    defaults = {
        "lr": lr / 10 if flags.pretrained else lr,
        "weight_decay": decay,
        "image_size": size,
        "augment": augment,
        "log_url": flags.train_url,
    }
    vars(flags).update({name: value for name, value in defaults.items() if getattr(flags, name) is None})
    return flags
