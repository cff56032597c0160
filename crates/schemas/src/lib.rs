//! Parses and compares Avro, Protobuf and JSON schemas. An implementation detail of `clattering`.
