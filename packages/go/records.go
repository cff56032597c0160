package clattering

import (
	"fmt"
	"time"
)

// A NewRecord is a record for [Broker.Produce]. Its strings may hold any bytes. Each method returns
// a changed copy.
type NewRecord struct{ fields fields }

// Value makes a record with this value and a null key.
func Value(value string) NewRecord { return NewRecord{fields{"value_base64": []byte(value)}} }

// Tombstone makes a record with this key and a null value.
func Tombstone(key string) NewRecord { return NewRecord{}.Key(key) }

// Key sets the record's key.
func (r NewRecord) Key(key string) NewRecord {
	return NewRecord{r.fields.with("key_base64", []byte(key))}
}

// Partition chooses the partition. By default a record goes where Java's producer would put its
// key, or else to each partition in turn.
func (r NewRecord) Partition(partition int32) NewRecord {
	return NewRecord{r.fields.with("partition", partition)}
}

// Timestamp sets the record's timestamp. The default is the time of writing.
func (r NewRecord) Timestamp(at time.Time) NewRecord {
	return NewRecord{r.fields.with("timestamp_ms", at.UnixMilli())}
}

// Header adds a header.
func (r NewRecord) Header(key, value string) NewRecord {
	return NewRecord{r.fields.withItem("headers", fields{"key": key, "value_base64": []byte(value)})}
}

// A Record is a record as it is stored. A nil key or value is Kafka's null.
type Record struct {
	Partition int32
	Offset    int64
	// Timestamp is the zero time if the producer gave none.
	Timestamp  time.Time
	Key, Value []byte
	Headers    []Header
}

// A Header belongs to a [Record].
type Header struct {
	Key   string
	Value []byte
}

// A Position is the place of a record in its topic.
type Position struct {
	Partition int32
	Offset    int64
}

// CreateTopic creates a topic, with any topic settings. It fails if the topic exists.
func (b *Broker) CreateTopic(name string, partitions int32, configs ...map[string]string) {
	b.t.Helper()
	merged := fields{}
	for _, config := range configs {
		for name, value := range config {
			merged[name] = value
		}
	}
	b.post(route("topics"), fields{"topic": name, "partitions": partitions, "configs": merged}, nil)
}

// Produce writes records as a producer would, except that no fault applies.
func (b *Broker) Produce(topic string, records ...NewRecord) {
	b.t.Helper()
	encoded := make([]fields, len(records))
	for index, record := range records {
		encoded[index] = record.fields
	}
	b.post(route("topics", topic, "records"), fields{"records": encoded}, nil)
}

// Records returns every record that a read_committed consumer would get now, by partition and then
// by offset.
func (b *Broker) Records(topic string) []Record {
	b.t.Helper()
	records, next := b.page(topic, nil)
	for next != nil {
		var more []Record
		more, next = b.page(topic, next)
		records = append(records, more...)
	}
	return records
}

// page returns as many records as fit in one reply, and the position of the next one, if any.
func (b *Broker) page(topic string, from *Position) ([]Record, *Position) {
	b.t.Helper()
	path := route("topics", topic, "records")
	if from != nil {
		path += fmt.Sprintf("?partition=%d&offset=%d", from.Partition, from.Offset)
	}
	var reply struct {
		Next    *Position
		Records []struct {
			Position
			TimestampMs int64  `json:"timestamp_ms"`
			Key         []byte `json:"key_base64"`
			Value       []byte `json:"value_base64"`
			Headers     []struct {
				Key   string
				Value []byte `json:"value_base64"`
			}
		}
	}
	b.get(path, &reply)
	var records []Record
	for _, stored := range reply.Records {
		record := Record{Partition: stored.Partition, Offset: stored.Offset, Key: stored.Key, Value: stored.Value}
		if stored.TimestampMs >= 0 {
			record.Timestamp = time.UnixMilli(stored.TimestampMs)
		}
		for _, header := range stored.Headers {
			record.Headers = append(record.Headers, Header(header))
		}
		records = append(records, record)
	}
	return records, reply.Next
}
