PORT = 50051  # here, so that a scenario can be checked without loading protobuf
