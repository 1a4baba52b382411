"""`feedline train`, which checks the flags, the data and the destination, and then runs the job."""

import argparse
import importlib.util
import signal
from collections.abc import Sequence
from typing import Any

import feedline as fl
from feedline import _commands, _extras, _native
from feedline.recipes import _augment, _data, _flags, _group, _learners, _run, _timm
from feedline.recipes._job import Job
from feedline.recipes._report import Report

_USUAL_SIDE = 224


def main(arguments: Sequence[str]) -> int:
    flags = _flags.parse(arguments)
    return _commands.status_of(lambda: _train(flags))


def _train(flags: argparse.Namespace) -> int:
    _learners.require(flags.framework)
    options = _commands.storage_options(flags)
    timm = None
    if _is_timms(flags):
        timm, flags.image_size = _timm.describe(flags.model, flags.image_size)
    flags.image_size = flags.image_size or _USUAL_SIDE
    training, validation, classes = _data.open_both(flags, timm)
    run = _run.describe(flags, classes, [_data.identity(training), _data.identity(validation)], timm)
    output, remedy = _learners.output_of(flags.framework), "Choose another --train_url"
    _run.check_writable("--train_url", flags.train_url, options)
    if flags.log_url != flags.train_url:
        _run.check_writable("--log_url", flags.log_url, options)
    if saved := _run.load(fl.Checkpoints(flags.train_url, storage_options=options), "latest", output, remedy):
        _run.check_same(flags.train_url, saved["run"], run)

    group = _group.join(flags.framework, *_native.find_rank(None, None, []), flags.init_method)
    report = Report(flags.log_url, options, group.rank == 0, flags.json)
    job = _prepare(flags, run, saved, group, (training, validation), report)
    del saved
    stop = job.run()
    if timm and not stop and group.rank == 0:
        _export(flags, report)
    _conclude(flags, job, stop, report)
    group.leave()
    return 128 + stop if stop else 0


def _is_timms(flags: argparse.Namespace) -> bool:
    """Where torchvision has a model of the same name, timm's is meant only with --pretrained."""
    if flags.pretrained and flags.framework == "mindspore":
        raise fl.ArgumentError(
            "--pretrained takes timm's models, which are PyTorch's. Choose another --framework"
        )
    if flags.pretrained or flags.model in _learners.MODELS or flags.framework == "mindspore":
        return bool(flags.pretrained)
    models = _extras.require("torchvision.models", "torch")
    if flags.model in models.list_models(models) or not importlib.util.find_spec("timm"):
        return False
    return ":" in flags.model or bool(_extras.require("timm").is_model(flags.model.removeprefix("timm/")))


def _export(flags: argparse.Namespace, report: Report) -> None:
    url, options = f"{flags.train_url.rstrip('/')}/timm", _commands.storage_options(flags)
    best = fl.Checkpoints(flags.train_url, metric=_run.METRIC, storage_options=options).load("best", "torch")
    _timm.export(url, options, best, _augment.fit_for_timm(flags.augment))
    report.say(f"the best weights are in {url}, for timm")


def _prepare(
    flags: argparse.Namespace,
    run: dict[str, Any],
    saved: dict[str, Any] | None,
    group: _group.Group,
    data: tuple[fl.Dataset, fl.Dataset],
    report: Report,
) -> Job:
    chosen = ("model", "image_size", "precision", "device", "seed", "optimizer", "momentum", "weight_decay")
    spec = _learners.Spec(
        classes=len(run["classes"]),
        timm_arguments=run["timm"] and run["timm"]["arguments"],
        pretrained=flags.pretrained and not saved,
        **{name: getattr(flags, name) for name in chosen},
    )
    learner = _learners.make(flags.framework, spec, group, flags.batch_size)
    devices = group.size * learner.devices
    # The first start fixes the global batch size and the learning rate, for any later device count.
    new = {
        "global_batch_size": flags.batch_size * devices,
        "lr": flags.lr * (devices if flags.scale_lr else 1),
    }
    run = saved["run"] if saved else run | new | {"batch_size": flags.batch_size}
    rows = run["global_batch_size"]
    if rows % devices or not (flags.batch_size == run["batch_size"] or flags.batch_size * devices == rows):
        raise fl.ArgumentError(
            f"{flags.train_url}: it holds the checkpoints of another run, "
            f"with --batch_size {run['batch_size']} and {rows} images a step. "
            f"Keep that flag and use a number of devices that divides {rows}, or choose another --train_url"
        )
    shared: dict[str, Any] = {
        "global_batch_size": rows,
        "rank": group.rank,
        "world_size": group.size,
        "last_batch": "pad",
        "threads": flags.threads,
        "on_error": flags.on_error,
    }
    mixing = _augment.for_batches(flags.augment, len(run["classes"]))
    training = fl.Loader(
        data[0], shuffle=True, seed=flags.seed, batch_transforms=mixing, **shared, **learner.loader_options
    )
    checkpoints = fl.Checkpoints(
        flags.train_url,
        keep_last=2,
        keep_best=1,
        keep_every=flags.keep_every * len(training),
        metric=_run.METRIC,
        storage_options=_commands.storage_options(flags),
        rank=group.rank,
    )
    job = Job(flags, run, group, learner, (training, fl.Loader(data[1], **shared)), checkpoints, report)
    report.say(
        f"{flags.model} on {flags.framework}: "
        f"{len(data[0]):,} images to train on and {len(data[1]):,} to validate, "
        f"{len(run['classes'])} classes, {len(training):,} steps of {devices} x {rows // devices} an epoch, "
        f"learning rate {run['lr']:g}"
    )
    if saved:
        job.restore(saved)
        report.say(f"resuming at step {job.step}, with {len(job.history)} of {flags.epochs} epochs done")
    return job


def _conclude(flags: argparse.Namespace, job: Job, stop: int, report: Report) -> None:
    best = max(job.history, key=lambda epoch: epoch[_run.METRIC], default=None)
    if stop:
        report.say(f"{signal.Signals(stop).name}: saved step {job.step}. Run the same command to go on")
    elif best:
        report.say(
            f"best: {best[_run.METRIC]:.1%} in epoch {best['epoch']}. "
            f"The checkpoints are in {flags.train_url}"
        )
    report.write_log()
    report.result({"finished": not stop, "step": job.step, "best": best, "epochs": job.history})
