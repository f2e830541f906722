import pytest

from tests.support import clips


@pytest.fixture(scope="package")
def actions(tmp_path_factory):
    return clips.write_actions(tmp_path_factory.mktemp("actions"))


@pytest.fixture(scope="package")
def store(actions, tmp_path_factory, client):
    return clips.sweep(actions, tmp_path_factory.mktemp("store") / "actions.zarr", client)
