"""Confluent's Python serializers, speaking the line protocol of ../../README.md."""

import json
import sys
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import json_format
from order_pb2 import Order

bootstrap, url = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
producer = Producer({"bootstrap.servers": bootstrap})
consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": "python"})


def order_schema(case: str, kind: str, suffix: str, reference: str) -> Schema:
    if not case.endswith("references"):
        return Schema(Path(f"whole-order.{suffix}").read_text(), kind)
    subject = f"customer.{suffix}"
    customer = Schema(Path(subject).read_text(), kind)
    registry.register_schema(subject, customer)
    version = registry.lookup_schema(subject, customer).version
    references = [SchemaReference(reference, subject, version)]
    return Schema(Path(f"order.{suffix}").read_text(), kind, references)


def write(case: str, context: SerializationContext, record: Any) -> Any:
    serializer: Any
    if case.startswith("avro"):
        serializer = AvroSerializer(registry, order_schema(case, "AVRO", "avsc", "shop.Customer"))
    elif case.startswith("json"):
        serializer = JSONSerializer(order_schema(case, "JSON", "json", "customer.json"), registry)
    else:
        serializer = ProtobufSerializer(Order, registry)
        record = json_format.ParseDict(record, Order())
    producer.produce(context.topic, serializer(record, context))
    producer.flush()
    return {}


def read(case: str, context: SerializationContext) -> Any:
    consumer.assign([TopicPartition(context.topic, 0, 0)])
    (message,) = consumer.consume(1)
    deserializer: Any
    if case.startswith("avro"):
        deserializer = AvroDeserializer(registry)
    elif case.startswith("json"):
        deserializer = JSONDeserializer(None, schema_registry_client=registry)
    else:
        deserializer = ProtobufDeserializer(Order, schema_registry_client=registry)
    record = deserializer(message.value(), context)
    return json_format.MessageToDict(record) if isinstance(record, Order) else record


for line in sys.stdin:
    request = json.loads(line)
    context = SerializationContext(request["topic"], MessageField.VALUE)
    try:
        if "write" in request:
            reply = write(request["case"], context, request["write"])
        else:
            reply = read(request["case"], context)
    except Exception as error:  # noqa: BLE001 - The driver reports every failure.
        reply = {"error": repr(error)}
    print(json.dumps(reply))
consumer.close()
