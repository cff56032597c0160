import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Polls topic {@code t} as a share consumer until that fails. Its argument is the broker. */
public final class ShareReader {
    private ShareReader() {}

    public static void main(String[] args) {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "group.id", "g");
        var text = new StringDeserializer();
        try (var consumer = new KafkaShareConsumer<>(settings, text, text)) {
            consumer.subscribe(List.of("t"));
            while (true) {
                consumer.poll(Duration.ofMillis(100));
            }
        }
    }
}
