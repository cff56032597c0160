package clattering

import "time"

// A GroupAction is something that [Broker.Apply] does to a running group. Each method returns a
// changed copy.
type GroupAction struct {
	group, kind string
	fields      fields
}

// Pause takes the partitions away from the members, until they are resumed.
func Pause(group string) GroupAction { return GroupAction{group, "pause", fields{}} }

// Resume gives paused partitions back to the members.
func Resume(group string) GroupAction { return GroupAction{group, "resume", fields{}} }

// ResetOffsets moves the group's commits, and makes its members read on from there.
func ResetOffsets(group string, to ResetTo) GroupAction {
	return GroupAction{group, "reset-offsets", to.fields}
}

// Skip steps over the first record after the group's commit in a partition.
func Skip(group, topic string, partition int32) GroupAction {
	return GroupAction{group, "skip", fields{"topic": topic, "partition": partition}}
}

// Topic limits a pause, a resume or a reset to this topic, or to the given partitions of it. Call
// it again to add another topic.
func (a GroupAction) Topic(name string, partitions ...int32) GroupAction {
	target := fields{"topic": name}
	if len(partitions) > 0 {
		target["partitions"] = partitions
	}
	return GroupAction{a.group, a.kind, a.fields.withItem("topics", target)}
}

// AtOffset makes a skip fail unless the record has this offset.
func (a GroupAction) AtOffset(offset int64) GroupAction { return a.with("offset", offset) }

// CopyTo makes a skip first copy the record to this topic.
func (a GroupAction) CopyTo(topic string) GroupAction { return a.with("copy_to", topic) }

// DryRun only reports what the action would do.
func (a GroupAction) DryRun() GroupAction { return a.with("dry_run", true) }

// Within sets how long to wait for the members to give up their partitions. The default is 30 s.
func (a GroupAction) Within(timeout time.Duration) GroupAction {
	return a.with("timeout_ms", timeout.Milliseconds())
}

// Evict evicts the members that have not given up their partitions in time, instead of failing.
func (a GroupAction) Evict() GroupAction { return a.with("evict", true) }

func (a GroupAction) with(name string, value any) GroupAction {
	return GroupAction{a.group, a.kind, a.fields.with(name, value)}
}

// ResetTo says where [ResetOffsets] moves a commit. An offset outside the partition becomes the
// nearest one inside.
type ResetTo struct{ fields fields }

// ToEarliest moves to the first record.
func ToEarliest() ResetTo { return ResetTo{fields{"to_earliest": true}} }

// ToLatest moves to the end.
func ToLatest() ResetTo { return ResetTo{fields{"to_latest": true}} }

// ToOffset moves to this offset.
func ToOffset(offset int64) ResetTo { return ResetTo{fields{"to_offset": offset}} }

// ToTime moves to the first record since this time.
func ToTime(at time.Time) ResetTo { return ResetTo{fields{"to_timestamp_ms": at.UnixMilli()}} }

// ShiftBy moves this many offsets after the member's last commit, or before it if the number is negative.
func ShiftBy(offsets int64) ResetTo { return ResetTo{fields{"shift_by": offsets}} }

// An ActionReport says what a [GroupAction] has done, or would do after a dry run.
type ActionReport struct {
	Partitions []PartitionChange
	// Evicted has the ids of the members that were evicted.
	Evicted []string
	// FromEarliest has the partitions without a commit that the group will read from the earliest offset.
	FromEarliest []Partition
	// Skipped is the record that a skip steps over, and Copy is where it was copied to.
	Skipped *Record
	Copy    *Position
}

// A PartitionChange is a partition that a [GroupAction] applies to.
type PartitionChange struct {
	Topic     string
	Partition int32
	// OldOffset is nil if the group had no commit.
	OldOffset *int64 `json:"old_offset"`
	// NewOffset is nil for a pause and for a resume.
	NewOffset *int64 `json:"new_offset"`
}

// Apply blocks until the members have given up their partitions, so they must poll on other goroutines.
func (b *Broker) Apply(action GroupAction) ActionReport {
	b.t.Helper()
	var reply struct {
		Partitions   []PartitionChange
		Evicted      []Member
		FromEarliest []Partition `json:"from_earliest"`
		Record       *struct{ Offset int64 }
		Copy         *struct {
			Partition int32
			Offset    *int64
		}
	}
	b.post(route("groups", action.group, action.kind), action.fields, &reply)
	report := ActionReport{Partitions: reply.Partitions, FromEarliest: reply.FromEarliest}
	for _, member := range reply.Evicted {
		report.Evicted = append(report.Evicted, member.MemberID)
	}
	if reply.Copy != nil && reply.Copy.Offset != nil {
		report.Copy = &Position{reply.Copy.Partition, *reply.Copy.Offset}
	}
	if reply.Record != nil {
		// The reply has the skipped record only in a shortened form for display.
		at := Position{action.fields["partition"].(int32), reply.Record.Offset}
		records, _ := b.page(action.fields["topic"].(string), &at)
		if len(records) > 0 && at == (Position{records[0].Partition, records[0].Offset}) {
			report.Skipped = &records[0]
		}
	}
	return report
}
