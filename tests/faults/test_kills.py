"""Builds in processes of their own, which are killed, starved and watched."""

import gzip
import io
import resource
import signal
import socket
import sys
import time

import costs
import outputs
import pandas as pd
import processes
import psutil
import pytest
from PIL import Image
from processes import command

from autoset.config.images import ImagesConfig
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.storage.text import MAX_LINE


def assert_unfinished(out):
    assert not (out / "manifest.parquet").exists()
    with pytest.raises(UserError, match="not a finished dataset"):
        BuiltDataset(out)


def test_killed_again_and_again_it_ends_as_an_unbroken_run(small, unbroken, out, jobs, embedded):
    moments = [
        ("embedded.parquet", 1),
        ("rule.npz", 1),
        ("out/images/", 9),
        ("manifest.parquet", 1),
    ]
    for part, count in moments:
        assert processes.run(processes.killed, part, count, command, small.command(out)) == -signal.SIGKILL
        assert_unfinished(out)
    small.build(out)
    assert not embedded and set(jobs) == {"list_images", "export_images"}
    pd.testing.assert_frame_equal(outputs.manifest(out), outputs.manifest(unbroken))
    pd.testing.assert_frame_equal(outputs.rejects(out), outputs.rejects(unbroken))
    outputs.assert_whole(out, small)


def test_an_interrupted_rebuild_leaves_the_last_dataset(small, out, jobs):
    small.build(out)
    before = outputs.files(out)
    arguments = [*small.command(out), "--set", "test_share=0.5"]
    interruption = processes.interrupted, "/images/", 5, signal.SIGINT
    assert processes.run(*interruption, processes.on_one_core, command, arguments) == 130
    assert outputs.files(out) == before
    small.build(out, {"test_share": 0})
    outputs.assert_whole(out, small)


def test_a_disk_that_takes_no_more_ends_in_one_message_and_resumes(small, unbroken, out, tmp_path, jobs):
    # A limit on file size makes real writes fail, and unlike a small disk it needs no privileges.
    limits = [(resource.RLIMIT_FSIZE, 8000)]
    assert processes.run(command, small.command(out), tmp_path / "errors", limits) == 1
    [message] = (tmp_path / "errors").read_text().splitlines()
    assert f"Cannot write {out}" in message and "Make room" in message
    assert_unfinished(out)
    assert not list(out.rglob("*.partial"))
    small.build(out)
    assert outputs.labels(out) == outputs.labels(unbroken)


def test_a_running_build_has_no_port_and_keeps_its_folder_but_shares_its_work(
    small, unbroken, out, tmp_path, jobs
):
    arguments = "embedded.parquet", 1, signal.SIGSTOP, command, small.command(out)
    with processes.started(processes.interrupted, *arguments) as first:
        while psutil.Process(first.pid).status() != psutil.STATUS_STOPPED:
            assert first.is_alive()
            time.sleep(0.05)
        with socket.create_server(("127.0.0.1", 0)):
            assert psutil.Process().net_connections() and not psutil.Process(first.pid).net_connections()
        with pytest.raises(UserError, match="Another build is writing"):
            small.build(out)
        small.build(tmp_path / "other", {"test_share": 0.5}, work=outputs.work(out))
        psutil.Process(first.pid).resume()
        assert processes.status(first) == 0
    assert outputs.labels(out) == outputs.labels(unbroken)
    for folder in out, tmp_path / "other":
        outputs.assert_whole(folder, small)
        assert len(BuiltDataset(folder).decisions(0)) == len(small.truth)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux counts mapped memory towards the limit.")
def test_inputs_at_and_far_beyond_the_limits_build_under_a_memory_cap(own, out, tmp_path):
    limits, largest = ImagesConfig(), io.BytesIO()
    Image.new("1", (12_000, limits.max_pixels // 12_000)).save(largest, "png")
    own.add("largest", largest.getvalue(), ("cherry", 1))
    own.add("too wide", Image.new("1", (12_001, limits.max_pixels // 12_000)), ("cherry", 1))
    for name, size in ("heaviest", limits.max_bytes), ("too heavy", 8 << 30):
        own.add(name, Image.effect_noise((64, 64), 50), ("cherry", 1))
        with (own.images / f"{name}.png").open("r+b") as file:
            file.truncate(size)
    own.add("img001", None, ("z" * 10**6, 1), ("z" * 50_000, 1), ("a cherry " * 5555, 1))
    own.add("img000", None, (("a cherry " * MAX_LINE)[: MAX_LINE - 20], 1))
    head, endless = gzip.compress(own.log.read_bytes()), gzip.compress(b"x" * (16 << 20))
    (log := tmp_path / "clicks.tsv.gz").write_bytes(head + endless * 64)
    arguments = [str(log) if part == str(own.log) else part for part in own.command(out)]
    assert processes.run(processes.within_memory, 2 << 30, command, arguments) == 0
    reasons = outputs.rejects(out).reason
    assert set(reasons.index[reasons == "too_large"]) == {"too wide", "too heavy"}
    counts = BuiltDataset(out).run["counts"]
    assert counts["embedded"] == len(own.truth) + 2
    assert counts["unreadable_rows"] == {"line too long": 1, "the query is too long": 2}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux counts mapped memory towards the limit.")
@pytest.mark.parametrize(
    "case",
    [costs.long_queries, costs.words_that_are_all_alike, costs.few_embeddings_at_the_widest],
)
def test_costs_are_bounded(case):
    assert processes.run(processes.within_memory, 1 << 30, costs.within_cpu, 30, case) == 0
