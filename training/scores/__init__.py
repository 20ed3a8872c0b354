"""Evaluates the ONNX models as they are served.

The module of each `evaluate` target has a function `scores`. Its `weights` are the shipped ones if they are None.
"""
