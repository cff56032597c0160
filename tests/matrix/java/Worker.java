import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;

/** A member of a share group. It is compiled against version 4, and no older version loads it. */
final class Worker {
    private static final Duration POLL = Duration.ofMillis(250);

    private Worker() {}

    static void run(String member, String topic, Map<String, Object> settings, boolean refuses, AtomicBoolean leaving) {
        if (refuses) {
            settings.put("share.acknowledgement.mode", "explicit");
        }
        try (var consumer = new KafkaShareConsumer<String, String>(settings)) {
            consumer.subscribe(List.of(topic));
            while (!leaving.get()) {
                for (var record : consumer.poll(POLL)) {
                    Client.received(member, record.value());
                    if (refuses) {
                        boolean isFirst = record.deliveryCount().orElseThrow() == 1;
                        consumer.acknowledge(record, isFirst ? AcknowledgeType.RELEASE : AcknowledgeType.REJECT);
                    }
                }
            }
        }
    }
}
