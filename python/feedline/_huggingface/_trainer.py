"""Makes Transformers' `Trainer` take a `Loader` as its dataset, and resume it at the right step."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

from torch.utils.data import DataLoader

from feedline import _warnings
from feedline._collate import uncollate
from feedline._errors import ArgumentError, StateError
from feedline._frameworks import _hooks, _outputs
from feedline._huggingface._accelerate import PreparedLoader, as_prepared
from feedline._loader import Loader

_Call = Callable[..., Any]
#: The key of the loader's state among the callbacks' states, which the Trainer saves in each checkpoint.
_ENTRY = "feedline"
_STACKING = "default_data_collator", "DataCollatorWithPadding"


def patch(trainer: Any) -> None:
    hooks = {
        "_get_dataloader": _get_dataloader,
        "_run_epoch": _run_epoch,
        "evaluation_loop": _evaluation_loop,
    }
    for name in hooks.keys() & vars(trainer):
        _hooks.intercept(trainer, name, hooks[name])


def _get_dataloader(original: _Call, trainer: Any, *arguments: Any, **keywords: Any) -> Any:
    """Turns batching off for a loader, since the Trainer would take each of its batches for a sample."""
    given = inspect.signature(original).bind(trainer, *arguments, **keywords).arguments
    if not isinstance(loader := given["dataset"], Loader):
        return original(trainer, *arguments, **keywords)
    args, collator = trainer.args, trainer.data_collator
    is_custom = not getattr(collator, "__module__", "").startswith("transformers.")
    collate = functools.partial(
        _collate,
        trainer._get_collator_with_removed_columns(collator, description=given["description"]),
        is_custom and 1 in (given["batch_size"], args.per_device_train_batch_size),
    )
    # These two would only stack the rows again, and one would add a mask that lets documents see each other.
    if (
        loader.dataset._schemas[0].is_packed
        and getattr(collator, "__name__", type(collator).__name__) in _STACKING
    ):
        collate = functools.partial(_packed_tensors, loader.dataset._schemas[0].names)
    workers = {"num_workers": args.dataloader_num_workers, "prefetch_factor": args.dataloader_prefetch_factor}
    workers["persistent_workers"] = args.dataloader_persistent_workers and given.get("is_training", False)
    workers["multiprocessing_context"] = getattr(args, "dataloader_multiprocessing_context", None)
    prepared = trainer.accelerator.prepare(DataLoader(given["dataset"], None, collate_fn=collate, **workers))
    if isinstance(prepared, PreparedLoader):
        # The Trainer takes `len(prepared.dataset)` for the number of samples.
        prepared.dataset = loader.dataset
    return prepared


def _packed_tensors(names: Any, batch: dict[str, Any]) -> Any:
    """The batch for the model, which does not take a `Valid` field after the three of a packed row."""
    return _outputs.map_arrays(
        _outputs.to_torch, {name: batch[name] for name in batch if name not in names[3:]}
    )


def _collate(collator: _Call, takes_batches: bool, batch: Any) -> Any:
    """Gives the Trainer's collator the list of samples that it expects, or else a list of one whole batch."""
    if takes_batches:
        return collator([batch])
    samples = uncollate(batch) if isinstance(batch, dict | tuple) else list(batch)
    collated = collator(samples)
    is_dict = isinstance(collated, dict) and isinstance(batch, dict)
    if is_dict and collated and all(value is samples[0].get(name) for name, value in collated.items()):
        raise ArgumentError(
            "the data_collator returned the first of the samples that it was given. Leave it out, or set "
            "per_device_train_batch_size=1 to have it called with a list of one whole batch"
        )
    return collated


def _run_epoch(original: _Call, trainer: Any, *arguments: Any, **keywords: Any) -> Any:
    """Wraps a plain `DataLoader` so that it has `set_epoch`, and records the loader in checkpoints."""
    call = inspect.signature(original).bind(trainer, *arguments, **keywords)
    if (prepared := as_prepared(call.arguments.get("train_dataloader"))) is not None:
        call.arguments["train_dataloader"] = prepared
        _check_resume(trainer, prepared._loader, call.arguments)
        start = prepared._loader.state_dict(0) | {"epoch": call.arguments.get("epoch", 0)}
        trainer.state.stateful_callbacks[_ENTRY] = start
    return original(*call.args, **call.kwargs)


def _check_resume(trainer: Any, loader: Loader, given: dict[str, Any]) -> None:
    """Warns if the loader has changed since the checkpoint, as the Trainer resumes by counting steps."""
    epoch, skipped = given.get("epoch"), given.get("steps_trained_in_current_epoch", 0)
    resumes = given.get("resume_from_checkpoint") and epoch == given.get("epochs_trained")
    if resumes and not trainer.args.ignore_data_skip:
        saved, here = trainer.state.epoch, epoch + skipped / len(loader)
        if not math.isclose(saved, here):
            _warnings.warn(
                f"the checkpoint was saved after {saved:.4g} epochs, but with this loader its step comes "
                f"after {here:.4g}, so samples will be repeated or missed. Use the same data and "
                "global_batch_size"
            )
        if state := trainer.state.stateful_callbacks.get(_ENTRY):
            try:
                loader.load_state_dict(state | {"epoch": epoch})
            except StateError as error:
                _warnings.warn(
                    f"the checkpoint is of another loader, so samples may be repeated or missed: {error}"
                )


def _evaluation_loop(original: _Call, trainer: Any, dataloader: Any, *arguments: Any, **keywords: Any) -> Any:
    if (prepared := as_prepared(dataloader)) is None:
        return original(trainer, dataloader, *arguments, **keywords)
    prepared.dataset = prepared._loader.dataset
    # The loop gathers everything with `gather_for_metrics`, which leaves padding out.
    prepared._loader._warned.add("padding")
    # The loop weights each batch's loss by this size.
    size, trainer.args.per_device_eval_batch_size = (
        trainer.args.per_device_eval_batch_size,
        prepared.batch_size,
    )
    try:
        return original(trainer, prepared, *arguments, **keywords)
    finally:
        trainer.args.per_device_eval_batch_size = size
