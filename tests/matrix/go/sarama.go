package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

type saramaClient struct {
	brokers   []string
	producers map[string]sarama.SyncProducer
}

func newSarama(bootstrap string) client {
	return &saramaClient{[]string{bootstrap}, map[string]sarama.SyncProducer{}}
}

func (*saramaClient) module() string { return "github.com/IBM/sarama" }

func (s *saramaClient) produce(topic string, partition int, codec string, values []string) error {
	if s.producers[codec] == nil {
		config := sarama.NewConfig()
		config.Producer.Return.Successes = true
		config.Producer.Partitioner = sarama.NewManualPartitioner
		if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
			return err
		}
		producer, err := sarama.NewSyncProducer(s.brokers, config)
		if err != nil {
			return err
		}
		s.producers[codec] = producer
	}
	var messages []*sarama.ProducerMessage
	for _, value := range values {
		messages = append(messages,
			&sarama.ProducerMessage{Topic: topic, Partition: int32(partition), Value: sarama.StringEncoder(value)})
	}
	return s.producers[codec].SendMessages(messages)
}

// A handler is called with each message of a member.
type handler func(sarama.ConsumerGroupSession, *sarama.ConsumerMessage)

func (handler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (handle handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for {
		select {
		case message, open := <-claim.Messages():
			if !open {
				return nil
			}
			handle(session, message)
		case <-session.Context().Done():
			return nil
		}
	}
}

func (s *saramaClient) subscribe(ctx context.Context, group, topic, mode string, handle handler) error {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if mode == "read-committed" {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	consumer, err := sarama.NewConsumerGroup(s.brokers, group, config)
	if err != nil {
		return err
	}
	// Consume returns at each rebalance, and when the broker is away.
	for ctx.Err() == nil {
		if err := consumer.Consume(ctx, []string{topic}, handle); err != nil {
			report(err)
			time.Sleep(time.Second)
		}
	}
	return consumer.Close()
}

func (s *saramaClient) consume(ctx context.Context, member, group, topic, mode string) error {
	return s.subscribe(ctx, group, topic, mode, func(session sarama.ConsumerGroupSession, message *sarama.ConsumerMessage) {
		received(member, message.Value)
		session.MarkMessage(message, "")
		session.Commit()
	})
}

func (s *saramaClient) relay(group, from, to string, commit bool) error {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Transaction.ID = group
	// Sarama refuses a transactional id without these three.
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1
	producer, err := sarama.NewSyncProducer(s.brokers, config)
	if err != nil {
		return err
	}
	transact := func(message *sarama.ConsumerMessage) error {
		if err := producer.BeginTxn(); err != nil {
			return err
		}
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: to, Value: sarama.ByteEncoder(message.Value)})
		if err := errors.Join(err, producer.AddMessageToTxn(message, group, nil)); err != nil {
			return err
		}
		if commit {
			return producer.CommitTxn()
		}
		return producer.AbortTxn()
	}
	ctx, cancel := context.WithCancel(background)
	defer cancel()
	var outcome error
	err = s.subscribe(ctx, group, from, "classic", func(_ sarama.ConsumerGroupSession, message *sarama.ConsumerMessage) {
		outcome = transact(message)
		cancel()
	})
	return errors.Join(err, outcome, producer.Close())
}

func (s *saramaClient) admin(command string, args []string) (any, error) {
	connection, err := sarama.NewClient(s.brokers, nil)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	admin, err := sarama.NewClusterAdminFromClient(connection)
	if err != nil {
		return nil, err
	}
	switch command {
	case "brokers":
		brokers, _, err := admin.DescribeCluster()
		var addresses []string
		for _, broker := range brokers {
			addresses = append(addresses, broker.Addr())
		}
		return addresses, err
	case "create-topic":
		detail := &sarama.TopicDetail{NumPartitions: int32(number(args[1])), ReplicationFactor: 1}
		return nil, admin.CreateTopic(args[0], detail, false)
	case "topics":
		topics, err := admin.ListTopics()
		return slices.Collect(maps.Keys(topics)), err
	case "partitions":
		topics, err := admin.DescribeTopics(args)
		if err != nil {
			return nil, err
		}
		return len(topics[0].Partitions), nil
	case "grow":
		return nil, admin.CreatePartitions(args[0], int32(number(args[1])), nil, false)
	case "set-config":
		entries := map[string]sarama.IncrementalAlterConfigsEntry{args[1]: {Value: &args[2]}}
		return nil, admin.IncrementalAlterConfig(sarama.TopicResource, args[0], entries, false)
	case "config":
		entries, err := admin.DescribeConfig(
			sarama.ConfigResource{Type: sarama.TopicResource, Name: args[0], ConfigNames: args[1:]})
		if len(entries) == 0 {
			return nil, err
		}
		return entries[0].Value, err
	case "delete-records":
		return nil, admin.DeleteRecords(args[0], map[int32]int64{0: int64(number(args[1]))})
	case "offsets":
		start, startErr := connection.GetOffset(args[0], 0, sarama.OffsetOldest)
		end, endErr := connection.GetOffset(args[0], 0, sarama.OffsetNewest)
		return []int64{start, end}, errors.Join(startErr, endErr)
	case "groups":
		groups, err := admin.ListConsumerGroups()
		return slices.Collect(maps.Keys(groups)), err
	case "members":
		groups, err := admin.DescribeConsumerGroups(args)
		if err != nil {
			return nil, err
		}
		return len(groups[0].Members), nil
	case "committed":
		offsets, err := admin.ListConsumerGroupOffsets(args[0], map[string][]int32{args[1]: {0}})
		if err != nil || offsets.GetBlock(args[1], 0) == nil {
			return nil, err
		}
		return offsets.GetBlock(args[1], 0).Offset, nil
	case "delete-group":
		return nil, admin.DeleteConsumerGroup(args[0])
	case "delete-topic":
		return nil, admin.DeleteTopic(args[0])
	}
	return nil, errUnknown
}
