import outputs
import pytest
import worlds


@pytest.fixture
def dataset(built, tmp_path):
    """A copy that may be changed. Training adds features to its work folder."""
    return outputs.copy(built, tmp_path / "dataset")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Five new pictures of each of the world's things, the two rivals included, as <class>/<image>."""
    return worlds.write_photos(tmp_path_factory.mktemp("photos"), 5)
