"""Converts messages to the JSON that users read."""

from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict

from . import wire_pb2 as wire


def answer_to_dict(answer: wire.Answer) -> dict[str, Any]:
    """Return what `MessageToDict` would, but faster.

    That function finds each float's shortest digits by trial, and an answer has a thousand scores.
    """
    scores = answer.assessment.scores
    without_scores = wire.Answer()
    without_scores.CopyFrom(answer)
    if scores:
        without_scores.assessment.ClearField("scores")
    fields = MessageToDict(without_scores, preserving_proto_field_name=True)
    if scores:
        shortest_digits = np.array(scores, np.float32).astype(str).tolist()
        fields["assessment"]["scores"] = list(map(float, shortest_digits))
    return fields


def record_to_dict(record: wire.Record) -> dict[str, Any]:
    """Return a stored record, with its answer, as a dictionary for JSON."""
    without_answer = wire.Record()
    without_answer.CopyFrom(record)
    without_answer.ClearField("answer")
    fields = MessageToDict(without_answer, preserving_proto_field_name=True)
    fields["answer"] = answer_to_dict(record.answer)
    return fields
