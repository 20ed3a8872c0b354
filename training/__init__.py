"""Training, export and evaluation of the models. This needs the `train` extra."""

from .. import retina  # noqa: F401 - switches ONNX Runtime's telemetry off before any module here imports it
