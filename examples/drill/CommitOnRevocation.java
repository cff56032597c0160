import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;

/**
 * Flawed: it commits each record after processing it, but on revocation it commits the consumer's
 * position, which also covers the records in its buffer.
 */
public class CommitOnRevocation {
    public static void main(String[] args) throws InterruptedException {
        var buffer = new ArrayDeque<ConsumerRecord<String, String>>();
        try (var consumer = Common.newConsumer(args)) {
            consumer.subscribe(List.of(Common.INPUT), new ConsumerRebalanceListener() {
                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {}

                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                    buffer.clear();
                    consumer.commitSync();
                }
            });
            while (!Common.stopping) {
                consumer.poll(buffer.isEmpty() ? Common.POLL : Duration.ZERO).forEach(buffer::add);
                var record = buffer.poll();
                if (record != null) {
                    Common.process(record);
                    var partition = new TopicPartition(record.topic(), record.partition());
                    consumer.commitSync(Map.of(partition, new OffsetAndMetadata(record.offset() + 1)));
                }
            }
        }
    }
}
