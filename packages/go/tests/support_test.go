package orders

import (
	"context"
	"fmt"
	"net"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"clattering"
	"github.com/twmb/franz-go/pkg/kgo"
)

// recorder keeps what is reported to it, instead of failing the test.
type recorder struct {
	testing.TB
	message string
}

func (r *recorder) Fatalf(format string, values ...any) {
	r.message = fmt.Sprintf(format, values...)
	runtime.Goexit()
}

func failsWith(t *testing.T, want string, act func(testing.TB)) {
	t.Helper()
	recorded, done := &recorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		act(recorded)
	}()
	<-done
	if !strings.Contains(recorded.message, want) {
		t.Fatalf("the failure is %q, which lacks %q", recorded.message, want)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited 30 s until %s", what)
		}
	}
}

func accepts(address string) bool {
	connection, err := net.Dial("tcp", address)
	if err == nil {
		connection.Close()
	}
	return err == nil
}

func values(records []clattering.Record) (values []string) {
	for _, record := range records {
		values = append(values, string(record.Value))
	}
	return values
}

func connect(t *testing.T, broker *clattering.Broker, options ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(append(options, kgo.SeedBrokers(broker.Addresses()...))...))
	t.Cleanup(client.Close)
	return client
}

func send(client *kgo.Client, value string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return client.ProduceSync(ctx, &kgo.Record{Topic: "t", Value: []byte(value)}).FirstErr()
}

// consume runs a member that commits the records of the topic t, and then reports their values.
func consume(t *testing.T, broker *clattering.Broker, group string) <-chan string {
	client := connect(t, broker, kgo.ConsumerGroup(group), kgo.ConsumeTopics("t"), kgo.ClientID("app"),
		kgo.HeartbeatInterval(100*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond), kgo.DisableAutoCommit())
	read := make(chan string, 100)
	go func() {
		defer close(read)
		for t.Context().Err() == nil {
			records := client.PollFetches(t.Context()).Records()
			if client.CommitRecords(t.Context(), records...) == nil {
				for _, record := range records {
					read <- string(record.Value)
				}
			}
		}
	}()
	return read
}

func next(t *testing.T, read <-chan string) string {
	t.Helper()
	select {
	case value := <-read:
		return value
	case <-time.After(30 * time.Second):
		t.Fatal("waited 30 s for a record")
		return ""
	}
}
