import pytest
from pictures import EYE


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Return the changes that make the cameras send a photograph of 1.9 MB."""
    path = tmp_path_factory.mktemp("large") / "eye.ppm"
    EYE.resize((800, 800)).save(path)
    return {"cameras.ward.images": path, "cameras.ward.split": "raw"}
