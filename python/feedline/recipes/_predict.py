"""`feedline predict`, which names the likeliest classes of pictures and measures a model's latency."""

import argparse
import json
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline import _commands, _extras, _native
from feedline import transforms as T
from feedline._commands import number
from feedline._terminal import shown
from feedline.recipes import _augment, _data, _learners, _run, _timm
from feedline.recipes._group import Group

_WARM_UP_RUNS, _USUAL_BATCH = 3, 32
_Model = tuple[_learners.Learner, fl.Image, list[str]]


def main(arguments: Sequence[str]) -> int:
    parser = _commands.Parser("predict", "Name the classes of pictures, and measure a model's latency.")
    flag, count = parser.flag, number(int, 1, 2**31)
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help="pictures, or any source of them")
    flag("run train_url", "the folder of a run of `feedline train`", metavar="DEST")
    flag("checkpoint", "which of the run's: best, latest or a step", default="best")
    flag("model", "a pretrained timm model, such as resnet50.a1_in1k, in place of a run", metavar="NAME")
    flag("framework", "(default: the run's, or torch)", choices=_learners.FRAMEWORKS)
    flag("top top_k", "classes to name for each picture", type=count, default=5)
    flag(
        "batch_size", f"pictures at a time; it implies --latency (default: up to {_USUAL_BATCH})", type=count
    )
    flag("latency", "time the model on one batch", action="store_true")
    flag("repeats", "how often to time it", type=count, default=20)
    flag("precision", "of the forward pass", choices=_learners.PRECISIONS, default="fp32")
    flag("device", "torch's or MindSpore's name for it (default: an accelerator, if there is one)")
    flag("on_error", "what a bad picture does", choices=_native.choices("on_error"), default="raise")
    parser.storage_flags()
    flag("json", "print the result as JSON", action="store_true")
    flags = parser.parse_intermixed_args(arguments)
    if (flags.run is None) == (flags.model is None):
        parser.error("give exactly one of --run and --model")
    if flags.checkpoint not in ("best", "latest") and not flags.checkpoint.isdecimal():
        parser.error("--checkpoint must be best, latest or a step")
    return _commands.status_of(lambda: _predict(flags))


def _learner(flags: argparse.Namespace, framework: str, rows: int, **model: Any) -> _learners.Learner:
    spec = _learners.Spec(precision=flags.precision, device=flags.device, **model)
    return _learners.make(framework, spec, Group(), rows)


def _from_run(flags: argparse.Namespace, rows: int) -> _Model:
    run = fl.Checkpoints(flags.run, metric=_run.METRIC, storage_options=_commands.storage_options(flags))
    which = int(flags.checkpoint) if flags.checkpoint.isdecimal() else flags.checkpoint
    if which == "best" and not any(_run.METRIC in one.metrics and not one.abandoned for one in run.list()):
        which = "latest"
    if (state := _run.load(run, which, "numpy", "Name such a run")) is None:
        raise fl.NotFoundError(f"{flags.run}: it has no checkpoint. Name the --train_url of a run")
    saved, classes = state["run"]["flags"], state["run"]["classes"]
    framework = flags.framework or saved["framework"]
    if _learners.output_of(framework) != _learners.output_of(saved["framework"]):
        raise fl.ArgumentError(
            f"a run of {saved['framework']} cannot predict on {framework}. Leave --framework out"
        )
    timm, side = state["run"].get("timm"), saved["image_size"]
    model = {"model": saved["model"], "timm_arguments": timm and timm["arguments"]}
    learner = _learner(flags, framework, rows, classes=len(classes), image_size=side, **model)
    learner.restore(state)
    return learner, _augment.for_evaluation(saved["augment"], side, timm), classes


def _from_timm(flags: argparse.Namespace, rows: int) -> _Model:
    if flags.framework == "mindspore":
        raise fl.ArgumentError("timm's models are PyTorch's. Choose another --framework")
    timm, name, net = _extras.require("timm"), flags.model, _timm.create(flags.model, True)
    config = timm.data.resolve_model_data_config(net)
    side = config["input_size"][-1]
    outer = int(side / config["crop_pct"])
    resize = T.Resize((outer, outer) if config["crop_mode"] == "squash" else outer, config["interpolation"])
    image = fl.Image(
        None, [resize, T.CenterCrop(side), T.Normalize(config["mean"], config["std"])], exif=True
    )
    classes = net.pretrained_cfg.get("label_names") or [str(at) for at in range(net.num_classes)]
    if not net.pretrained_cfg.get("label_names") and (subset := timm.data.infer_imagenet_subset(net)):
        classes = [names.partition(",")[0] for names in timm.data.ImageNetInfo(subset).label_descriptions()]
    if not classes:
        raise fl.ArgumentError(f"{name} gives features, and no classes. Choose a classifier")
    learner = _learner(
        flags, flags.framework or "torch", rows, model=name, classes=len(classes), image_size=side, net=net
    )
    return learner, image, classes


def _latency(learner: _learners.Learner, images: Any, repeats: int) -> dict[str, float]:
    """Times the model. A run ends when its logits reach the host, so runs never overlap."""
    placed, seconds = learner.place(images), []
    for _ in range(_WARM_UP_RUNS + repeats):
        began = time.perf_counter()
        learner.logits(placed)
        seconds.append(time.perf_counter() - began)
    timed = seconds[_WARM_UP_RUNS:]
    return {"batch_size": len(images)} | {
        f"p{at}_ms": 1000 * float(np.percentile(timed, at)) for at in (50, 90, 95)
    }


def _predict(flags: argparse.Namespace) -> int:
    options = _commands.storage_options(flags)
    # The sources are checked before the model is loaded, which may take a long download.
    count = len(fl.Dataset(flags.sources, storage_options=options))
    rows = flags.batch_size or min(count, _USUAL_BATCH)
    learner, image, classes = (_from_run if flags.run else _from_timm)(flags, rows)
    data = fl.Dataset(flags.sources, (image, fl.Key(), fl.Valid()), storage_options=options)
    loader = fl.Loader(data, rows, world_size=1, last_batch="pad", on_error=flags.on_error)
    result: dict[str, Any] = {"predictions": []}
    for images, keys, valid in loader:
        chances = np.exp(_data.log_softmax(learner.logits(learner.place(images))))
        for row in np.flatnonzero(valid):
            likeliest = np.argsort(-chances[row], kind="stable")[: flags.top].tolist()
            top = [{"class": classes[at], "index": at, "probability": chances[row, at]} for at in likeliest]
            if flags.json:
                result["predictions"].append({"key": keys[row], "top": top})
            else:
                line = f"{keys[row]}: " + ", ".join(f"{one['class']} {one['probability']:.1%}" for one in top)
                print(shown(line))
    if flags.latency or flags.batch_size:
        times = result["latency"] = _latency(learner, images, flags.repeats)
        if not flags.json:
            print(
                f"latency at batch {rows}: "
                + ", ".join(f"p{at} {times[f'p{at}_ms']:.1f} ms" for at in (50, 90, 95))
            )
    if flags.json:
        print(json.dumps(result | {"skipped": [one.error for one in loader.skipped]}))
    return 0
