package orders

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"clattering"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var oneTopic = clattering.Topic("t", 1)

func TestRecordsComeBackWhole(t *testing.T) {
	t.Parallel()
	broker, at := clattering.Start(t), time.UnixMilli(time.Now().UnixMilli())
	broker.CreateTopic("t", 2)
	broker.Produce("t",
		clattering.Value("\xff\x00").Key("é").Header("h", "\xfe").Header("h", "").Partition(1).Timestamp(at),
		clattering.Tombstone("").Partition(0).Timestamp(at))
	equal(t, broker.Records("t"), []clattering.Record{
		{Timestamp: at, Key: []byte{}},
		{Partition: 1, Timestamp: at, Key: []byte("é"), Value: []byte{255, 0},
			Headers: []clattering.Header{{Key: "h", Value: []byte{254}}, {Key: "h", Value: []byte{}}}},
	})
	failsWith(t, "exists", func(t testing.TB) { broker.For(t).CreateTopic("t", 1) })
}

func TestRecordsSpanSeveralReplies(t *testing.T) {
	t.Parallel()
	broker, large := clattering.Start(t, clattering.Topic("t", 2)), strings.Repeat("x", 600_000)
	for partition := range int32(6) {
		broker.Produce("t", clattering.Value(large).Partition(partition%2))
	}
	records := broker.Records("t")
	equal(t, len(records), 6)
	for index, record := range records {
		equal(t, []int{int(record.Partition), int(record.Offset), len(record.Value)}, []int{index / 3, index % 3, len(large)})
	}
}

func TestRestartKeepsTheFixedPortAndTheData(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().(*net.TCPAddr)
	failsWith(t, address.String(), func(t testing.TB) { clattering.Start(t, clattering.Port(address.Port)) })
	listener.Close()
	broker := clattering.Start(t, oneTopic, clattering.Port(address.Port))
	equal(t, broker.Bootstrap(), address.String())
	broker.Produce("t", clattering.Value("before"))
	broker.Stop()
	equal(t, accepts(address.String()), false)
	broker.Restart()
	equal(t, send(connect(t, broker), "after"), nil)
	equal(t, values(broker.Records("t")), []string{"before", "after"})
}

func TestAFaultFailsAProducer(t *testing.T) {
	t.Parallel()
	broker := clattering.Start(t, oneTopic)
	fault := broker.Inject(clattering.ErrorFault("TOPIC_AUTHORIZATION_FAILED").API("Produce").Topic("t").Partition(0))
	equal(t, errors.Is(send(connect(t, broker), "refused"), kerr.TopicAuthorizationFailed), true)
	equal(t, broker.Hits(fault), 1)
	broker.ClearFault(fault)
	broker.ClearFault(fault)
	failsWith(t, "cleared", func(t testing.TB) { broker.For(t).Hits(fault) })

	lostReply := broker.Inject(clattering.DisconnectFault().API("Produce").ClientID("kgo").AfterEffect().Count(1))
	broker.Inject(clattering.DelayFault(time.Millisecond).API("Heartbeat").Group("g"))
	broker.Inject(clattering.VersionsFault("Produce", 3, 9))
	equal(t, send(connect(t, broker), "once"), nil)
	equal(t, broker.Hits(lostReply), 1)
	equal(t, values(broker.Records("t")), []string{"once"})
	broker.ClearFaults()
	failsWith(t, "cleared", func(t testing.TB) { broker.For(t).Hits(lostReply) })
}

func TestAGroupIsPausedSkippedAndRewound(t *testing.T) {
	t.Parallel()
	const id = "a group/with ?+%"
	broker, partition := clattering.Start(t, oneTopic, clattering.Topic("parked", 1)), clattering.Partition{Topic: "t"}
	broker.Produce("t", clattering.Value("first"))
	read := consume(t, broker, id)
	equal(t, next(t, read), "first")
	broker.Wait(clattering.Stable(id, 1))
	group := broker.Group(id)
	equal(t, []any{group.State, *group.Lag, group.Committed[partition], group.Members[0].ClientID, group.Members[0].Partitions},
		[]any{"Stable", int64(0), int64(1), "app", []clattering.Partition{partition}})

	broker.Apply(clattering.Pause(id).Topic("t", 0).Within(time.Minute).Evict())
	equal(t, broker.Group(id).Paused, []clattering.Partition{partition})
	broker.Produce("t", clattering.Value("bad\xff"), clattering.Value("last"))
	failsWith(t, "t-0", func(t testing.TB) { broker.For(t).Wait(clattering.CaughtUp(id).Within(time.Millisecond)) })
	for want, to := range map[int64]clattering.ResetTo{
		0: clattering.ToEarliest(), 2: clattering.ToOffset(2), 3: clattering.ToLatest(),
	} {
		equal(t, *broker.Apply(clattering.ResetOffsets(id, to).DryRun()).Partitions[0].NewOffset, want)
	}
	equal(t, *broker.Apply(clattering.ResetOffsets(id, clattering.ToTime(time.UnixMilli(1))).DryRun()).Partitions[0].NewOffset, 0)
	report := broker.Apply(clattering.Skip(id, "t", 0).AtOffset(1).CopyTo("parked"))
	equal(t, []any{string(report.Skipped.Value), *report.Copy}, []any{"bad\xff", clattering.Position{}})
	broker.Apply(clattering.Resume(id).Topic("t"))
	equal(t, next(t, read), "last")
	broker.Wait(clattering.CaughtUp(id))
	broker.Apply(clattering.ResetOffsets(id, clattering.ShiftBy(-1)))
	equal(t, next(t, read), "last")

	broker.Wait(clattering.Stable(id, 1))
	group = broker.Group(id)
	broker.ForceRebalance(id)
	eventually(t, "the group rebalances", func() bool { return broker.Group(id).Generation > group.Generation })
	broker.Evict(id, "app")
	for _, member := range broker.Group(id).Members {
		equal(t, member.MemberID == group.Members[0].MemberID, false)
	}
}

func TestAnAttachedBrokerIsResetToItsSeed(t *testing.T) {
	t.Parallel()
	seed := filepath.Join(t.TempDir(), "a seed.jsonl")
	equal(t, os.WriteFile(seed, []byte(`{"topic": "t", "value": "seeded"}`), 0o600), nil)
	owner := clattering.Start(t, oneTopic, clattering.Seed(seed), clattering.User("ann", "p@ss"))
	t.Run("attached", func(t *testing.T) {
		failsWith(t, "clattering: ", func(t testing.TB) { clattering.Attach(t, owner.URL()) })
		broker := clattering.Attach(t, strings.Replace(owner.URL(), "//", "//ann:p%40ss@", 1))
		equal(t, []string{broker.Bootstrap(), broker.Node(1).Address}, []string{owner.Bootstrap(), owner.Bootstrap()})
		equal(t, broker.ConsumerSettings("a b", "consumer")["group.id"], "a b")
		broker.Produce("t", clattering.Value("extra"))
		equal(t, values(broker.Records("t")), []string{"seeded", "extra"})
		broker.Reset()
	})
	equal(t, values(owner.Records("t")), []string{"seeded"})
	failsWith(t, "looks like", func(t testing.TB) { clattering.Attach(t, "localhost:1") })
}

func TestMovingTheClockExpiresRecords(t *testing.T) {
	t.Parallel()
	broker := clattering.Start(t, oneTopic)
	broker.CreateTopic("brief", 1, map[string]string{"retention.ms": "3600000"})
	broker.Produce("t", clattering.Value("kept"))
	broker.Produce("brief", clattering.Value("lost"))
	before := broker.Now()
	equal(t, broker.AdvanceClock(24*time.Hour).Sub(before) >= 24*time.Hour, true)
	equal(t, []int{len(broker.Records("t")), len(broker.Records("brief"))}, []int{1, 0})
}

func TestAClusterOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	cluster := clattering.Start(t, oneTopic, clattering.Brokers(3))
	equal(t, len(cluster.Nodes()), 3)
	cluster.MoveCoordinator("g", 3)
	equal(t, cluster.Coordinator("g").ID, 3)
	cluster.MoveTransactionCoordinator("id", 1)
	cluster.MoveLeader("t", 0, 2)
	fault := cluster.Node(2).Inject(clattering.DelayFault(time.Millisecond).API("Produce"))
	equal(t, send(connect(t, cluster), "before"), nil)
	equal(t, cluster.Hits(fault) > 0, true)
	cluster.Node(2).ClearFaults()
	cluster.Leader("t", 0).Stop()
	equal(t, accepts(cluster.Node(2).Address), false)
	equal(t, cluster.Leader("t", 0).ID != 2, true)
	cluster.Produce("t", clattering.Value("after"))
	cluster.Node(2).Restart()
	cluster.Stop()
	cluster.StartStopped()
	equal(t, values(cluster.Records("t")), []string{"before", "after"})
}

func TestAShareGroupHasNotCaughtUpWhileARecordIsInFlight(t *testing.T) {
	t.Parallel()
	broker, partition := clattering.Start(t, oneTopic), clattering.Partition{Topic: "t"}
	worker := connect(t, broker, kgo.ShareGroup("jobs"), kgo.ConsumeTopics("t"), kgo.FetchMaxWait(100*time.Millisecond))
	polled := make(chan []*kgo.Record, 1)
	go func() { polled <- worker.PollFetches(t.Context()).Records() }()
	broker.Wait(clattering.Stable("jobs", 1))
	broker.Produce("t", clattering.Value("tea"))
	records := <-polled
	failsWith(t, "1 record in flight", func(t testing.TB) { broker.For(t).Wait(clattering.CaughtUp("jobs").Within(time.Millisecond)) })
	group := broker.Group("jobs")
	equal(t, []any{*group.InFlight, group.StartOffsets, group.Members[0].Partitions},
		[]any{int64(1), map[clattering.Partition]int64{partition: 0}, []clattering.Partition{partition}})
	records[0].Ack(kgo.AckAccept)
	equal(t, worker.FlushAcks(t.Context()), nil)
	broker.Wait(clattering.CaughtUp("jobs"))
}

func TestTheSchemaRegistryTakesASchema(t *testing.T) {
	t.Parallel()
	versions := clattering.Start(t).SchemaRegistryURL() + "/subjects/s/versions"
	reply, err := http.Post(versions, "application/json", strings.NewReader(`{"schema": "\"long\""}`))
	equal(t, err, nil)
	defer reply.Body.Close()
	var added struct{ ID int }
	equal(t, json.NewDecoder(reply.Body).Decode(&added), nil)
	equal(t, added.ID, 1)
}
