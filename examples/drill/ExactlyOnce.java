import java.util.List;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * Sound: the output and the offsets commit in one transaction. Any error ends the program, and its
 * successor starts from the last transaction that committed.
 */
public class ExactlyOnce {
    public static void main(String[] args) throws InterruptedException {
        try (var producer = Common.newTransactionalProducer(); var consumer = Common.newConsumer(args)) {
            consumer.subscribe(List.of(Common.INPUT));
            while (!Common.stopping) {
                var records = consumer.poll(Common.POLL);
                if (records.isEmpty()) {
                    continue;
                }
                // Under KIP-848, a member can rejoin in the background while this loop works. Its new
                // epoch must not vouch for records of a partition that it has lost meanwhile.
                var membership = consumer.groupMetadata();
                producer.beginTransaction();
                for (var record : records) {
                    producer.send(new ProducerRecord<>(Common.OUTPUT, record.key(), Common.work(record)));
                }
                producer.sendOffsetsToTransaction(records.nextOffsets(), membership);
                producer.commitTransaction();
            }
        }
    }
}
