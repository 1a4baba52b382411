"""Converts weights between PyTorch, safetensors and MindSpore, as a function and as a command."""

import dataclasses
import json
import pickle
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from feedline import _arguments, _commands, _files, _native, _storage
from feedline._checkpoints import Checkpoints
from feedline._errors import ArgumentError, DataError, Error, NotFoundError
from feedline._frameworks import _tensors

_Weights = tuple[list[tuple[str, _native.Tensor]], list[str]]
_Source = _arguments.PathLike | Mapping[str, Any]
_TORCH_ENDINGS = (".pt", ".pth", ".bin")
#: Where training scripts keep the weights among the rest of their state.
_USUAL_KEYS = ("state_dict", "model", "model_state_dict", "net")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Conversion:
    """What `convert` did with the tensors.

    Attributes:
        written: The number of tensors written.
        renamed: For each renamed tensor, its name in the source and its new name.
        unmatched: The source's entries that were left out, since nothing matches them.
        missing: The tensors of `like` that nothing was found for.
        unsure: Tensors that were written, but named by a rule that only `like` could confirm.
    """

    written: int
    renamed: dict[str, str]
    unmatched: list[str]
    missing: list[str]
    unsure: list[str]


def _of_state(state: Any, key: str | None) -> _Weights:
    if not isinstance(state, Mapping):
        raise DataError(
            f"the source holds a {type(state).__name__}, not weights by name. Save a state_dict()"
        )
    key = key or next((name for name in _USUAL_KEYS if isinstance(state.get(name), Mapping)), None)
    if key is not None and not isinstance(state.get(key), Mapping):
        raise ArgumentError(f"the source has no weights under {key!r}. It has {list(state)[:20]}")
    chosen = state if key is None else state[key]
    tensors = [
        (str(name), _tensors.snapshot(value))
        for name, value in chosen.items()
        if _tensors.framework_of(value)
    ]
    if not tensors:
        raise ArgumentError(
            f"the source has no tensors at its top, only {list(chosen)[:20]}. Name one of those as the key"
        )
    others = [name for name, value in chosen.items() if not _tensors.framework_of(value)]
    return tensors, list(map(str, [*others, *(name for name in state if key not in (None, name))]))


def _torch() -> Any:
    _tensors.converter("torch")
    return sys.modules["torch"]


def _read(source: _Source, key: str | None, options: _storage.Options) -> _Weights:
    if isinstance(source, Mapping):
        return _of_state(source, key)
    url, store = _arguments.path("source", source), _storage.store(options)
    try:
        store.stat(url)
    except (NotFoundError, ArgumentError):
        state = Checkpoints(url, storage_options=options, rank=0).load(output="saved")
        if state is None:
            raise
        return _of_state(state, key)
    if (weights := _native.read_weights(store, url)) is not None:
        return weights
    torch = _torch()
    with _files.open(url, "rb", options) as file:
        try:
            return _of_state(torch.load(file, "cpu", weights_only=True), key)
        except Error:
            raise
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
            problem = "it is damaged, or holds objects that only running its code would give"
            raise DataError(
                f"{file.name}: {problem}. If you trust it, load it and pass its state dict"
            ) from error


def convert(
    source: _Source,
    destination: _arguments.PathLike,
    *,
    names: str | None = None,
    like: _Source | None = None,
    replace: Mapping[str, str] | None = None,
    key: str | None = None,
    storage_options: _storage.Options = None,
) -> Conversion:
    """Writes a model's weights in another format, renaming them for another framework if need be.

    Args:
        source: A `.pt`, `.safetensors` or `.ckpt` file, a run's folder (its latest checkpoint), or a dict of
            tensors.
        destination: The file to write. Its ending, one of those three, chooses the format.
        names: Whose names and layouts to write: "torch", "mindspore" or "keep". By default MindSpore's for a
            `.ckpt`, and else PyTorch's, which `mindspore.mint.nn` uses too.
        like: The weights of the model that is to load them, in any of the forms of `source`. Names and shapes
            are then matched against it rather than inferred.
        replace: Pieces of the source's names to swap first, such as `{"downsample": "down_sample"}`.
        key: Where in a nested source the weights are, if not under "state_dict" or "model".
        storage_options: The endpoint, credentials and other settings of a remote store.
    """
    target = _arguments.path("destination", destination)
    if not target.lower().endswith((*_TORCH_ENDINGS, ".safetensors", ".ckpt")):
        raise ArgumentError(
            "the destination's format is not known. End its name in .pt, .safetensors or .ckpt"
        )
    usual = "mindspore" if target.lower().endswith(".ckpt") else "torch"
    style = json.dumps(_arguments.engine_choice("names", names or usual))
    model = None if like is None else _read(like, None, storage_options)[0]
    shapes = None if model is None else {name: tensor.shape() for name, tensor in model}
    tensors, summary = _native.convert_names(
        *_read(source, key, storage_options), style, [*(replace or {}).items()], shapes
    )
    if not tensors:
        raise ArgumentError("none of the source's tensors matches the model. Give replace= for its names")
    if target.lower().endswith(_TORCH_ENDINGS):
        to_torch = _tensors.converter("torch")
        with _files.open(target, "wb", storage_options) as file:
            _torch().save({name: to_torch(tensor) for name, tensor in tensors}, file)
    else:
        _native.write_weights(_storage.store(storage_options), target, tensors)
    outcome = json.loads(summary)
    return Conversion(**outcome | {"renamed": dict(outcome["renamed"])})


def main(arguments: Sequence[str]) -> int:
    parser = _commands.Parser("convert", "Weights between PyTorch, safetensors and MindSpore.")
    parser.add_argument("source", help="a file of weights, or a run's folder")
    parser.add_argument("destination", help="its ending chooses the format: .pt, .safetensors or .ckpt")
    parser.add_argument("--names", choices=_native.choices("names"), help="by default those of the format")
    parser.add_argument("--like", metavar="WEIGHTS", help="those of the model to match")
    parser.add_argument(
        "--replace", nargs=2, action="append", metavar=("OLD", "NEW"), help="in the source's names"
    )
    parser.add_argument("--key", help="where in a nested source the weights are")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = vars(parser.parse_args(arguments))
    as_json, options["replace"] = options.pop("json"), dict(options["replace"] or [])
    return _commands.status_of(lambda: _show(convert(**options), as_json))


def _show(done: Conversion, as_json: bool) -> int:
    lists = {"left out": done.unmatched, "missing": done.missing, "check with --like": done.unsure}
    lines = [f"{title}: {name!r}" for title, found in lists.items() for name in found]
    summary = f"{done.written} tensors written, {len(done.renamed)} of them renamed"
    print(json.dumps(dataclasses.asdict(done)) if as_json else "\n".join([*lines, summary]))
    return 0
