import java.io.IOException;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.slf4j.LoggerFactory;

/** Apache Kafka's client. It is compiled against version 3, and runs on versions 2 to 4. */
final class Apache extends Client {
    private static final Duration POLL = Duration.ofMillis(250);

    private final Map<String, KafkaProducer<String, String>> producers = new HashMap<>();

    private Apache(String bootstrap) {
        super(bootstrap);
    }

    public static void main(String[] args) throws IOException {
        new Apache(args[0]).serve();
    }

    @Override
    void produce(String topic, int partition, String codec, List<String> values) throws Exception {
        var producer = producers.computeIfAbsent(
            codec, key -> new KafkaProducer<>(producerSettings("compression.type", codec)));
        var sends = values.stream()
            .map(value -> producer.send(new ProducerRecord<>(topic, partition, null, value)))
            .toList();
        for (var send : sends) {
            send.get();
        }
    }

    @Override
    AutoCloseable join(String member, String group, String topic, String mode) {
        var leaving = new AtomicBoolean();
        var thread = new Thread(() -> {
            if (mode.startsWith("share")) {
                Worker.run(member, topic, memberSettings(group), mode.equals("share-refusing"), leaving);
                return;
            }
            try (var consumer = new KafkaConsumer<String, String>(consumerSettings(group, mode))) {
                if (mode.contains(":cooperative-sticky")) {
                    consumer.subscribe(List.of(topic), new CommitOnRevoke(consumer));
                } else {
                    consumer.subscribe(List.of(topic));
                }
                while (!leaving.get()) {
                    poll(member, consumer, mode.contains(":"));
                }
            }
        });
        thread.start();
        return () -> {
            leaving.set(true);
            thread.join();
        };
    }

    /** A cooperative member commits by itself only before it rejoins, and goes on reading after that. */
    private record CommitOnRevoke(KafkaConsumer<String, String> consumer) implements ConsumerRebalanceListener {
        @Override
        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            consumer.commitSync();
        }

        @Override
        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {}

        @Override
        public void onPartitionsLost(Collection<TopicPartition> partitions) {}
    }

    private static void poll(String member, KafkaConsumer<String, String> consumer, boolean autoCommits) {
        var records = consumer.poll(POLL);
        records.forEach(record -> received(member, record.value()));
        try {
            if (!autoCommits && !records.isEmpty()) {
                consumer.commitSync();
            }
        } catch (CommitFailedException | RebalanceInProgressException e) {
            LoggerFactory.getLogger(Apache.class).warn("A commit failed: {}", e.getClass().getSimpleName());
        }
    }

    @Override
    void relay(String group, String from, String to, boolean commit) throws Exception {
        try (var consumer = new KafkaConsumer<String, String>(consumerSettings(group, "classic"));
             var producer = new KafkaProducer<String, String>(producerSettings("transactional.id", group))) {
            producer.initTransactions();
            consumer.subscribe(List.of(from));
            ConsumerRecords<String, String> records;
            do {
                records = consumer.poll(POLL);
            } while (records.isEmpty());
            var record = records.iterator().next();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>(to, record.value())).get();
            producer.sendOffsetsToTransaction(
                Map.of(first(from), new OffsetAndMetadata(record.offset() + 1)), consumer.groupMetadata());
            if (commit) {
                producer.commitTransaction();
            } else {
                producer.abortTransaction();
            }
        }
    }

    @Override
    Object admin(String command, List<String> args) throws Exception {
        String name = args.isEmpty() ? "" : args.get(0);
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, name);
        try (Admin admin = Admin.create(settings())) {
            return switch (command) {
                case "brokers" -> admin.describeCluster().nodes().get().stream()
                    .map(node -> node.host() + ":" + node.port()).toList();
                case "create-topic" -> admin.createTopics(
                    List.of(new NewTopic(name, Integer.parseInt(args.get(1)), (short) 1))).all().get();
                case "topics" -> admin.listTopics().names().get();
                case "partitions" -> partitions(admin, name);
                case "grow" -> admin.createPartitions(
                    Map.of(name, NewPartitions.increaseTo(Integer.parseInt(args.get(1))))).all().get();
                case "set-config" -> admin.incrementalAlterConfigs(Map.of(resource, List.of(new AlterConfigOp(
                    new ConfigEntry(args.get(1), args.get(2)), AlterConfigOp.OpType.SET)))).all().get();
                case "config" ->
                    admin.describeConfigs(List.of(resource)).all().get().get(resource).get(args.get(1)).value();
                case "delete-records" -> admin.deleteRecords(
                    Map.of(first(name), RecordsToDelete.beforeOffset(Long.parseLong(args.get(1))))).all().get();
                case "offsets" ->
                    List.of(offset(admin, name, OffsetSpec.earliest()), offset(admin, name, OffsetSpec.latest()));
                case "groups" -> admin.listConsumerGroups().all().get().stream().map(group -> group.groupId()).toList();
                case "members" -> admin.describeConsumerGroups(args).all().get().get(name).members().size();
                case "committed" -> admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get()
                    .get(first(args.get(1))).offset();
                case "delete-group" -> admin.deleteConsumerGroups(args).all().get();
                case "delete-topic" -> admin.deleteTopics(args).all().get();
                default -> throw new IllegalArgumentException("unknown command");
            };
        }
    }

    // Version 2 has only the old name of this call, and version 4 only the new one.
    @SuppressWarnings("deprecation")
    private int partitions(Admin admin, String topic) throws Exception {
        var result = admin.describeTopics(List.of(topic));
        var topics = version().startsWith("2.") ? result.all() : result.allTopicNames();
        return topics.get().get(topic).partitions().size();
    }

    private static long offset(Admin admin, String topic, OffsetSpec spec) throws Exception {
        return admin.listOffsets(Map.of(first(topic), spec)).partitionResult(first(topic)).get().offset();
    }

    private static TopicPartition first(String topic) {
        return new TopicPartition(topic, 0);
    }
}
