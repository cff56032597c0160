package clattering

import "slices"

type nodeAddress struct {
	ID      int32
	Address string
}

// A Node is one broker of a cluster.
type Node struct {
	ID int32
	// Address is the node's HOST:PORT.
	Address string
	broker  *Broker
}

// Nodes returns the brokers in the order of their ids.
func (b *Broker) Nodes() []Node {
	var nodes []Node
	for _, node := range b.nodes {
		nodes = append(nodes, Node{node.ID, node.Address, b})
	}
	return nodes
}

// Node returns the broker with this id.
func (b *Broker) Node(id int32) Node {
	b.t.Helper()
	index := slices.IndexFunc(b.nodes, func(node nodeAddress) bool { return node.ID == id })
	if index < 0 {
		b.t.Fatalf("clattering: there is no node %d", id)
	}
	return b.Nodes()[index]
}

// Stop hands the node's partitions to other leaders, and stops it. The data and the faults are kept.
func (n Node) Stop() {
	n.broker.t.Helper()
	n.broker.post(route("nodes", n.ID, "stop"), nil, nil)
}

// Restart stops the node if it runs, and starts it again on the same address and data.
func (n Node) Restart() {
	n.broker.t.Helper()
	n.broker.post(route("nodes", n.ID, "restart"), nil, nil)
}

// StartStopped starts the stopped nodes together, which a cluster needs after it has lost its majority.
func (b *Broker) StartStopped() {
	b.t.Helper()
	b.post(route("start"), nil, nil)
}

// Leader waits until the partition has a leader that runs.
func (b *Broker) Leader(topic string, partition int32) Node {
	b.t.Helper()
	return b.nodeAt(route("topics", topic, "partitions", partition, "leader"))
}

// MoveLeader waits until the node leads the partition. The other partitions of the same shard move too.
func (b *Broker) MoveLeader(topic string, partition, to int32) {
	b.t.Helper()
	b.post(route("topics", topic, "partitions", partition, "leader"), fields{"node": to}, nil)
}

// Coordinator returns the node that coordinates the group.
func (b *Broker) Coordinator(group string) Node {
	b.t.Helper()
	return b.nodeAt(route("groups", group, "coordinator"))
}

// MoveCoordinator waits until the node coordinates the group.
func (b *Broker) MoveCoordinator(group string, to int32) {
	b.t.Helper()
	b.post(route("groups", group, "coordinator"), fields{"node": to}, nil)
}

// MoveTransactionCoordinator waits until the node coordinates the transactional id.
func (b *Broker) MoveTransactionCoordinator(transactionalID string, to int32) {
	b.t.Helper()
	b.post(route("transactions", transactionalID, "coordinator"), fields{"node": to}, nil)
}

func (b *Broker) nodeAt(path string) Node {
	b.t.Helper()
	var reply struct{ Node int32 }
	b.get(path, &reply)
	return b.Node(reply.Node)
}
