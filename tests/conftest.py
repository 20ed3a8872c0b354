import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from retries import sharing_the_machine

from opticnerve.cloud.assessor import Assessor
from opticnerve.cloud.models.risk import RiskModel
from opticnerve.edge.images import built_in_photograph
from opticnerve.retina.findings import extract_findings
from opticnerve.retina.segmenter import Segmenter

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Tests run side by side, and a library's idle threads would spin against the others' work.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Each session has its own cache of payload sizes, which its workers inherit, and leaves the user's alone.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _CACHE = tempfile.TemporaryDirectory()
    os.environ["XDG_CACHE_HOME"] = _CACHE.name


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    with sharing_the_machine():
        return (yield)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("OPTICNERVE_DATA"):
        pytest.skip("set OPTICNERVE_DATA to the folder that holds fundus/ and clinical/")
    return Path(os.environ["OPTICNERVE_DATA"])


@pytest.fixture(scope="session")
def segmenter():
    return Segmenter()


@pytest.fixture(scope="session")
def model():
    return RiskModel()


@pytest.fixture(scope="session")
def assessor(segmenter, model):
    return Assessor(segmenter, model)


@pytest.fixture(scope="session")
def findings(segmenter):
    return extract_findings(built_in_photograph(), segmenter)
