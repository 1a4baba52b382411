"""The fields of a language model's data, and the forms that their batches take."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline import _arguments, _native, _storage
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._fields import BaseField
from feedline._ragged import Ragged

IDS, LABELS, MASK, POSITIONS = "input_ids", "labels", "attention_mask", "position_ids"
#: What a map may add to a document, with a value for each token.
PER_TOKEN = IDS, LABELS, MASK, POSITIONS, "token_type_ids"
#: The label that a loss ignores.
_IGNORED = -100


class Tokens(BaseField):
    """A document's token ids, as int64. A batch is padded to its longest row, and gets an `attention_mask`.

    Args:
        member: The member or column to read. By default "text" or "txt" if there is a tokenizer, and
            otherwise "input_ids" or a token file's ids.
        tokenizer: A `tokenizer.json`, a folder with one, a model's name on the Hugging Face Hub, or a
            tokenizer of `tokenizers` or `transformers`. Without one, the member holds ids already.
        eos: True ends each document with the tokenizer's own end token. It may also be a token or an id. In
            stored ids it adds nothing, but tells `pack` that a document ends after each such id.
        pad: The id to pad with. By default the tokenizer's own, or else that of `eos`, or else 0.
        special_tokens: Whether to add the tokens that the tokenizer puts round a text, such as `[CLS]`.
        max_length: Cut a longer document to so many tokens. The special tokens at its end are kept.
        dtype: The type of the ids in a `.bin` file that has no header, such as nanoGPT's "uint16".
        storage_options: Those of the store that holds the tokenizer.
    """

    def __init__(
        self,
        member: str | None = None,
        tokenizer: Any = None,
        *,
        eos: bool | str | int | None = False,
        pad: int | None = None,
        special_tokens: bool = True,
        max_length: int | None = None,
        dtype: Any = None,
        storage_options: _storage.Options = None,
    ) -> None:
        loaded = None if tokenizer is None else _loaded(tokenizer, storage_options)
        options: dict[str, Any] = {
            "tokenizer": loaded,
            "eos": _eos_id(eos, loaded),
            "skips_special_tokens": not special_tokens,
            "max_length": _arguments.optional_int("max_length", max_length, 1),
            "dtype": None if dtype is None else _arguments.dtype(dtype, "int_dtype"),
        }
        own = loaded or {}
        pads = _arguments.optional_int("pad", pad), own.get("pad"), options["eos"], own.get("eos"), 0
        self._pad: int = next(one for one in pads if one is not None)
        name = None if member is None else _arguments.text("member", member)
        self._describe({"Tokens": {"member": name, "options": options}})

    @property
    def _member(self) -> str:
        spec = self._spec["Tokens"]
        return str(spec["member"] or ("text" if spec["options"]["tokenizer"] else IDS))

    def __repr__(self) -> str:
        options = self._spec["Tokens"]["options"]
        shown = {name: "..." if name == "tokenizer" else value for name, value in options.items() if value}
        return f"Tokens({self._member!r}{''.join(f', {name}={value}' for name, value in shown.items())})"


class Packed(BaseField):
    """Stands for a field that `pack` has given the engine's dataset."""

    def __init__(self, name: str) -> None:
        self._spec = {"Packed": {"member": name}}


def _loaded(tokenizer: Any, storage_options: _storage.Options) -> dict[str, Any]:
    """The engine's description of a tokenizer."""
    storage = _storage.storage(storage_options)
    if isinstance(tokenizer, str | os.PathLike):
        return dict(json.loads(_native.load_tokenizer(_arguments.path("tokenizer", tokenizer), "", storage)))
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(backend, "to_str"):
        raise ArgumentTypeError(
            f"tokenizer must be a path, a model's name or a fast tokenizer, not a "
            f"{type(tokenizer).__name__}. Any other can run in a map"
        )
    # Transformers leaves the settings of its last call in there, which would give the cache another key.
    content = json.dumps(json.loads(backend.to_str()) | {"padding": None, "truncation": None})
    own = {role: getattr(tokenizer, f"{role}_token_id", None) for role in ("eos", "pad")}
    found: dict[str, Any] = json.loads(_native.load_tokenizer(None, content, storage))
    return found | {role: token for role, token in own.items() if token is not None}


def _eos_id(eos: Any, tokenizer: dict[str, Any] | None) -> int | None:
    if eos is None or eos is False:
        return None
    if not isinstance(eos, bool | str):
        return _arguments.integer("eos", eos, bits=32)
    if tokenizer is None:
        raise ArgumentError(f"Tokens: eos={eos!r} needs a tokenizer. For stored ids, give the token's id")
    return _native.token_id(json.dumps(tokenizer), eos if isinstance(eos, str) else None)


def padded(batch: Any, pads: Mapping[Any, int]) -> Any:
    """Pads the ragged columns of a batch and adds their masks. `pads` has an id for each name or position."""
    if isinstance(batch, tuple):
        return tuple(
            padded({IDS: column}, {IDS: pads[at]}) if isinstance(column, Ragged) else column
            for at, column in enumerate(batch)
        )
    done, masks, pads = dict(batch), {}, {IDS: next(iter(pads.values())), **pads}
    for name, column in batch.items():
        if isinstance(column, Ragged) and name == LABELS:
            done[name], _ = column.padded(_IGNORED)
        elif isinstance(column, Ragged) and name in pads:
            done[name], masks[name] = column.padded(pads[name])
        elif isinstance(column, Ragged):
            done[name], _ = column.padded(0)
    for name, mask in masks.items():
        # An encoder's `input_ids` and a `decoder_input_ids` get the names that Transformers expects.
        prefix = "" if name == IDS or len(masks) == 1 else f"{str(name).removesuffix('_' + IDS)}_"
        done.setdefault(prefix + MASK, mask)
    return done


def flattened(batch: dict[str, Any]) -> dict[str, Any]:
    """Joins a batch's packed rows into one, and adds the documents' edges under FlashAttention's names."""
    rows = {name: batch[name].reshape(1, -1) for name in (IDS, LABELS, POSITIONS)}
    edges = np.append(np.flatnonzero(rows[POSITIONS] == 0), rows[POSITIONS].size).astype(np.int32)
    longest = int(np.diff(edges).max())
    lengths = {"max_length_q": longest, "max_length_k": longest}
    return batch | rows | {"cu_seq_lens_q": edges, "cu_seq_lens_k": edges.copy()} | lengths
