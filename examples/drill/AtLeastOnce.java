import java.util.List;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.common.errors.RebalanceInProgressException;

/** Sound: the loop commits only once it has processed all the records that it has polled. */
public class AtLeastOnce {
    public static void main(String[] args) throws InterruptedException {
        try (var consumer = Common.newConsumer(args)) {
            consumer.subscribe(List.of(Common.INPUT));
            while (!Common.stopping) {
                for (var record : consumer.poll(Common.POLL)) {
                    Common.process(record);
                }
                try {
                    consumer.commitSync();
                } catch (CommitFailedException | RebalanceInProgressException e) {
                    System.err.println("The records since the last commit may be repeated: " + e);
                }
            }
        }
    }
}
