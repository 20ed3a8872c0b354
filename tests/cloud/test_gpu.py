"""The GPU path. Each case that takes a `device` runs in torch on the CPU, and again on a GPU if there is one.

`make test-gpu` names the GPU in OPTICNERVE_TEST_DEVICE, so that a missing one is an error and no skip.
"""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import risk_models
import torch
from support import opticnerve

from opticnerve.cloud.catalogue import Catalogue
from opticnerve.cloud.models import WEIGHTS, ModelError, cuda_graphs, gpu, runtime
from opticnerve.cloud.models.cpu import CpuRuntime
from opticnerve.cloud.models.features import picture_pixels
from opticnerve.cloud.models.gpu import TorchRuntime, load_network
from opticnerve.cloud.models.probe import probe_inputs
from opticnerve.cloud.models.risk import RiskModel, Subject
from opticnerve.cloud.models.runtime import find_gpu
from opticnerve.common.errors import InputError
from opticnerve.edge.images import built_in_variants
from opticnerve.edge.synthetic_patients import synthetic_patient
from opticnerve.retina.findings import extract_findings


@pytest.fixture(scope="module")
def cuda():
    try:
        gpu_name = find_gpu(os.environ.get("OPTICNERVE_TEST_DEVICE", "auto"))
    except InputError as error:
        pytest.exit(str(error), returncode=2)
    if gpu_name is None:
        pytest.skip("no GPU")
    return gpu_name


@pytest.fixture(scope="module", params=["cuda", "cpu"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture(scope="module")
def in_torch(device):
    return RiskModel(TorchRuntime(device))


@pytest.fixture(scope="module")
def subjects(segmenter):
    """Two subjects, of which the first has the larger graph."""
    eyes = [extract_findings(data, segmenter) for data in built_in_variants(0, 2)]
    eyes.sort(key=lambda eye: -len(eye.graph))
    patients = [synthetic_patient("one"), {"age": 61, "smoker": 1}]
    return [
        Subject(picture_pixels(eye.picture), eye.graph, patient) for eye, patient in zip(eyes, patients, strict=True)
    ]


def assert_close(actual, expected):
    assert (actual.risk, actual.retina_risk) == pytest.approx((expected.risk, expected.retina_risk), abs=0.002)
    assert actual.counterfactuals == pytest.approx(expected.counterfactuals, abs=0.002)
    assert actual.contributions == pytest.approx(expected.contributions, abs=0.002)
    assert actual.interval == pytest.approx(expected.interval, abs=0.004)
    assert actual.retinal_age == pytest.approx(expected.retinal_age, abs=0.3)
    assert actual.confidence == pytest.approx(expected.confidence, abs=0.01)
    assert abs(actual.scores - expected.scores).sum() < 0.03


@pytest.mark.slow
def test_torch_at_half_precision_agrees_with_onnx_runtime(in_torch, model, subjects):
    # The smaller graph goes last, and so finds the other's segments left behind in the runtime's buffers.
    answers = [*in_torch.batch(subjects), in_torch(subjects[1])]
    for subject, actual in zip([*subjects, subjects[1]], answers, strict=True):
        assert_close(actual, model(subject))
        assert actual.baseline_risk + sum(actual.contributions.values()) == pytest.approx(actual.risk, abs=1e-6)


@pytest.mark.slow
def test_an_input_that_overflows_half_precision_gets_onnx_runtimes_answer(in_torch, model, subjects):
    graph = subjects[0].graph
    extreme = replace(subjects[0], graph=replace(graph, angle=np.full_like(graph.angle, 250_000)))
    batch = [subjects[1], extreme]
    for actual, expected in zip(in_torch.batch(batch), model.batch(batch), strict=True):
        assert_close(actual, expected)


@pytest.mark.slow
def test_a_model_without_coalitions_is_served_and_gets_no_interval(device, model, subjects):
    estimate = RiskModel(TorchRuntime(device, risk_models.without_coalitions()))(subjects[0])
    assert estimate.risk == pytest.approx(model(subjects[0]).risk, abs=0.002)
    assert (estimate.interval, estimate.baseline_risk, estimate.contributions) == (None, None, {})


@pytest.mark.slow
def test_a_model_with_another_graph_is_served_by_the_cpu(device, model, subjects, monkeypatch, caplog):
    monkeypatch.setattr(runtime, "find_gpu", lambda _: device)
    served = Catalogue().build("risk", risk_models.with_output_halved("risk")).model
    assert isinstance(served.runtime, CpuRuntime)
    assert served(subjects[0]).risk == pytest.approx(model(subjects[0]).risk / 2)
    assert "`risk` differs from ONNX Runtime's" in caplog.text


def test_a_gpu_that_fails_leaves_the_model_to_the_cpu(monkeypatch, caplog):
    monkeypatch.setattr(runtime, "find_gpu", lambda _: "cuda:0")
    monkeypatch.setattr(gpu, "TorchRuntime", Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory")))
    assert isinstance(Catalogue().load("risk").model.model.runtime, CpuRuntime)
    assert "cuda:0 cannot serve it: CUDA out of memory" in caplog.text


def test_a_file_with_other_weights_is_not_loaded_into_the_network():
    with pytest.raises(ModelError, match="not the network that `train risk` makes"):
        load_network(WEIGHTS.with_stem("alternet"))


def test_the_network_can_be_recorded():
    """A graph cannot hold work on the CPU or a wait for a value. Tensors on `meta` have no values, so both fail."""
    inputs = {name: torch.from_numpy(array).to("meta") for name, array in probe_inputs(2, 16).items()}
    outputs = load_network().to("meta")(**inputs)
    assert [output.device.type for output in outputs] == ["meta"] * 7


def test_a_device_is_the_gpu_that_it_names(monkeypatch):
    monkeypatch.setattr(runtime, "_DRIVERS", [WEIGHTS])
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert list(map(find_gpu, ("cpu", "auto", "cuda", "cuda:1"))) == [None, "cuda:0", "cuda:0", "cuda:1"]
    with pytest.raises(InputError, match="--device cuda:2: the last GPU that CUDA finds is cuda:1"):
        find_gpu("cuda:2")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert find_gpu("auto") is None
    with pytest.raises(InputError, match="CUDA finds no GPU"):
        find_gpu("cuda")


def test_a_named_gpu_that_is_not_there_stops_the_command(tmp_path):
    done = opticnerve("profile", "cloud", "--device", "cuda:99", "--out", tmp_path / "gpu.json")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert done.stderr.startswith("opticnerve: --device cuda:99: ")


@pytest.mark.slow
def test_nothing_is_served_or_collected_while_a_graph_is_recorded(monkeypatch):
    """Mocks stand in for CUDA's streams and graphs."""
    cpu = torch.device("cpu")
    seen = {}
    graph = Mock()
    serving = TorchRuntime("cpu")
    began = threading.Event()

    def forward():
        began.set()
        return serving._forward(1)

    serving._forwards[1] = forward

    @contextmanager
    def recording(*_, **__):
        seen["answer"] = threads.submit(serving, probe_inputs(1, 16))
        seen["during"] = began.wait(0.3), gc.isenabled()
        yield

    monkeypatch.setattr(torch.cuda, "graph", recording)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: graph)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    for name in ("Stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, Mock())
    with ThreadPoolExecutor(1) as threads:
        recorded = cuda_graphs.RecordedGraph(lambda: ("outputs",), cpu)
        assert len(seen["answer"].result(60)) == 7
    assert (seen["during"], began.is_set(), gc.isenabled()) == ((False, False), True, True)
    assert (recorded(), graph.replay.call_count, graph.reset.call_count) == (("outputs",), 1, 0)
    del recorded
    assert graph.reset.call_count == 1


@pytest.mark.slow
def test_a_cloud_takes_the_gpu_and_serves_every_batch_size(cuda, model, subjects):
    catalogue = Catalogue(cuda)
    served = catalogue.load("risk").model.model
    expected = model.batch(subjects)
    assert isinstance(catalogue.runtime, TorchRuntime)
    for size in range(1, catalogue.runtime.largest_batch + 1):
        for index, answer in enumerate(served.batch([subjects[index % 2] for index in range(size)])):
            assert_close(answer, expected[index % 2])


@pytest.mark.slow
def test_models_are_replaced_while_other_threads_serve(cuda, model, subjects):
    serving = [RiskModel(TorchRuntime(cuda))]
    expected = model(subjects[0])
    replaced = threading.Event()

    def serve():
        answers = 0
        while not replaced.is_set():
            assert_close(serving[0](subjects[0]), expected)
            answers += 1
        return answers

    with ThreadPoolExecutor(3) as threads:
        workers = [threads.submit(serve) for _ in range(3)]
        try:
            for _ in range(2):
                serving[0] = RiskModel(TorchRuntime(cuda))
        finally:
            replaced.set()
        assert min(worker.result() for worker in workers) > 0
