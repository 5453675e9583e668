"""A build asks a real model, locally or through an OpenAI-compatible server, and judges what it says."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import isamine
from isamine.builds.recipe import SKIPPABLE
from isamine.knowledge.hub import snapshot
from isamine.synthesis import endpoint
from isamine.synthesis.strategy import Effort

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def served(monkeypatch, tmp_path):
    """The URL of `transformers serve`, and the name of its model."""
    for module in ("fastapi", "uvicorn", "accelerate"):
        pytest.importorskip(module, reason="needs the extra `dev`")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder, log = str(snapshot(MODEL)), tmp_path / "server.log"
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--host", "127.0.0.1", "--port", port]
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    command += ["--device", "cpu", "--dtype", "float32"]
    with log.open("w") as file:
        server = subprocess.Popen(list(map(str, command)), env=environment, stdout=file, stderr=file)
    try:
        for _ in range(3000):
            assert server.poll() is None, log.read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1", folder
    finally:
        server.kill()
        server.wait()


def is_quoted(model, folder, endpoint=""):
    """Whether a model's answer stands in the report of a build that has no search."""
    (manual := folder / "manual.h").write_text("/// Adds bytes.\n__m256i _mm256_add_epi8(__m256i a, __m256i b);\n")
    effort = Effort(endpoint=endpoint, tokens=1, without=["search"])
    report = isamine.build("x86", folder / "out", manuals=[manual], skip=SKIPPABLE, model=model, effort=effort)
    (record,) = report.instructions
    assert model.endswith(report.model)
    said = [*(attempt.note for attempt in record.attempts if attempt.origin == "llm"), *record.remarks]
    return any(re.search("(model said|not a term:) `.+`", each, re.DOTALL) for each in said)


def test_a_served_model_s_answer_reaches_the_report(served, avx2, monkeypatch, tmp_path):
    monkeypatch.setattr(endpoint, "_MAX_TOKENS", 16)
    url, model = served
    assert is_quoted(model, tmp_path, url)


def test_a_local_model_s_answer_reaches_the_report(avx2, tmp_path):
    assert is_quoted(MODEL, tmp_path)
