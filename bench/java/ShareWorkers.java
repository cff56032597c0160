import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Kafka's own share consumers, with their default settings. The arguments are a broker and a topic
 * of one partition. Each line of standard input is a command, which gets one line in reply.
 */
public final class ShareWorkers {
    private static final Duration POLL = Duration.ofMillis(100);

    private final String bootstrap;
    private final String topic;
    private final BitSet received = new BitSet();
    private int count;
    private int goal;
    private CountDownLatch reached = new CountDownLatch(0);
    private boolean isPaused;

    private ShareWorkers(String bootstrap, String topic) {
        this.bootstrap = bootstrap;
        this.topic = topic;
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        var workers = new ShareWorkers(args[0], args[1]);
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] words = line.split(" ");
            System.out.println(switch (words[0]) {
                case "start" -> workers.start(words[1], Integer.parseInt(words[2]));
                case "receive" -> workers.receive(Integer.parseInt(words[1]));
                case "pause" -> workers.pause();
                case "time-first-record" -> workers.timeFirstRecord(words[1]);
                default -> throw new IllegalArgumentException(line);
            });
        }
        Runtime.getRuntime().halt(0);
    }

    private KafkaShareConsumer<byte[], byte[]> subscribe(String group) {
        Map<String, Object> settings = Map.of("bootstrap.servers", bootstrap, "group.id", group);
        var consumer = new KafkaShareConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    /** Starts workers that accept every record, and returns once each has polled. */
    private long start(String group, int workers) throws InterruptedException {
        var polled = new CountDownLatch(workers);
        for (int number = 0; number < workers; number++) {
            var consumer = subscribe(group);
            new Thread(() -> {
                note(consumer.poll(POLL));
                polled.countDown();
                while (true) {
                    note(consumer.poll(POLL));
                }
            }).start();
        }
        polled.await();
        return workers;
    }

    /** Counts a poll's records, and then waits while the workers are paused. */
    private synchronized void note(ConsumerRecords<byte[], byte[]> records) {
        for (var record : records) {
            int offset = Math.toIntExact(record.offset());
            if (received.get(offset)) {
                throw new IllegalStateException("offset " + offset + " came twice");
            }
            received.set(offset);
        }
        count += records.count();
        if (count >= goal) {
            reached.countDown();
        }
        try {
            while (isPaused) {
                wait();
            }
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    /** Lets the workers run, and returns once they have received this many records since they started. */
    private long receive(int total) throws InterruptedException {
        var latch = new CountDownLatch(1);
        synchronized (this) {
            goal = total;
            reached = latch;
            isPaused = false;
            notifyAll();
        }
        latch.await();
        synchronized (this) {
            return received.nextClearBit(0);
        }
    }

    private synchronized long pause() {
        isPaused = true;
        return count;
    }

    /** Returns the nanoseconds from the creation of a consumer to its first record. It stays in its group. */
    private long timeFirstRecord(String group) {
        long start = System.nanoTime();
        var consumer = subscribe(group);
        while (consumer.poll(POLL).isEmpty()) {
            Thread.onSpinWait();
        }
        long elapsed = System.nanoTime() - start;
        consumer.commitSync();
        return elapsed;
    }
}
