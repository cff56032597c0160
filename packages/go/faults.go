package clattering

import (
	"fmt"
	"net/http"
	"time"
)

// A Fault is for [Broker.Inject]. It applies to every request until it is cleared, unless its
// methods narrow it. Each method returns a changed copy.
type Fault struct{ fields fields }

// ErrorFault answers with a Kafka error, such as NOT_ENOUGH_REPLICAS.
func ErrorFault(name string) Fault { return Fault{fields{"error": name}} }

// DisconnectFault closes the connection, with no reply.
func DisconnectFault() Fault { return Fault{fields{"disconnect": true}} }

// DelayFault delays the request, and with it the requests behind it on its connection.
func DelayFault(delay time.Duration) Fault { return Fault{}.Delayed(delay) }

// VersionsFault advertises only these versions of an API to new connections. An empty range hides
// the API.
func VersionsFault(api string, oldest, newest int16) Fault {
	return Fault{fields{"api": api, "min_version": oldest, "max_version": newest}}
}

// API limits the fault to requests of this API, such as Produce.
func (f Fault) API(name string) Fault { return Fault{f.fields.with("api", name)} }

// Topic limits the fault to requests that name this topic.
func (f Fault) Topic(name string) Fault { return Fault{f.fields.with("topic", name)} }

// Partition limits the fault to this partition of its topic.
func (f Fault) Partition(partition int32) Fault { return Fault{f.fields.with("partition", partition)} }

// Group limits the fault to requests that name this group.
func (f Fault) Group(id string) Fault { return Fault{f.fields.with("group", id)} }

// ClientID limits the fault to requests from clients with this client.id.
func (f Fault) ClientID(id string) Fault { return Fault{f.fields.with("client_id", id)} }

// Count limits the fault to the next count requests that match.
func (f Fault) Count(count int) Fault { return Fault{f.fields.with("count", count)} }

// AfterEffect applies the fault after the request has taken effect, and not before.
func (f Fault) AfterEffect() Fault { return Fault{f.fields.with("when", "after")} }

// Delayed waits this long before the error or the disconnect.
func (f Fault) Delayed(delay time.Duration) Fault {
	return Fault{f.fields.with("delay_ms", delay.Milliseconds())}
}

// A FaultID names an injected [Fault], on whichever node it is.
type FaultID struct {
	path string
	id   uint64
}

// Inject injects a fault into a single broker. In a cluster, use [Node.Inject].
func (b *Broker) Inject(fault Fault) FaultID {
	b.t.Helper()
	return b.inject(route("faults"), fault)
}

// Inject injects a fault that affects only this node.
func (n Node) Inject(fault Fault) FaultID {
	n.broker.t.Helper()
	return n.broker.inject(route("nodes", n.ID, "faults"), fault)
}

func (b *Broker) inject(path string, fault Fault) FaultID {
	b.t.Helper()
	var reply struct{ ID uint64 }
	b.post(path, fault.fields, &reply)
	return FaultID{path, reply.ID}
}

// Hits returns how many requests the fault has applied to. It fails for a fault that is cleared.
func (b *Broker) Hits(fault FaultID) int {
	b.t.Helper()
	var reply struct {
		Faults []struct {
			ID   uint64
			Hits int
		}
	}
	b.get(fault.path, &reply)
	for _, listed := range reply.Faults {
		if listed.ID == fault.id {
			return listed.Hits
		}
	}
	b.t.Fatalf("clattering: the fault has been cleared")
	return 0
}

// ClearFault clears a fault. It does nothing if the fault is cleared already.
func (b *Broker) ClearFault(fault FaultID) {
	b.t.Helper()
	status, err := b.call(http.MethodDelete, fmt.Sprintf("%s/%d", fault.path, fault.id), nil, nil)
	if status != http.StatusNotFound {
		b.check(status, err)
	}
}

// ClearFaults clears the faults of every node.
func (b *Broker) ClearFaults() {
	b.t.Helper()
	b.check(b.call(http.MethodDelete, route("faults"), nil, nil))
}

// ClearFaults clears this node's faults.
func (n Node) ClearFaults() {
	n.broker.t.Helper()
	n.broker.check(n.broker.call(http.MethodDelete, route("nodes", n.ID, "faults"), nil, nil))
}

// Evict removes from the group each member whose member id, instance id or client id is member.
func (b *Broker) Evict(group, member string) {
	b.t.Helper()
	b.post(route("groups", group, "evict"), fields{"member": member}, nil)
}

// ForceRebalance makes a classic group rejoin, or raises a KIP-848 group's epoch.
func (b *Broker) ForceRebalance(group string) {
	b.t.Helper()
	b.post(route("groups", group, "force-rebalance"), nil, nil)
}
