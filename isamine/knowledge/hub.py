"""Finds a pretrained model's files: in a folder, in the hub's cache, or by downloading them."""

import json
from pathlib import Path


def snapshot(model: str) -> Path:
    """The folder of a model. The hub is asked only if the weights or the tokenizer are not here yet."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if Path(model).expanduser().is_dir():
        return Path(model).expanduser()
    if isinstance(tokenizer := try_to_load_from_cache(model, "tokenizer.json"), str):
        folder = Path(tokenizer).parent
        index = folder / "model.safetensors.index.json"
        weights = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ["model.safetensors"]
        if all((folder / name).exists() for name in {*weights, "config.json"}):
            return folder
    return Path(snapshot_download(model, allow_patterns=["*.json", "*.jinja", "*.txt", "*.model", "*.safetensors"]))
