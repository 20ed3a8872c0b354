from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st

from opticnerve.proto import wire_pb2 as wire
from opticnerve.proto.json_format import record_to_dict

SCORES = st.lists(st.floats(2**-20, 1, width=32) | st.just(0), max_size=20)
ANSWERS = SCORES.map(lambda scores: wire.Answer(assessment={"scores": scores})) | st.just(wire.Answer(rejected="dark"))


@given(ANSWERS)
def test_a_record_reads_as_protobuf_would_write_it_and_is_left_whole(answer):
    record = wire.Record(camera="van", pseudonym=b"\1\2", answer=answer)
    assert record_to_dict(record) == MessageToDict(record, preserving_proto_field_name=True)
    assert record.answer == answer
