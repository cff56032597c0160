package clattering

import "time"

// Until is a condition for [Broker.Wait].
type Until struct {
	group  string
	fields fields
}

// Stable holds when the group has exactly this many members, and no rebalance is under way.
func Stable(group string, members int) Until {
	return Until{group, fields{"until": "stable", "members": members}}
}

// CaughtUp holds when the group has committed past every record of its topics.
func CaughtUp(group string) Until { return Until{group, fields{"until": "caught_up"}} }

// Within returns a copy that waits this long. The default is 30 s, and the limit is ten minutes.
func (u Until) Within(timeout time.Duration) Until {
	return Until{u.group, u.fields.with("timeout_ms", timeout.Milliseconds())}
}

// Wait blocks until the condition holds. If it does not in time, the failure says what the broker saw.
func (b *Broker) Wait(until Until) {
	b.t.Helper()
	b.post(route("groups", until.group, "wait"), until.fields, nil)
}

// A Partition is a topic and one of its partition numbers.
type Partition struct {
	Topic     string
	Partition int32
}

// A Group describes a group at one moment.
type Group struct {
	// State is spelled as in Kafka, such as Stable or Empty.
	State string
	// Generation is the group's epoch under KIP-848.
	Generation int32
	Members    []Member
	// Lag is the number of offsets after the group's commits, or nil if it has committed nothing.
	Lag    *int64
	Paused []Partition
	// Committed has the next offset to read, for each partition with a commit.
	Committed map[Partition]int64
}

// A Member belongs to a [Group].
type Member struct {
	MemberID string `json:"member_id"`
	ClientID string `json:"client_id"`
	// InstanceID is empty unless the member is static.
	InstanceID string `json:"instance_id"`
	Partitions []Partition
}

// Group describes a group. It fails if there is no such group.
func (b *Broker) Group(id string) Group {
	b.t.Helper()
	var reply struct {
		State      string
		Generation int32
		Members    []Member
		Lag        *int64
		Partitions []struct {
			Topic     string
			Partition int32
			Paused    bool
			MemberID  string `json:"member_id"`
			Committed *int64 `json:"committed_offset"`
		}
	}
	b.get(route("groups", id), &reply)
	group := Group{reply.State, reply.Generation, reply.Members, reply.Lag, nil, map[Partition]int64{}}
	for _, listed := range reply.Partitions {
		partition := Partition{listed.Topic, listed.Partition}
		if listed.Paused {
			group.Paused = append(group.Paused, partition)
		}
		if listed.Committed != nil {
			group.Committed[partition] = *listed.Committed
		}
		for index, member := range group.Members {
			if member.MemberID == listed.MemberID {
				group.Members[index].Partitions = append(member.Partitions, partition)
			}
		}
	}
	return group
}
