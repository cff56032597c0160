import java.util.List;

/** Sound: Java's auto-commit runs inside poll, when the loop has finished the previous records. */
public class AtLeastOnce {
    public static void main(String[] args) throws InterruptedException {
        try (var consumer = Common.newConsumer(true, args)) {
            consumer.subscribe(List.of(Common.INPUT));
            while (!Common.stopping) {
                for (var record : consumer.poll(Common.POLL)) {
                    Common.process(record);
                }
            }
        }
    }
}
