package main

import (
	"encoding/json"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/avrov2"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/jsonschema"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/protobuf"
	"google.golang.org/protobuf/encoding/protojson"

	"serializers/shop"
)

type confluent struct {
	registry schemaregistry.Client
	producer *kafka.Producer
	consumer *kafka.Consumer
}

func newConfluent(bootstrap, url string) client {
	return confluent{
		must(schemaregistry.NewClient(schemaregistry.NewConfig(url))),
		must(kafka.NewProducer(&kafka.ConfigMap{"bootstrap.servers": bootstrap})),
		must(kafka.NewConsumer(&kafka.ConfigMap{"bootstrap.servers": bootstrap, "group.id": "go"})),
	}
}

// A schema that the serializer derives from a struct has no references. So this registers one that
// has, and tells the serializer to use it.
func (c confluent) useReferences(r request, config *serde.SerializerConfig) {
	if !r.hasReferences() {
		return
	}
	f := r.format()
	subject := "customer." + f.suffix
	customer := schemaregistry.SchemaInfo{SchemaType: f.schemaType, Schema: readFile(subject)}
	must(c.registry.Register(subject, customer, false))
	version := must(c.registry.GetVersion(subject, customer, false))
	must(c.registry.Register(r.Topic+"-value", schemaregistry.SchemaInfo{
		SchemaType: f.schemaType,
		Schema:     readFile("order." + f.suffix),
		References: []schemaregistry.Reference{{Name: f.reference, Subject: subject, Version: version}},
	}, false))
	config.AutoRegisterSchemas = false
	config.UseLatestVersion = true
}

func (c confluent) serialize(r request) ([]byte, error) {
	if r.format().schemaType == "PROTOBUF" {
		var order shop.Order
		check(protojson.Unmarshal(r.Write, &order))
		config := protobuf.NewSerializerConfig()
		return must(protobuf.NewSerializer(c.registry, serde.ValueSerde, config)).Serialize(r.Topic, &order)
	}
	var order Order
	check(json.Unmarshal(r.Write, &order))
	if r.format().schemaType == "AVRO" {
		config := avrov2.NewSerializerConfig()
		c.useReferences(r, &config.SerializerConfig)
		return must(avrov2.NewSerializer(c.registry, serde.ValueSerde, config)).Serialize(r.Topic, &order)
	}
	config := jsonschema.NewSerializerConfig()
	c.useReferences(r, &config.SerializerConfig)
	return must(jsonschema.NewSerializer(c.registry, serde.ValueSerde, config)).Serialize(r.Topic, &order)
}

func (c confluent) write(r request) {
	delivered := make(chan kafka.Event)
	partition := kafka.TopicPartition{Topic: &r.Topic}
	check(c.producer.Produce(&kafka.Message{TopicPartition: partition, Value: must(c.serialize(r))}, delivered))
	check((<-delivered).(*kafka.Message).TopicPartition.Error)
}

func (c confluent) read(r request) json.RawMessage {
	check(c.consumer.Assign([]kafka.TopicPartition{{Topic: &r.Topic}}))
	value := must(c.consumer.ReadMessage(time.Minute)).Value
	var deserializer serde.Deserializer
	switch r.format().schemaType {
	case "PROTOBUF":
		var order shop.Order
		deserializer = must(protobuf.NewDeserializer(c.registry, serde.ValueSerde, protobuf.NewDeserializerConfig()))
		check(deserializer.DeserializeInto(r.Topic, value, &order))
		return must(protojson.Marshal(&order))
	case "AVRO":
		deserializer = must(avrov2.NewDeserializer(c.registry, serde.ValueSerde, avrov2.NewDeserializerConfig()))
	default:
		deserializer = must(jsonschema.NewDeserializer(c.registry, serde.ValueSerde, jsonschema.NewDeserializerConfig()))
	}
	var order Order
	check(deserializer.DeserializeInto(r.Topic, value, &order))
	return must(json.Marshal(order))
}
