"""The standalone commands, as real processes."""

import csv
import json
import re
import shutil
import signal
import subprocess
import threading
import time
import urllib.request
from contextlib import closing, contextmanager
from functools import partial
from itertools import count

import grpc
import numpy as np
import onnx
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from nodes import Site, photograph
from pictures import own_model
from support import COMMAND, opticnerve, read_results, write

from opticnerve.cloud import signing
from opticnerve.cloud.catalogue import SHIPPED
from opticnerve.edge.images import built_in_photograph, built_in_variants
from opticnerve.edge.spool import CaptureMetadata, Spool
from opticnerve.edge.volumes import simulated_volume
from opticnerve.proto import channels, stream
from opticnerve.proto import wire_pb2 as wire
from opticnerve.proto.wire_pb2_grpc import ModelsStub, ScreeningStub
from opticnerve.topologies.emulation.sandbox import launcher, search_path

pytestmark = pytest.mark.slow


@contextmanager
def started(*arguments, log):
    with (
        log.open("a") as errors,
        subprocess.Popen([COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        try:
            process.first_line = process.stdout.readline()
            assert process.first_line, log.read_text()
            yield process
        finally:
            process.kill()


def wait_for(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


@contextmanager
def cloud_of(site, *flags):
    folder = site.authority.folder.parent
    flags = "--identity", site.identity("region", "cloud").folder, "--state", folder / "region", *flags
    with started("cloud", "--listen", 0, "--metrics", 0, *flags, log=folder / "cloud.log") as process:
        site.address, site.metrics = re.findall(r"127\.0\.0\.1:\d+", process.first_line)
        site.command = lambda name, *words: opticnerve(
            *words, "--identity", f"pki/{name}", "--cloud", site.address, cwd=folder
        )
        yield process


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    site = Site(folder)
    site.identity("ward1", slice="urgent")
    site.identity("doctor", "clinician")
    site.identity("ops", "operator")
    site.folder = folder
    with cloud_of(site):
        yield site


def test_a_watched_folder_is_answered_once_across_a_kill_and_its_patients_stay_out_of_logs(site, tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    answers = tmp_path / "answers"
    table = write(tmp_path, "image,Patient ID,age,sex\nJane Doe.jpg,MRN-77,61,F\nblank.png,MRN-78,,\n", "patients.csv")
    flags = "--identity", site.identity("ward1").folder, "--cloud", site.address, "--state", tmp_path / "spool"
    edge = partial(started, "edge", photos, *flags, "--patients", table, "--answers", answers, log=tmp_path / "log")
    with edge():
        with (photos / "Jane Doe.jpg").open("wb") as slowly:
            slowly.write(built_in_photograph()[:9000])
            slowly.flush()
            time.sleep(0.5)
            slowly.write(built_in_photograph()[9000:])
        wait_for(lambda: any("risk" in path.read_text() for path in answers.glob("J*.json")))
    (photos / "blank.png").write_text("no picture")
    (photos / "John Roe.jpg").write_bytes(built_in_photograph())
    with edge("--out", tmp_path / "out") as process:
        wait_for((answers / "blank.png.json").exists)
        wait_for(lambda: "waits for its row" in (tmp_path / "log").read_text())
        table.write_text(table.read_text() + "John Roe.jpg,MRN-79,50,M\n")
        wait_for((answers / "John Roe.jpg.json").exists)
        process.terminate()
        assert process.wait(30) == 0
    assert json.loads((answers / "John Roe.jpg.json").read_text())["model"].startswith("risk@")
    assert "not a JPEG" in json.loads((answers / "blank.png.json").read_text())["rejected"]
    _, rows = read_results(tmp_path / "out")
    assert float(rows[-1]["edge_ms"]) > 1000  # it landed while the camera was down
    assert len(site.command("doctor", "records", "read", "--patient", "mrn-77").stdout.splitlines()) == 1
    assert "erased 1 records" in site.command("doctor", "records", "erase", "--patient", "MRN-77").stdout
    assert site.command("ops", "records", "read").returncode == 2
    metrics = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{site.metrics}/metrics").read()
    assert re.search(rb'opticnerve_answers_total{model="risk@\w+",outcome="assessment",slice="urgent"} [1-9]', metrics)
    public = [
        tmp_path / "log",
        site.folder / "cloud.log",
        *(tmp_path / "out").glob("*.*"),
        *(tmp_path / "spool").iterdir(),
    ]
    assert not re.search(rb"Jane|Roe|MRN-7|PRIVATE KEY", b"".join([metrics, *(path.read_bytes() for path in public)]))


def test_made_up_load_is_judged_against_budgets_with_the_network_as_one_stage(site, tmp_path):
    budgets = """budgets:
        - {slice: other, answered: 1%}
        - {slice: urgent, latency: {p50: 1us}, stage: uplink}
        - {answered: 100%}"""
    load = "--rate", "5/s", "--duration", "2s", "--drain", "60s", "--budgets", write(tmp_path, budgets)
    done = site.command("ward1", "edge", *load, "--out", tmp_path / "out")
    summary, rows = read_results(tmp_path / "out")
    assert done.returncode == opticnerve("report", tmp_path / "out").returncode == 1, done.stderr
    assert (summary["duration_s"], [one["verdict"] for one in summary["budgets"]]) == (2, ["fail", "pass"])
    assert "both ways" in summary["budgets"][0]["reason"]
    for row in rows:
        stages = [float(row[f"{stage}_ms"]) for stage in ("edge", "uplink", "queue", "cloud", "downlink")]
        assert (sum(stages), stages[-1], row["risk"]) == (pytest.approx(float(row["latency_ms"])), 0, "")
        assert min(stages[:2]) > 0


def test_a_volume_goes_with_its_photograph_and_old_records_are_erased(site, tmp_path):
    (tmp_path / "eye.jpg").write_bytes(built_in_photograph())
    np.save(tmp_path / "eye.npy", simulated_volume(0, 8))
    site.identity("lab")
    flags = "--once", "--drain", "100s", "--model", "capt-dr", "--octa", tmp_path, "--answers", tmp_path / "answers"
    assert "1 answered" in site.command("lab", "edge", tmp_path, *flags, "--out", tmp_path / "out").stdout
    assert json.loads((tmp_path / "answers/eye.jpg.json").read_text())["model"].startswith("capt-dr@")
    assert int(read_results(tmp_path / "out")[1][0]["bytes_up"]) > 8 * 304**2
    for age, erased in (("1d", 0), ("0s", 1)):
        done = site.command("doctor", "records", "erase", "--camera", "lab", "--older-than", age, "--yes")
        assert f"erased {erased} records" in done.stdout
    table = write(tmp_path, "image,hba1c\neye,9", "patients.csv")
    flags = "--model", "capt-dr", "--octa", tmp_path, "--patients", table, "--do", "hba1c=7", "--out", "graded"
    assert opticnerve("assess", "eye.jpg", *flags, cwd=tmp_path).returncode == 0
    (row,) = csv.DictReader((tmp_path / "graded/assessments.csv").read_text().splitlines())
    assert (float(row["do_change"]) < 0, int(row["octa_voxels"])) == (True, 8 * 304**2)


@pytest.fixture
def once(site, tmp_path):
    """Run `edge --once` on tmp_path/photos, as a camera that no other test uses."""
    (tmp_path / "photos").mkdir()
    camera = site.identity(f"camera{len(site.authority.issued())}")

    def run(*flags):
        own = "--identity", camera.folder, "--cloud", site.address, "--drain", "60s"
        return opticnerve("edge", "photos", "--once", *own, *flags, cwd=tmp_path)

    run.camera = camera.principal.name
    return run


def read_records(site, *flags):
    done = site.command("doctor", "records", "read", *flags)
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, done.stdout.splitlines()))


def test_a_reused_name_is_held_a_correction_replaces_and_what_was_erased_stays_so(site, once, tmp_path):
    file = tmp_path / "photos/IMG_1.jpg"
    answer = tmp_path / "answers/IMG_1.jpg.json"

    def send(row):
        return once("--patients", write(tmp_path, f"image,MRN,age,sex,BP\nIMG_1.jpg,{row}", "patients.csv"))

    file.write_bytes(built_in_photograph())
    assert send("A1,35,F,110/70").returncode == 0
    file.write_bytes(built_in_variants(1, 1)[0])
    assert send("A1,35,F,110/70").returncode == 3
    assert ("waits for a new row" in answer.with_suffix(".held").read_text(), answer.exists()) == (True, False)
    assert send("B2,47,M,190/100").returncode == 0
    mistaken = json.loads(answer.read_text())["assessment"]["risk"]
    assert send("B2,74,M,190/100").returncode == 0
    assert len(read_records(site, "--patient", "A1")) == 1
    (record,) = read_records(site, "--patient", "B2")
    assert record["answer"]["assessment"]["risk"] == json.loads(answer.read_text())["assessment"]["risk"] > mistaken
    assert [site.command("doctor", "records", "erase", "--patient", "B2").returncode for _ in range(2)] == [0, 1]
    file.touch()
    send("B2,75,M,190/100")
    assert "erased" in json.loads(answer.read_text())["rejected"]
    assert len(read_records(site, "--camera", once.camera)) == 1


def test_records_that_may_be_of_several_people_are_neither_read_nor_erased_as_one(site):
    doctor = site.identity("doctor")
    stored = [
        ("clinicA", doctor.pseudonym("1001")),
        ("clinicB", doctor.pseudonym("1001")),
        *[("clinicA", doctor.file_pseudonym("IMG_7"))] * 2,
    ]
    for number, (camera, pseudonym) in enumerate(stored):
        with channels.open_blocking_channel(site.address, site.identity(camera)) as channel:
            ScreeningStub(channel).Submit(wire.Request(id=number, submission=photograph(pseudonym=pseudonym)))
    for action, patient in (("read", "1001"), ("erase", "1001"), ("erase", "img_7")):
        done = site.command("doctor", "records", action, "--patient", patient)
        assert (done.returncode, done.stdout, "different people" in done.stderr) == (2, "", True)
    assert "erased 1 " in site.command("doctor", "records", "erase", "--patient", "1001", "--camera", "clinicA").stdout
    assert [record["camera"] for record in read_records(site, "--patient", "1001")] == ["clinicB"]
    assert len(read_records(site, "--patient", "IMG_7", "--id", 2)) == 1
    assert len(read_records(site, "--patient", "IMG_7", "--all")) == 2


def test_invented_patients_are_marked_and_erasing_by_age_asks_first(site):
    site.identity("load")
    assert site.command("load", "edge", "--rate", "4/s", "--duration", "1s", "--drain", "60s").returncode == 0
    records = read_records(site, "--camera", "load")
    assert {record["synthetic"] for record in records} == {True}
    flags = "--synthetic", "--camera", "load", "--older-than", "0s", "--cloud", site.address
    erase = partial(opticnerve, "records", "erase", *flags, "--identity", site.identity("ops").folder)
    for reply in ("", "no\n"):
        done = erase(input=reply)
        assert (done.returncode, f"will erase {len(records)} records" in done.stderr) == (2, True)
    assert f"erased {len(records)} records" in erase(input="yes\n").stdout


def test_once_does_not_succeed_with_photographs_that_it_never_sent(once, tmp_path):
    photos = tmp_path / "photos"
    (photos / "day1").mkdir()
    (photos / "day1/a.jpg").write_bytes(built_in_photograph())
    done = once()
    assert (done.returncode, "holds no photographs" in done.stderr, "1 subfolders" in done.stderr) == (2, True, True)
    shutil.copy(photos / "day1/a.jpg", photos)
    assert once().returncode == 3
    shutil.rmtree(photos / "day1")
    shutil.copy(photos / "a.jpg", photos / "b.jpg")
    shutil.copy(photos / "a.jpg", photos / "rowless.jpg")
    table = write(tmp_path, "image,age\nb.jpg,50", "patients.csv")
    assert once("--patients", table, "--out", "out").returncode == 3
    assert read_results(tmp_path / "out")[0]["requests"]["unanswered"] == 1
    assert opticnerve("report", tmp_path / "out").returncode == 3
    (photos / "blank.png").write_text("no picture")
    done = once()
    assert (done.returncode, "1 of 2 images were rejected" in done.stderr) == (3, True)
    (photos / "a.jpg").unlink()
    done = once()
    assert (done.returncode, "1 of 3 images were rejected" in done.stderr) == (3, True)


def test_a_capture_from_before_the_clock_was_set_back_gives_no_pass(site, once, tmp_path):
    vault = site.identity(once.camera).vault("spool")
    submission = photograph(built_in_photograph()).SerializeToString()
    with closing(Spool(tmp_path / "spool", vault, 2**20)) as spool:
        spool.put(1, submission, CaptureMetadata(time.time() + 600, "raw", len(submission)))
    budgets = write(tmp_path, "budgets: [{latency: {max: 100s}}]")
    done = once("--state", "spool", "--out", "out", "--budgets", budgets)
    assert (done.returncode, "clock was set back" in done.stdout) == (3, True)
    assert float(read_results(tmp_path / "out")[1][0]["latency_ms"]) > 0


def test_load_that_is_stopped_early_gives_no_pass(site, tmp_path):
    flags = "--identity", site.identity("brief").folder, "--cloud", site.address, "--rate", "4/s", "--duration", "1h"
    with started("edge", *flags, log=tmp_path / "log") as process:
        wait_for(lambda: read_records(site, "--camera", "brief"))
        process.terminate()
        assert process.wait(30) == 3
    assert "stopped before its end" in (tmp_path / "log").read_text()


def test_the_cloud_has_health_and_reflection_and_its_state_is_its_own(site):
    with channels.open_blocking_channel(site.address, site.identity("ops")) as channel:
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
        assert "opticnerve.v1.Screening" in ProtoReflectionDescriptorDatabase(channel).get_services()
    assert (
        "in use by another cloud"
        in opticnerve("cloud", "--identity", "pki/region", "--state", "region", cwd=site.folder).stderr
    )
    assert "has the role operator" in site.command("ops", "edge", ".").stderr


def test_only_a_sound_signed_model_replaces_the_old_and_no_request_is_dropped(tmp_path, findings):
    site = Site(tmp_path)
    operator = site.identity("ops", "operator")
    camera = site.identity("ward1")
    for name in "abc":
        (tmp_path / f"{name}.jpg").write_bytes(built_in_photograph())
    validation = write(tmp_path, "\ufeffImage;dr_grade\r\na.jpg;0\r\nb.jpg;0\r\nc.jpg;1\r\n", "graded.csv")
    good = SHIPPED["risk"].read_bytes()
    worse = onnx.load(SHIPPED["risk"])
    bias = next(weight for weight in worse.graph.initializer if weight.name == "head.risk.2.bias")
    bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + 1, bias.name))
    tampered = wire.SignedModel.FromString(signing.sign(good, "risk", "2", operator))
    tampered.version = "3"
    refusals = {
        "mean error": signing.sign(worse.SerializeToString(), "risk", "2", operator),
        "changed since": tampered.SerializeToString(),
        "another authority": signing.sign(good, "risk", "2", Site(tmp_path / "other").identity("ops", "operator")),
        "no operator": signing.sign(good, "risk", "2", camera),
        "not a signed model": good,
        "no ONNX model": signing.sign(b"\x80\x04a pickle.", "risk", "2", operator),
        "validation cases": signing.sign(own_model(grade=4), "mine", "1", operator),
    }
    submission = wire.Submission(findings={"graph": findings.graph.columns(), "picture": findings.picture})
    answers = []
    done = threading.Event()

    def keep_submitting():
        with channels.open_blocking_channel(site.address, camera) as channel:
            for number in count():
                answers.append(ScreeningStub(channel).Submit(wire.Request(id=number, submission=submission)))
                if done.wait(0.05):
                    break
        answers.append(None)

    with cloud_of(site, "--validation", validation) as cloud:
        with channels.open_blocking_channel(site.address, operator) as channel:
            for reason, data in refusals.items():
                with pytest.raises(grpc.RpcError, match=reason):
                    ModelsStub(channel).Install(stream.chunks(0, data))
            ModelsStub(channel).Install(stream.chunks(0, signing.sign(own_model(grade=0), "mine", "1", operator)))
        with (
            channels.open_blocking_channel(site.address, camera) as channel,
            pytest.raises(grpc.RpcError, match="needs operator"),
        ):
            ModelsStub(channel).RollBack(wire.ModelName(name="mine"))
        submitting = threading.Thread(target=keep_submitting, daemon=True)
        submitting.start()
        flags = "--name", "risk", "--version", 2, "--identity", operator.folder, "--out", tmp_path / "signed"
        opticnerve("model", "sign", SHIPPED["risk"], *flags)
        assert site.command("ops", "model", "install", "signed").returncode == 0
        wait_for(lambda: answers[-1].model == "risk@2")
        assert site.command("ops", "model", "rollback", "risk").returncode == 0
        wait_for(lambda: answers[-1].model != "risk@2")
        done.set()
        submitting.join()
        assert answers.pop() is None
        assert all(answer.HasField("assessment") for answer in answers)
        assert answers[0].model == answers[-1].model
        cloud.send_signal(signal.SIGTERM)
        assert cloud.wait(30) == 0
    with cloud_of(site):
        assert re.search(r"mine +1", site.command("ops", "model", "list").stdout)
    kept = tmp_path / "region/models/mine@1.model"
    kept.write_bytes(kept.read_bytes().replace(b"picture", b"pictuRe"))
    with cloud_of(site):
        assert "mine" not in site.command("ops", "model", "list").stdout
    shown = opticnerve("audit", "--identity", "pki/region", "--state", "region", "--show", cwd=tmp_path).stdout
    assert {"install", "roll back", "refused", "stop"} <= {json.loads(line)["action"] for line in shown.splitlines()}


SWITCH = """
set -e
ip link set lo up
export OVS_RUNDIR=$PWD OVS_DBDIR=$PWD OVS_LOGDIR=$PWD
{command} controller scenario.yaml --identity pki/controller > controller.log 2>&1 & controller=$!
await() {{ until grep -q "$1" controller.log; do kill -0 $controller; sleep 0.1; done; }}
ovsdb-tool create && ovsdb-server --remote=punix:db.sock --detach --pidfile
ovs-vswitchd --disable-system --detach --pidfile
ovs-vsctl add-br br0 -- set bridge br0 datapath_type=netdev fail_mode=secure protocols=OpenFlow13 \
  other-config:datapath-id=0000000000000001
connect() {{
  ovs-vsctl del-controller br0 -- set-ssl $PWD/pki/$1/key.pem $PWD/pki/$1/certificate.pem $PWD/pki/$1/authority.pem
  ovs-vsctl set-controller br0 $2:127.0.0.1:6653
}}
await listening
connect only tcp && sleep 0.5 && test -z "$(ovs-ofctl -O OpenFlow13 --no-stats dump-flows br0)"
connect ward1 ssl && await "needs switch"
connect only ssl && await "has its rules"
ovs-ofctl -O OpenFlow13 del-flows br0
ovs-vsctl del-controller br0 && await "disconnected" && sleep 1 && connect only ssl
until ovs-ofctl -O OpenFlow13 dump-flows br0 | grep -q nw_src; do sleep 0.1; done
{command} pki revoke only && await "was revoked"
kill $controller && wait $controller
"""


@pytest.mark.switches
def test_the_controller_programs_a_real_switch_over_tls_and_no_other_way(tmp_path):
    site = Site(tmp_path)
    site.identity("controller", "controller")
    site.identity("only", "switch")
    site.identity("ward1")
    write(tmp_path, "{version: 1, duration: 1s, topology: {switches: [only]}, hosts: {a: {at: only}, b: {at: only}}}")
    script = f"PATH={search_path()}\n" + SWITCH.format(command=COMMAND)
    done = subprocess.run([*launcher(), "bash", "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr + (tmp_path / "controller.log").read_text()
