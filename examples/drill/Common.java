import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** What the Java examples share. Each NAME=VALUE argument becomes a consumer setting. */
final class Common {
    static final String INPUT = "orders";
    static final String OUTPUT = "invoices";
    static final Duration POLL = Duration.ofMillis(200);
    private static final String BOOTSTRAP = System.getenv("KAFKA_BOOTSTRAP_SERVERS");

    /** SIGTERM sets this, and then waits for the main thread. */
    static volatile boolean stopping;

    static KafkaConsumer<String, String> newConsumer(String[] args) {
        Thread main = Thread.currentThread();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stopping = true;
            try {
                main.join();
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
        }));
        Map<String, Object> settings = new HashMap<>(Map.of(
            "bootstrap.servers", BOOTSTRAP,
            "group.id", "billing",
            "auto.offset.reset", "earliest",
            "enable.auto.commit", false));
        for (String argument : args) {
            String[] pair = argument.split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    static KafkaProducer<String, String> newTransactionalProducer() {
        Map<String, Object> settings =
            Map.of("bootstrap.servers", BOOTSTRAP, "transactional.id", "billing-" + UUID.randomUUID());
        var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        producer.initTransactions();
        return producer;
    }

    /** Stands for the application's own work, which takes a little time. */
    static String work(ConsumerRecord<String, String> record) throws InterruptedException {
        Thread.sleep(20);
        return record.value();
    }

    static void process(ConsumerRecord<String, String> record) throws InterruptedException {
        System.out.println("processed " + work(record));
    }
}
