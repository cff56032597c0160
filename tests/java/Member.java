import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * One consumer on a thread of its own.
 *
 * <p>Its commands are {@code start KEY=VALUE...}, {@code subscribe TOPIC...}, {@code match REGEX},
 * {@code stall}, {@code resume} and {@code close}. Each is answered with {@code done}.
 *
 * <p>Its other events are {@code assigned}, {@code revoked} and {@code lost}, each with {@code
 * TOPIC:PARTITION...}; {@code record TOPIC PARTITION OFFSET TIMESTAMP VALUE}; {@code heartbeats
 * TOTAL}; and {@code error TEXT}. An error stalls it, as it would end an application.
 */
final class Member implements ConsumerRebalanceListener {
    record Command(String verb, List<String> args) {}

    private static final Duration POLL_TIMEOUT = Duration.ofMillis(50);

    private final String name;
    private final BlockingQueue<Command> commands = new LinkedBlockingQueue<>();
    private KafkaConsumer<String, String> consumer;
    private boolean serverSideRegex;
    private boolean byRegex;
    private boolean polling;
    private boolean closed;
    private long heartbeats;

    private Member(String name) {
        this.name = name;
    }

    static Member spawn(String name) {
        var member = new Member(name);
        var thread = new Thread(member::run, name);
        thread.setDaemon(true);
        thread.start();
        return member;
    }

    void submit(Command command) {
        commands.add(command);
    }

    private void run() {
        while (!closed) {
            Command command = null;
            try {
                command = polling ? commands.poll() : commands.take();
                if (command == null) {
                    poll();
                } else {
                    obey(command);
                }
            } catch (RuntimeException | InterruptedException error) {
                polling = false;
                report("error", describe(error));
            }
            if (command != null) {
                report("done");
            }
        }
    }

    private void obey(Command command) {
        switch (command.verb()) {
            case "start" -> start(command.args());
            case "subscribe" -> {
                prepareSubscription(false);
                consumer.subscribe(command.args(), this);
            }
            case "match" -> {
                prepareSubscription(true);
                match(command.args().get(0));
            }
            case "stall" -> polling = false;
            case "resume" -> polling = true;
            case "close" -> {
                closed = true;
                consumer.close();
            }
            default -> throw new IllegalArgumentException("unknown command " + command.verb());
        }
    }

    private void start(List<String> settings) {
        Map<String, Object> config = new HashMap<>();
        for (String setting : settings) {
            String[] pair = setting.split("=", 2);
            config.put(pair[0], pair[1]);
        }
        serverSideRegex = "consumer".equals(config.get("group.protocol"));
        consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    /** The client refuses to go straight from names to a regex, or back. */
    private void prepareSubscription(boolean regex) {
        if (regex != byRegex) {
            consumer.unsubscribe();
        }
        byRegex = regex;
        polling = true;
    }

    private void match(String regex) {
        if (serverSideRegex) {
            consumer.subscribe(new SubscriptionPattern(regex), this);
        } else {
            consumer.subscribe(Pattern.compile(regex), this);
        }
    }

    private void poll() {
        for (ConsumerRecord<String, String> got : consumer.poll(POLL_TIMEOUT)) {
            report("record", got.topic(), got.partition(), got.offset(), got.timestamp(),
                    got.value());
        }
        long total = consumer.metrics().values().stream()
                .filter(metric -> metric.metricName().name().equals("heartbeat-total"))
                .mapToLong(metric -> ((Number) metric.metricValue()).longValue())
                .sum();
        if (total != heartbeats) {
            heartbeats = total;
            report("heartbeats", total);
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        report("assigned", names(partitions));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        report("revoked", names(partitions));
    }

    @Override
    public void onPartitionsLost(Collection<TopicPartition> partitions) {
        report("lost", names(partitions));
    }

    private void report(Object... words) {
        var line = new StringBuilder(name);
        for (Object word : words) {
            line.append(' ').append(word);
        }
        System.out.println(line.toString().replace('\n', ' '));
    }

    private static String names(Collection<TopicPartition> partitions) {
        return partitions.stream()
                .map(partition -> partition.topic() + ":" + partition.partition())
                .collect(Collectors.joining(" "));
    }

    private static String describe(Throwable error) {
        Throwable cause = error.getCause();
        return error + (cause == null ? "" : ", caused by " + describe(cause));
    }
}
