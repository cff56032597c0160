package main

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/hamba/avro/v2"
	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
)

// The package sr has a registry client and the framing, and leaves the formats to other libraries.
// This client gives those libraries only the schemas that the registry returns.
type franz struct {
	bootstrap string
	registry  *sr.Client
	header    sr.ConfluentHeader
}

var background = context.Background()

func newFranz(bootstrap, url string) client {
	return &franz{bootstrap: bootstrap, registry: must(sr.NewClient(sr.URLs(url)))}
}

func (c *franz) register(r request) int {
	f := r.format()
	var kind sr.SchemaType
	check(kind.UnmarshalText([]byte(f.schemaType)))
	order := sr.Schema{Type: kind}
	if r.hasReferences() {
		subject := "customer." + f.suffix
		customer := must(c.registry.CreateSchema(background, subject, sr.Schema{Type: kind, Schema: readFile(subject)}))
		order.Schema = readFile("order." + f.suffix)
		order.References = []sr.SchemaReference{{Name: f.reference, Subject: subject, Version: customer.Version}}
	} else {
		order.Schema = readFile("whole-order." + f.suffix)
	}
	return must(c.registry.CreateSchema(background, r.Topic+"-value", order)).ID
}

// references returns the text of each reference, by its name.
func (c *franz) references(schema sr.Schema) map[string]string {
	texts := map[string]string{}
	for _, each := range schema.References {
		texts[each.Name] = must(c.registry.SchemaByVersion(background, each.Subject, each.Version)).Schema.Schema
	}
	return texts
}

func (c *franz) avroSchema(schema sr.Schema) avro.Schema {
	var cache avro.SchemaCache
	for _, text := range c.references(schema) {
		must(avro.ParseWithCache(text, "", &cache))
	}
	return must(avro.ParseWithCache(schema.Schema, "", &cache))
}

func (c *franz) emptyMessage(schema sr.Schema, index int) proto.Message {
	files := c.references(schema)
	files["order.proto"] = schema.Schema
	resolver := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(files)}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver)}
	return dynamicpb.NewMessage(must(compiler.Compile(background, "order.proto"))[0].Messages().Get(index))
}

func (c *franz) validated(schema sr.Schema, document []byte) []byte {
	files := c.references(schema)
	files["order.json"] = schema.Schema
	compiler := jsonschema.NewCompiler()
	for name, text := range files {
		check(compiler.AddResource("memory:///"+name, strings.NewReader(text)))
	}
	var value any
	check(json.Unmarshal(document, &value))
	check(must(compiler.Compile("memory:///order.json")).Validate(value))
	return document
}

func (c *franz) write(r request) {
	id := c.register(r)
	schema := must(c.registry.SchemaByID(background, id))
	var indexes []int
	var payload []byte
	switch schema.Type {
	case sr.TypeAvro:
		var order Order
		check(json.Unmarshal(r.Write, &order))
		payload = must(avro.Marshal(c.avroSchema(schema), order))
	case sr.TypeJSON:
		payload = c.validated(schema, r.Write)
	case sr.TypeProtobuf:
		indexes = []int{1}
		order := c.emptyMessage(schema, indexes[0])
		check(protojson.Unmarshal(r.Write, order))
		payload = must(proto.Marshal(order))
	}
	value := append(must(c.header.AppendEncode(nil, id, indexes)), payload...)
	producer := must(kgo.NewClient(kgo.SeedBrokers(c.bootstrap)))
	defer producer.Close()
	check(producer.ProduceSync(background, &kgo.Record{Topic: r.Topic, Value: value}).FirstErr())
}

func (c *franz) read(r request) json.RawMessage {
	consumer := must(kgo.NewClient(kgo.SeedBrokers(c.bootstrap), kgo.ConsumeTopics(r.Topic)))
	defer consumer.Close()
	fetches := consumer.PollFetches(background)
	check(fetches.Err())
	id, payload, err := c.header.DecodeID(fetches.Records()[0].Value)
	check(err)
	schema := must(c.registry.SchemaByID(background, id))
	switch schema.Type {
	case sr.TypeAvro:
		var order any
		check(avro.Unmarshal(c.avroSchema(schema), payload, &order))
		return must(json.Marshal(order))
	case sr.TypeJSON:
		return c.validated(schema, payload)
	default:
		indexes, payload, err := c.header.DecodeIndex(payload, 1)
		check(err)
		order := c.emptyMessage(schema, indexes[0])
		check(proto.Unmarshal(payload, order))
		return must(protojson.Marshal(order))
	}
}
