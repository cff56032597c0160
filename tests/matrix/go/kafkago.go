package main

import (
	"context"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
)

type kafkaGo struct {
	bootstrap string
	// One for each codec, as a transport learns of new topics only every few seconds.
	transports map[string]*kafka.Transport
}

func newKafkaGo(bootstrap string) client { return kafkaGo{bootstrap, map[string]*kafka.Transport{}} }

func (kafkaGo) module() string { return "github.com/segmentio/kafka-go" }

func (k kafkaGo) produce(topic string, partition int, codec string, values []string) error {
	if k.transports[codec] == nil {
		k.transports[codec] = &kafka.Transport{}
	}
	writer := &kafka.Writer{
		Transport: k.transports[codec],
		Addr:      kafka.TCP(k.bootstrap),
		Topic:     topic,
		Balancer:  kafka.BalancerFunc(func(kafka.Message, ...int) int { return partition }),
		// The default is to ask for no answer.
		RequiredAcks: kafka.RequireAll,
	}
	defer writer.Close()
	if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	var messages []kafka.Message
	for _, value := range values {
		messages = append(messages, kafka.Message{Value: []byte(value)})
	}
	return writer.WriteMessages(background, messages...)
}

func (k kafkaGo) consume(ctx context.Context, member, group, topic, _ string) error {
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{k.bootstrap}, GroupID: group, Topic: topic})
	for ctx.Err() == nil {
		message, err := reader.FetchMessage(ctx)
		if err == nil {
			received(member, message.Value)
			report(reader.CommitMessages(ctx, message))
		} else if ctx.Err() == nil {
			report(err)
			time.Sleep(time.Second)
		}
	}
	return reader.Close()
}

func (kafkaGo) relay(string, string, string, bool) error { return errUnknown }

func (k kafkaGo) admin(command string, args []string) (any, error) {
	admin := &kafka.Client{Addr: kafka.TCP(k.bootstrap)}
	switch command {
	case "brokers", "topics", "partitions":
		metadata, err := admin.Metadata(background, &kafka.MetadataRequest{Topics: nilIfEmpty(args)})
		if err != nil {
			return nil, err
		}
		return fromMetadata(command, metadata), nil
	case "create-topic":
		response, err := admin.CreateTopics(background, &kafka.CreateTopicsRequest{
			Topics: []kafka.TopicConfig{{Topic: args[0], NumPartitions: number(args[1]), ReplicationFactor: 1}},
		})
		if err != nil {
			return nil, err
		}
		return nil, response.Errors[args[0]]
	case "grow":
		response, err := admin.CreatePartitions(background, &kafka.CreatePartitionsRequest{
			Topics: []kafka.TopicPartitionsConfig{{Name: args[0], Count: int32(number(args[1]))}},
		})
		if err != nil {
			return nil, err
		}
		return nil, response.Errors[args[0]]
	case "set-config":
		response, err := admin.IncrementalAlterConfigs(background, &kafka.IncrementalAlterConfigsRequest{
			Resources: []kafka.IncrementalAlterConfigsRequestResource{{
				ResourceType: kafka.ResourceTypeTopic,
				ResourceName: args[0],
				Configs:      []kafka.IncrementalAlterConfigsRequestConfig{{Name: args[1], Value: args[2]}},
			}},
		})
		if err != nil {
			return nil, err
		}
		return nil, response.Resources[0].Error
	case "config":
		response, err := admin.DescribeConfigs(background, &kafka.DescribeConfigsRequest{
			Resources: []kafka.DescribeConfigRequestResource{
				{ResourceType: kafka.ResourceTypeTopic, ResourceName: args[0], ConfigNames: args[1:]},
			},
		})
		if err != nil || len(response.Resources[0].ConfigEntries) == 0 {
			return nil, err
		}
		return response.Resources[0].ConfigEntries[0].ConfigValue, nil
	case "offsets":
		response, err := admin.ListOffsets(background, &kafka.ListOffsetsRequest{
			Topics: map[string][]kafka.OffsetRequest{args[0]: {kafka.FirstOffsetOf(0), kafka.LastOffsetOf(0)}},
		})
		if err != nil {
			return nil, err
		}
		offsets := response.Topics[args[0]][0]
		return []int64{offsets.FirstOffset, offsets.LastOffset}, offsets.Error
	case "groups":
		response, err := admin.ListGroups(background, &kafka.ListGroupsRequest{})
		if err != nil {
			return nil, err
		}
		var names []string
		for _, group := range response.Groups {
			names = append(names, group.GroupID)
		}
		return names, response.Error
	case "members":
		response, err := admin.DescribeGroups(background, &kafka.DescribeGroupsRequest{GroupIDs: args})
		if err != nil {
			return nil, err
		}
		return len(response.Groups[0].Members), response.Groups[0].Error
	case "committed":
		response, err := admin.OffsetFetch(background,
			&kafka.OffsetFetchRequest{GroupID: args[0], Topics: map[string][]int{args[1]: {0}}})
		if err != nil || len(response.Topics[args[1]]) == 0 {
			return nil, err
		}
		return response.Topics[args[1]][0].CommittedOffset, response.Error
	case "delete-group":
		response, err := admin.DeleteGroups(background, &kafka.DeleteGroupsRequest{GroupIDs: args})
		if err != nil {
			return nil, err
		}
		return nil, response.Errors[args[0]]
	case "delete-topic":
		response, err := admin.DeleteTopics(background, &kafka.DeleteTopicsRequest{Topics: args})
		if err != nil {
			return nil, err
		}
		return nil, response.Errors[args[0]]
	}
	return nil, errUnknown
}

// Only nil means all topics.
func nilIfEmpty(topics []string) []string {
	if len(topics) == 0 {
		return nil
	}
	return topics
}

func fromMetadata(command string, metadata *kafka.MetadataResponse) any {
	var words []string
	switch command {
	case "partitions":
		return len(metadata.Topics[0].Partitions)
	case "brokers":
		for _, broker := range metadata.Brokers {
			words = append(words, fmt.Sprintf("%s:%d", broker.Host, broker.Port))
		}
	case "topics":
		for _, topic := range metadata.Topics {
			words = append(words, topic.Name)
		}
	}
	return words
}
