import java.util.List;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Flawed for exactly-once: the output is in a transaction, but the offsets are committed after it. */
public class OffsetsOutsideTransaction {
    public static void main(String[] args) throws InterruptedException {
        try (var producer = Common.newTransactionalProducer(); var consumer = Common.newConsumer(args)) {
            consumer.subscribe(List.of(Common.INPUT));
            while (!Common.stopping) {
                var records = consumer.poll(Common.POLL);
                if (records.isEmpty()) {
                    continue;
                }
                producer.beginTransaction();
                for (var record : records) {
                    producer.send(new ProducerRecord<>(Common.OUTPUT, record.key(), Common.work(record)));
                }
                producer.commitTransaction();
                consumer.commitSync();
            }
        }
    }
}
