"""Builds timm's models, and exports a run's best weights as a folder that timm loads."""

import json
from typing import Any

import feedline as fl
from feedline import _commands, _extras, _storage

#: The parts of a model's configuration that stop being true once it has been trained again.
_SOURCES = (
    "file",
    "hf_hub_filename",
    "hf_hub_id",
    "label_descriptions",
    "label_names",
    "label_offset",
    "source",
    "url",
)


def create(name: str, pretrained: bool, **options: Any) -> Any:
    timm, name = _extras.require("timm"), name.removeprefix("timm/")
    if ":" not in name and not timm.is_model(name):
        raise fl.ArgumentError(f"timm has no model {name!r}. Choose one of timm.list_pretrained()")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:
        problem = _commands.first_line(error)
        raise fl.StorageError(
            f"{name}: its weights could not be had ({problem}). Check the name and the network"
        ) from error


def describe(name: str, side: int | None) -> tuple[dict[str, Any], int]:
    """What a run must remember of the model, and the side of its input, which by default is its own."""
    config = create(name, False).pretrained_cfg
    side = side or config["input_size"][-1]
    is_resized = config.get("fixed_input_size") and side != config["input_size"][-1]
    arguments = {"img_size": side} if is_resized else {}
    return {"mean": list(config["mean"]), "std": list(config["std"]), "arguments": arguments}, side


def export(url: str, options: _storage.Options, state: dict[str, Any], fit: dict[str, Any]) -> None:
    """Writes the model in `state`. `fit` says, in timm's words, how its pictures were resized."""
    run = state["run"]
    own = create(run["flags"]["model"], False).pretrained_cfg
    sizes = {"input_size": [3, *[run["flags"]["image_size"]] * 2], "num_classes": len(run["classes"])}
    kept = {
        name: value for name, value in own.items() if name not in _SOURCES and not name.startswith("test_")
    }
    config = {
        "architecture": own["architecture"],
        "num_classes": len(run["classes"]),
        "label_names": run["classes"],
        "model_args": run["timm"]["arguments"],
        "pretrained_cfg": kept | sizes | fit,
    }
    with fl.open(f"{url}/model.safetensors", "wb", options) as file:
        file.write(_extras.require("safetensors.torch", "timm").save(state["model"]))
    with fl.open(f"{url}/config.json", "w", options) as file:
        json.dump(config, file, indent=2)
