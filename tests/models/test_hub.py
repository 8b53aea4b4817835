"""What is taken from the hub's cache, with a stand-in for the download."""

import selectors
import socket

import huggingface_hub
import pytest
from huggingface_hub._tree_cache import TreeCacheEntry, write_tree_cache

from autoset import UserError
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

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda model, **options: "downloaded")
    assert hub.folder.__wrapped__("some/model").name == (commit if present == 3 else "downloaded")


@pytest.mark.parametrize("name", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_an_endless_timeout_is_one_that_a_socket_can_wait_for(monkeypatch, name):
    def download(model, **options):
        ours, theirs = socket.socketpair()
        with ours, theirs, selectors.DefaultSelector() as selector:
            selector.register(ours, selectors.EVENT_WRITE)
            return "downloaded" if selector.select(getattr(huggingface_hub.constants, name)) else "silent"

    monkeypatch.setattr(f"huggingface_hub.constants.{name}", 10**9)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert hub.folder.__wrapped__("some/model").name == "downloaded"


def test_a_cut_file_is_named(tmp_path):
    for name in FILES:
        (tmp_path / name).write_text("{")
    with pytest.raises(UserError, match=r"config\.json is damaged"):
        hub.settings(str(tmp_path), "config.json")
    with pytest.raises(UserError, match=r"model\.safetensors is damaged"):
        hub.weights(str(tmp_path))
