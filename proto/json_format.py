"""Messages as the JSON that users read."""

from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict

from . import wire_pb2 as wire


def plain_answer(answer: wire.Answer) -> dict[str, Any]:
    """As `MessageToDict`, which finds each float's shortest digits by trial, and an answer has a thousand scores."""
    (rest := wire.Answer()).CopyFrom(answer)
    if scores := answer.assessment.scores:
        rest.assessment.ClearField("scores")
    shown = MessageToDict(rest, preserving_proto_field_name=True)
    if scores:
        shown["assessment"]["scores"] = list(map(float, np.array(scores, np.float32).astype(str).tolist()))
    return shown


def plain_record(record: wire.Record) -> dict[str, Any]:
    (rest := wire.Record()).CopyFrom(record)
    rest.ClearField("answer")
    return MessageToDict(rest, preserving_proto_field_name=True) | {"answer": plain_answer(record.answer)}
