"""A loopback server for each provider, in an environment that has none of the developer's keys."""

import os

import pytest

from tests.models.loopback import KINDS, Loopback


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("GOOGLE_", "GEMINI_", "ANTHROPIC_", "OPENAI_", "CLOUD_ML_")):
            monkeypatch.delenv(name)
    # With this set, google-auth stops at the missing file and never asks a metadata server.
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "missing.json"))


@pytest.fixture(params=KINDS)
def server(request):
    with Loopback(request.param) as server:
        yield server


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
