"""Evaluates the ONNX models as they are served. Each `evaluate` target's module has a function `scores`."""
