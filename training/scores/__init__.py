"""Scores of the ONNX models as they are served. Each module here has a function `scores(data, weights)`."""
