"""What is taken from the hub's cache, with a stand-in for the download."""

import huggingface_hub
import pytest
from huggingface_hub._tree_cache import TreeCacheEntry, write_tree_cache

from autoset.models.backbones import hub

FILES = "config.json", "model.safetensors", "preprocessor_config.json"


@pytest.mark.parametrize(("listed", "present"), [(True, 3), (True, 2), (False, 2), (False, 0)])
def test_only_a_whole_copy_in_the_cache_is_used(tmp_path, monkeypatch, listed, present):
    repository, commit = tmp_path / "models--some--model", "a" * 40
    for path in "refs/main", *(f"snapshots/{commit}/{name}" for name in FILES[:present]):
        (repository / path).parent.mkdir(parents=True, exist_ok=True)
        (repository / path).write_text(commit)
    if listed:
        write_tree_cache(str(repository), commit, {name: TreeCacheEntry(40, commit) for name in FILES})

    def download(model, **options):
        local = options.get("local_files_only")
        return huggingface_hub.snapshot_download(model, **options) if local else "downloaded"

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "snapshot_download", download)
    assert hub.folder.__wrapped__("some/model").name == (commit if present == 3 else "downloaded")
