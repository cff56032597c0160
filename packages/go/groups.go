package clattering

import "time"

// Until is a condition for [Broker.Wait].
type Until struct {
	group  string
	fields fields
}

// Stable holds when the group has exactly this many members, and no rebalance is under way.
// A share group must also have a start offset in each of its partitions.
func Stable(group string, members int) Until {
	return Until{group, fields{"until": "stable", "members": members}}
}

// CaughtUp holds when the group has committed past every record of its topics.
// A share group must have finished every record, and have none in flight.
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
	// Lag is the number of offsets that the group has yet to commit, or a share group to finish.
	// It is nil if the group has neither a commit nor a start offset.
	Lag    *int64
	Paused []Partition
	// Committed has the next offset to read, for each partition with a commit.
	Committed map[Partition]int64
	// StartOffsets takes the place of Committed in a share group, which has finished every record before them.
	StartOffsets map[Partition]int64
	// InFlight is the number of records that a share group has delivered and not finished, or else nil.
	InFlight *int64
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
		InFlight   *int64 `json:"in_flight_count"`
		Partitions []struct {
			Topic     string
			Partition int32
			Paused    bool
			Committed *int64 `json:"committed_offset"`
			Start     *int64 `json:"start_offset"`
		}
	}
	b.get(route("groups", id), &reply)
	group := Group{
		State: reply.State, Generation: reply.Generation, Members: reply.Members, Lag: reply.Lag,
		Committed: map[Partition]int64{}, StartOffsets: map[Partition]int64{}, InFlight: reply.InFlight,
	}
	for _, listed := range reply.Partitions {
		partition := Partition{listed.Topic, listed.Partition}
		if listed.Paused {
			group.Paused = append(group.Paused, partition)
		}
		if listed.Committed != nil {
			group.Committed[partition] = *listed.Committed
		}
		if listed.Start != nil {
			group.StartOffsets[partition] = *listed.Start
		}
	}
	return group
}
