// Two Go clients that speak the line protocol of ../../README.md.
// Usage: go-client confluent|franz BOOTSTRAP URL
package main

import (
	"bufio"
	"encoding/json"
	"os"
	"strings"
)

// Order is the record of the Avro and JSON cases. Confluent's serializers derive schemas from it.
type Order struct {
	ID       string   `json:"id" avro:"id"`
	Quantity int32    `json:"quantity" avro:"quantity"`
	Customer Customer `json:"customer" avro:"customer"`
}

type Customer struct {
	Name string `json:"name" avro:"name"`
	City string `json:"city" avro:"city"`
}

type request struct {
	Case  string
	Topic string
	Write json.RawMessage
}

type format struct{ schemaType, suffix, reference string }

var formats = map[string]format{
	"avro":     {"AVRO", "avsc", "shop.Customer"},
	"json":     {"JSON", "json", "customer.json"},
	"protobuf": {"PROTOBUF", "proto", "customer.proto"},
}

func (r request) format() format { return formats[strings.TrimSuffix(r.Case, "-references")] }

func (r request) hasReferences() bool { return strings.HasSuffix(r.Case, "-references") }

// A client's methods panic at an error, which becomes the reply.
type client interface {
	write(request)
	read(request) json.RawMessage
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func readFile(name string) string { return string(must(os.ReadFile(name))) }

func answer(c client, r request) (reply any) {
	defer func() {
		if failure := recover(); failure != nil {
			reply = map[string]string{"error": failure.(error).Error()}
		}
	}()
	if r.Write == nil {
		return c.read(r)
	}
	c.write(r)
	return struct{}{}
}

func main() {
	constructors := map[string]func(bootstrap, url string) client{"confluent": newConfluent, "franz": newFranz}
	c := constructors[os.Args[1]](os.Args[2], os.Args[3])
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var r request
		check(json.Unmarshal(lines.Bytes(), &r))
		check(json.NewEncoder(os.Stdout).Encode(answer(c, r)))
	}
}
