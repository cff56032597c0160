package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var franzCodecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

var franzBalancers = map[string]func() kgo.GroupBalancer{
	"range":              kgo.RangeBalancer,
	"roundrobin":         kgo.RoundRobinBalancer,
	"sticky":             kgo.StickyBalancer,
	"cooperative-sticky": kgo.CooperativeStickyBalancer,
	// Under KIP-848, this balancer asks for the broker's uniform assignor.
	"uniform": kgo.CooperativeStickyBalancer,
}

type franz struct {
	seed      kgo.Opt
	producers map[string]*kgo.Client
}

func newFranz(bootstrap string) client {
	return &franz{kgo.SeedBrokers(bootstrap), map[string]*kgo.Client{}}
}

func (*franz) module() string { return "github.com/twmb/franz-go" }

func (f *franz) produce(topic string, partition int, codec string, values []string) error {
	if f.producers[codec] == nil {
		producer, err := kgo.NewClient(f.seed, kgo.ProducerBatchCompression(franzCodecs[codec]),
			kgo.RecordPartitioner(kgo.ManualPartitioner()))
		if err != nil {
			return err
		}
		f.producers[codec] = producer
	}
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(value)})
	}
	return f.producers[codec].ProduceSync(background, records...).FirstErr()
}

func (f *franz) consume(ctx context.Context, member, group, topic, mode string) error {
	if strings.HasPrefix(mode, "share") {
		return f.work(ctx, member, group, topic, mode == "share-refusing")
	}
	options := []kgo.Opt{f.seed, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic)}
	parts := strings.Split(mode, ":")
	autoCommits := len(parts) > 1
	if autoCommits {
		options = append(options, kgo.Balancers(franzBalancers[parts[1]]()))
	} else {
		options = append(options, kgo.DisableAutoCommit())
	}
	if len(parts) > 2 {
		options = append(options, kgo.InstanceID(parts[2]))
	}
	switch parts[0] {
	case "consumer":
		options = append(options, kgo.ServerSideBalancer())
	case "read-committed":
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	consumer, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for ctx.Err() == nil {
		fetches := consumer.PollFetches(ctx)
		report(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { received(member, record.Value) })
		if !autoCommits {
			report(consumer.CommitUncommittedOffsets(background))
		}
	}
	return nil
}

// work runs a member of a share group. The next poll accepts each record that has no answer.
func (f *franz) work(ctx context.Context, member, group, topic string, refuses bool) error {
	worker, err := kgo.NewClient(f.seed, kgo.ShareGroup(group), kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer worker.Close()
	for ctx.Err() == nil {
		fetches := worker.PollFetches(ctx)
		report(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			received(member, record.Value)
			if refuses && record.DeliveryCount() == 1 {
				record.Ack(kgo.AckRelease)
			} else if refuses {
				record.Ack(kgo.AckReject)
			}
		})
	}
	return nil
}

func (f *franz) relay(group, from, to string, commit bool) error {
	session, err := kgo.NewGroupTransactSession(f.seed, kgo.TransactionalID(group),
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(from))
	if err != nil {
		return err
	}
	defer session.Close()
	fetches := session.PollRecords(background, 1)
	if err := errors.Join(fetches.Err(), session.Begin()); err != nil {
		return err
	}
	record := &kgo.Record{Topic: to, Value: fetches.Records()[0].Value}
	if err := session.ProduceSync(background, record).FirstErr(); err != nil {
		return err
	}
	committed, err := session.End(background, kgo.TransactionEndTry(commit))
	if err == nil && committed != commit {
		return errors.New("the session aborted the transaction")
	}
	return err
}

func (f *franz) admin(command string, args []string) (any, error) {
	admin, err := kadm.NewOptClient(f.seed)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	switch command {
	case "brokers":
		brokers, err := admin.ListBrokers(background)
		var addresses []string
		for _, broker := range brokers {
			addresses = append(addresses, fmt.Sprintf("%s:%d", broker.Host, broker.Port))
		}
		return addresses, err
	case "create-topic":
		_, err := admin.CreateTopic(background, int32(number(args[1])), 1, nil, args[0])
		return nil, err
	case "topics":
		topics, err := admin.ListTopics(background)
		return topics.Names(), err
	case "partitions":
		topics, err := admin.ListTopics(background, args[0])
		return len(topics[args[0]].Partitions), err
	case "grow":
		results, err := admin.UpdatePartitions(background, number(args[1]), args[0])
		return nil, errors.Join(err, results.Error())
	case "set-config":
		results, err := admin.AlterTopicConfigs(background, []kadm.AlterConfig{{Name: args[1], Value: &args[2]}}, args[0])
		if err != nil {
			return nil, err
		}
		return nil, results[0].Err
	case "config":
		results, err := admin.DescribeTopicConfigs(background, args[0])
		if err != nil {
			return nil, err
		}
		for _, config := range results[0].Configs {
			if config.Key == args[1] {
				return config.MaybeValue(), nil
			}
		}
		return nil, results[0].Err
	case "delete-records":
		var offsets kadm.Offsets
		offsets.AddOffset(args[0], 0, int64(number(args[1])), -1)
		results, err := admin.DeleteRecords(background, offsets)
		return nil, errors.Join(err, results.Error())
	case "offsets":
		starts, startErr := admin.ListStartOffsets(background, args[0])
		ends, endErr := admin.ListEndOffsets(background, args[0])
		return []int64{starts[args[0]][0].Offset, ends[args[0]][0].Offset}, errors.Join(startErr, endErr)
	case "groups":
		groups, err := admin.ListGroups(background)
		return groups.Groups(), err
	case "members":
		groups, err := admin.DescribeGroups(background, args[0])
		return len(groups[args[0]].Members), errors.Join(err, groups.Error())
	case "committed":
		offsets, err := admin.FetchOffsets(background, args[0])
		return offsets[args[1]][0].At, errors.Join(err, offsets.Error())
	case "delete-group":
		_, err := admin.DeleteGroup(background, args[0])
		return nil, err
	case "delete-topic":
		_, err := admin.DeleteTopic(background, args[0])
		return nil, err
	}
	return nil, errUnknown
}
