import ast
import os
import re
import shutil
import subprocess
import sys

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc
from support import ROOT, read_results, write

from opticnerve.cli import arguments, parsing
from opticnerve.experiments.scenario.loader import BUILT_IN
from opticnerve.experiments.studies.grids import STUDIES
from opticnerve.proto import wire_pb2
from opticnerve.retina.preprocessing import STEPS

MAY_IMPORT = {  # besides `common`
    "common": set(),
    "trust": set(),
    "proto": {"trust"},
    "retina": set(),
    "topologies": set(),
    "edge": {"trust", "proto", "retina"},
    "cloud": {"trust", "proto", "retina"},
    "controller": {"trust", "topologies"},
    "screening": {"proto", "retina", "edge", "cloud"},
    "experiments": {"trust", "proto", "retina", "edge", "cloud", "screening", "topologies", "controller"},
    "standalone": {"trust", "proto", "retina", "edge", "cloud", "topologies", "experiments"},
    "training": {"proto", "retina", "edge", "cloud"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_those_below_it(package):
    used = set()
    for path in (ROOT / package).rglob("*.py"):
        depth = len(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not (node.module or "").startswith("opticnerve"), f"{path} should import relatively"
                if node.level == depth:
                    used |= {node.module.split(".")[0]} if node.module else {alias.name for alias in node.names}
    assert used - {"common"} <= MAY_IMPORT[package]


def test_the_names_that_help_lists_without_importing_them_are_the_real_ones():
    assert set(arguments._STEPS) == {*STEPS, "none"}
    assert set(arguments._STUDIES) == {*STUDIES, "accuracy"}
    assert set(re.split(", | or ", parsing._BUILT_IN)) == {path.stem for path in BUILT_IN.glob("*.yaml")}


def test_generated_stubs_match_the_contract(tmp_path):
    assert protoc.main(["protoc", f"-I{ROOT}/proto", f"-o{tmp_path}/set", "wire.proto"]) == 0
    (written,) = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    generated = type(written).FromString(wire_pb2.DESCRIPTOR.serialized_pb)

    def fields(file):
        return [(kind.name, f.name, f.number, f.type, f.label) for kind in file.message_type for f in kind.field]

    assert fields(written) == fields(generated), "run `make proto`"


@pytest.mark.parametrize("module", ["retina.segmenter", "training.export"])
def test_onnx_runtime_is_told_not_to_phone_home_before_it_loads(module):
    spy = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'onnxruntime'"
        " and print(os.environ.get('ORT_DISABLE_TELEMETRY'), flush=True) is None and os._exit(0))\n"
        f"import opticnerve.{module}"
    )
    clean = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", spy], env=clean, capture_output=True, text=True).stdout == "1\n"


def test_the_wheel_runs_the_main_job_elsewhere_without_torch(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "results", "build", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True)
    shutil.rmtree(source)
    (site / "torch.py").write_text("raise ImportError('a plain install has no torch')")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "capture_output": True, "text": True}
    where = "import opticnerve.cloud.models.risk as risk; print(risk.WEIGHTS)"
    assert subprocess.run([sys.executable, "-c", where], **options).stdout.startswith(str(site))
    write(tmp_path, "raise SystemExit('a file of the user was imported')", "grpc.py")
    run = [site / "bin" / "opticnerve", "run", "rural-clinic", "--set", "duration=3s", "--out", "out"]
    done = subprocess.run(run, **options)
    assert "Report: out/report.html" in done.stdout, done.stderr
    summary, rows = read_results(tmp_path / "out")
    assert summary["requests"]["answered"] == len(rows) > 0
