// Package clattering gives a test a broker that speaks Kafka's protocol.
//
//	broker := clattering.Start(t, clattering.Topic("orders", 3))
//	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addresses()...))
package clattering

import (
	"net/url"
	"strings"
	"testing"
	"time"
)

// A Broker is one broker, or a cluster of them.
//
// Its methods block until they are done. If one fails, it calls the test's Fatalf with the broker's
// message, so call them from the test's goroutine. A subtest uses [Broker.For].
type Broker struct {
	t         testing.TB
	url       string
	login     *url.Userinfo
	bootstrap string
	nodes     []nodeAddress
}

// Start starts a broker on a free loopback port, with temporary data. When the test is over, the
// broker ends and its data is removed. If the test has failed, it shows what the broker logged.
func Start(t testing.TB, options ...Option) *Broker {
	t.Helper()
	b := &Broker{t: t}
	var flags []string
	for _, option := range options {
		flags = append(flags, option.flag)
		if b.login == nil {
			b.login = option.login
		}
	}
	process, ready, err := launch(flags)
	b.check(0, err)
	t.Cleanup(func() {
		if err := process.end(); err != nil {
			t.Errorf("clattering: the broker failed: %v", err)
		}
		if log := process.log.String(); t.Failed() && log != "" {
			t.Logf("the broker logged:\n%s", log)
		}
	})
	b.url, b.bootstrap = "http://"+ready["http"], ready["bootstrap"]
	for index, address := range b.Addresses() {
		b.nodes = append(b.nodes, nodeAddress{int32(index + 1), address})
	}
	return b
}

// Attach uses a broker that already runs, by its HTTP address: http://[NAME:PASSWORD@]HOST:PORT.
// That broker keeps running after the test.
func Attach(t testing.TB, address string) *Broker {
	t.Helper()
	parts, err := url.Parse(address)
	if err != nil || parts.Host == "" {
		t.Fatalf("clattering: a broker's URL looks like http://localhost:9644")
	}
	b := &Broker{t: t, url: parts.Scheme + "://" + parts.Host, login: parts.User}
	var reply struct{ Nodes []nodeAddress }
	b.get(route("nodes"), &reply)
	b.bootstrap, b.nodes = b.ClientSettings()["bootstrap.servers"], reply.Nodes
	// A broker that is not in a cluster lists no address for itself.
	if len(b.nodes) == 1 && b.nodes[0].Address == "" {
		b.nodes[0].Address = b.bootstrap
	}
	return b
}

// For returns the same broker, with methods that report their failures to t.
func (b *Broker) For(t testing.TB) *Broker {
	copied := *b
	copied.t = t
	return &copied
}

// Bootstrap returns every broker's HOST:PORT with commas between, as in bootstrap.servers.
func (b *Broker) Bootstrap() string { return b.bootstrap }

// Addresses returns every broker's HOST:PORT.
func (b *Broker) Addresses() []string { return strings.Split(b.bootstrap, ",") }

// URL returns the address of the broker's web page and HTTP routes.
func (b *Broker) URL() string { return b.url }

// SchemaRegistryURL returns the address for a schema registry client.
func (b *Broker) SchemaRegistryURL() string { return b.url }

// ClientSettings returns the address and short retry delays, under librdkafka's names.
func (b *Broker) ClientSettings() map[string]string {
	b.t.Helper()
	return b.settings(nil)
}

// ConsumerSettings returns the client settings and those for a member that starts at the earliest
// offset and has short timers. The protocol is "classic" or "consumer".
func (b *Broker) ConsumerSettings(group, protocol string) map[string]string {
	b.t.Helper()
	return b.settings(url.Values{"group": {group}, "protocol": {protocol}})
}

func (b *Broker) settings(query url.Values) map[string]string {
	b.t.Helper()
	var reply struct{ Settings map[string]string }
	b.get(route("client-settings")+"?"+query.Encode(), &reply)
	return reply.Settings
}

// Stop closes every connection and refuses new ones. The data and the faults are kept.
func (b *Broker) Stop() {
	b.t.Helper()
	b.post(route("stop"), nil, nil)
}

// Restart stops the brokers that run, and starts all of them on the same addresses and data.
func (b *Broker) Restart() {
	b.t.Helper()
	b.post(route("restart"), nil, nil)
}

// Reset returns the broker to its starting state. This destroys its data, groups and faults.
func (b *Broker) Reset() {
	b.t.Helper()
	b.post(route("reset"), nil, nil)
}

type clockReply struct {
	NowMs int64 `json:"now_ms"`
}

// AdvanceClock moves the broker's clock ahead, and returns its new time once all that was due has
// happened.
func (b *Broker) AdvanceClock(by time.Duration) time.Time {
	b.t.Helper()
	var reply clockReply
	b.post(route("clock", "advance"), fields{"ms": by.Milliseconds()}, &reply)
	return time.UnixMilli(reply.NowMs)
}

// Now returns the time on the broker's clock.
func (b *Broker) Now() time.Time {
	b.t.Helper()
	var reply clockReply
	b.get(route("clock"), &reply)
	return time.UnixMilli(reply.NowMs)
}
