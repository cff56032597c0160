import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Runs a producer and a consumer with default settings. The arguments are the bootstrap servers and
 * a topic.
 *
 * <p>The producer sends numbered records until a line arrives on standard input, and then prints
 * {@code sent COUNT}. For each record, the consumer prints {@code read TIMESTAMP NOW KEY}.
 */
public final class SteadyClients {
    private static final long PAUSE_MS = 10;

    private SteadyClients() {}

    public static void main(String[] args) throws IOException, InterruptedException {
        new Thread(() -> consume(args[0], args[1])).start();
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
        var text = new StringSerializer();
        int sent = 0;
        try (var producer = new KafkaProducer<>(settings, text, text)) {
            for (; System.in.available() == 0; sent++) {
                producer.send(new ProducerRecord<>(args[1], "java " + sent, "v".repeat(1000)));
                Thread.sleep(PAUSE_MS);
            }
        }
        System.out.println("sent " + sent);
    }

    private static void consume(String servers, String topic) {
        Map<String, Object> settings =
                Map.of(
                        "bootstrap.servers", servers,
                        "group.id", "java",
                        "auto.offset.reset", "earliest");
        var text = new StringDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, text, text)) {
            consumer.subscribe(List.of(topic));
            while (true) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    long now = System.currentTimeMillis();
                    System.out.println("read " + record.timestamp() + " " + now + " " + record.key());
                }
            }
        }
    }
}
