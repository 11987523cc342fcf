"""Gets a model from the Hugging Face hub as a GGUF file. The caller holds the folder's lock."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import httpx2
from huggingface_hub import hf_hub_download, list_repo_files
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, OfflineModeIsEnabled

from corral.domain.errors import Misconfigured
from corral.models.catalog import Recipe, catalog
from corral.models.local.convert import convert
from corral.models.local.weights import Undownloadable, say

_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def fetch(name: str, folder: Path) -> Path:
    """`name` is OWNER/REPOSITORY, with `:QUANTIZATION` or `/FILE.gguf` after it or without."""
    owner, repository, wanted = [*re.split("[/:]", name, maxsplit=2), ""][:3]
    repository, downloads = f"{owner}/{repository}", folder / "download"
    recipe = catalog().local.recipes.get(name)
    try:
        available = list_repo_files(repository)
        files = _sources(available) if recipe else choose(name, available, wanted)
        say(f"Downloading {name} to {folder}. This happens once.")
        for file in files:
            hf_hub_download(repository, file, local_dir=downloads)
    except (HfHubHTTPError, EntryNotFoundError, OfflineModeIsEnabled, httpx2.HTTPError) as error:
        reason = f"HTTP {error.response.status_code}" if isinstance(error, HfHubHTTPError) else type(error).__name__
        raise Undownloadable(f"{name} could not be downloaded ({reason}).") from None
    return _converted(downloads, folder / "model.gguf", recipe) if recipe else downloads / files[0]


def choose(name: str, available: Sequence[str], wanted: str) -> list[str]:
    """One GGUF model among a repository's files, with all of its shards."""
    models = sorted(file for file in available if file.endswith(".gguf") and "mmproj" not in file.lower())
    if not models:
        raise Misconfigured(f"{name} has no GGUF file. Name a repository that has; many end in -GGUF.")
    for mark in [wanted] if wanted else [*catalog().local.quantizations, ".gguf"]:
        if first := mark if mark in models else next((f for f in models if mark.lower() in f.lower()), None):
            return [file for file in models if _SHARD.sub("", file) == _SHARD.sub("", first)]
    raise Misconfigured(f"{name} matches none of that repository's files: {', '.join(models)}.")


def _sources(available: Sequence[str]) -> list[str]:
    weights = sorted(file for file in available if file.endswith(".safetensors") and "/" not in file)
    return ["config.json", "tokenizer.json", *weights]


def _converted(downloads: Path, target: Path, recipe: Recipe) -> Path:
    partial = target.with_suffix(".partial")
    try:
        convert(downloads, partial, recipe)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    shutil.rmtree(downloads)
    return target
