import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * {@code Processor ADDRESS ID INPUT OUTPUT} copies one topic to another in upper case, in
 * transactions. {@code ID} is its group, its instance id and its transactional id.
 *
 * <p>A line of input is a step: {@code init}, {@code process COUNT}, {@code commit} or {@code
 * abort}. Each is answered with {@code done} or with its error.
 */
public final class Processor {
    private static final Duration POLL_TIMEOUT = Duration.ofMillis(50);

    private final KafkaConsumer<String, String> consumer;
    private final KafkaProducer<String, String> producer;
    private final String input;
    private final String output;

    private Processor(String address, String id, String input, String output) {
        this.input = input;
        this.output = output;
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", address,
                "reconnect.backoff.max.ms", "200",
                "transactional.id", id,
                "group.id", id,
                "group.instance.id", id,
                "isolation.level", "read_committed",
                "enable.auto.commit", "false",
                "auto.offset.reset", "earliest",
                "fetch.max.wait.ms", "10",
                "max.poll.records", "1");
        consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }

    public static void main(String[] args) throws IOException {
        var processor = new Processor(args[0], args[1], args[2], args[3]);
        var steps = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = steps.readLine(); line != null; line = steps.readLine()) {
            try {
                processor.take(line.split(" "));
                System.out.println("done");
            } catch (KafkaException error) {
                System.out.println(error + ", caused by " + error.getCause());
            }
        }
    }

    private void take(String[] step) {
        switch (step[0]) {
            case "init" -> init();
            case "process" -> process(Integer.parseInt(step[1]));
            case "commit" -> producer.commitTransaction();
            case "abort" -> abort();
            default -> throw new IllegalArgumentException("unknown step " + step[0]);
        }
    }

    private void init() {
        producer.initTransactions();
        consumer.subscribe(List.of(input));
    }

    private void process(int count) {
        producer.beginTransaction();
        Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
        for (int done = 0; done < count; ) {
            var records = consumer.poll(POLL_TIMEOUT);
            for (var record : records) {
                String result = record.value().toUpperCase(Locale.ROOT);
                producer.send(new ProducerRecord<>(output, record.partition(), null, result));
                var partition = new TopicPartition(input, record.partition());
                offsets.put(partition, new OffsetAndMetadata(record.offset() + 1));
            }
            done += records.count();
        }
        producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
        producer.flush();
    }

    private void abort() {
        producer.abortTransaction();
        var committed = consumer.committed(consumer.assignment());
        for (TopicPartition partition : consumer.assignment()) {
            OffsetAndMetadata position = committed.get(partition);
            consumer.seek(partition, position == null ? 0 : position.offset());
        }
    }
}
