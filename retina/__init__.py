"""Retinal image analysis: decoding photographs, segmenting their vessels and measuring the vessel tree."""

import os

# ONNX Runtime's official builds report to Microsoft, unless this is set before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
