import json

import pytest


@pytest.fixture
def manifests(tmp_path):
    """A function that reads the manifests of an audit's runs so far, oldest first."""

    def read(name="hiring"):
        paths = sorted(tmp_path.glob(f"runs/{name}/*/manifest.json"))
        return [json.loads(path.read_text()) for path in paths]

    return read
