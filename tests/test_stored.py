"""What 0.5.0 stored still opens. That release wrote these files; the keys guard nothing else."""

import shutil

import pytest
from support import ROOT, opticnerve

from opticnerve.cloud import signing
from opticnerve.cloud.store import STORE_FILE, Store
from opticnerve.edge.spool import Spool
from opticnerve.experiments import read
from opticnerve.proto import wire_pb2 as wire
from opticnerve.security.identity import Identity
from opticnerve.security.private_files import read_marker
from opticnerve.security.revocation import CertificateVerifier


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored-0.5.tar.xz", tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize(
    ("kind", "shown"),
    [("validation/emulate", "backend emulate"), ("sweep", "2 runs, backend simulate"), ("validation", "p95 twin")],
)
def test_results_are_drawn_again(old, kind, shown):
    assert opticnerve("report", old / kind).returncode == 0
    assert shown in (old / kind / "report.html").read_text()
    assert len(read(old / "validation/emulate").rows) == 8


def test_results_of_format_1_are_migrated_and_serve_as_a_baseline(old):
    urgent = read(old / "validation/emulate").summary["slices"]["urgent"]
    assert (urgent["downlink_mbps"], urgent["requests"]["answered"]) == (None, 8)
    for folder, changes, status in (("same", [], 0), ("slow", ["--set", "topology.links.0.delay=100ms"], 1)):
        arguments = ["validation/simulate/scenario.yaml", "--backend", "simulate", "--out", folder, *changes]
        arguments += ["--set", "duration=10s"]
        assert opticnerve("run", *arguments, cwd=old).returncode == 0
        assert opticnerve("report", folder, "--baseline", "validation/simulate", cwd=old).returncode == status


def test_an_authority_still_lists_and_renews(old):
    assert opticnerve("pki", "renew", "ward1", cwd=old).returncode == 0
    states = [line.split()[-1] for line in opticnerve("pki", "list", cwd=old).stdout.strip().splitlines()[1:]]
    assert states == [*["valid"] * 4, "revoked", "valid"]


def test_a_spool_a_store_and_a_signed_model_are_whole(old):
    camera, cloud, doctor = (Identity(old / "pki" / name) for name in ("ward1", "region", "doctor"))
    spool = Spool(old / "spool", camera.vault("spool"), 2**20)
    assert (spool.answered, spool.unanswered[2].name) == ({1}, "2.jpg")
    assert read_marker(old / "spool", "spool", 2)["made"] == spool.created_at
    assert wire.Submission.FromString(spool.get(2)).photograph == b"eye 2"
    store = Store(old / "region" / STORE_FILE, cloud)
    assert [entry.action for entry in store.audit_entries()] == ["create", "submit"]
    ((record,),) = store.read("doctor", wire.Query(pseudonym=doctor.pseudonym("mrn-1")))
    assert (record.camera, record.answer.assessment.risk) == ("ward1", 0.25)
    assert read_marker(old / "region/models", "models", 1)["versions"] == {"mine": ["1"]}
    assert (
        signing.verify((old / "region/models/mine@1.model").read_bytes(), CertificateVerifier(cloud))[0].name == "mine"
    )
