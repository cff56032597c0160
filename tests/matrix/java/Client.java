import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.consumer.RoundRobinAssignor;
import org.apache.kafka.clients.consumer.StickyAssignor;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** What the Java clients share: the line protocol of ../README.md, and their settings. */
abstract class Client {
    private static final Map<String, Class<?>> ASSIGNORS = Map.of(
        "range", RangeAssignor.class,
        "roundrobin", RoundRobinAssignor.class,
        "sticky", StickyAssignor.class,
        "cooperative-sticky", CooperativeStickyAssignor.class);

    private final String bootstrap;
    private final Map<String, AutoCloseable> members = new HashMap<>();

    Client(String bootstrap) {
        this.bootstrap = bootstrap;
    }

    String version() throws IOException {
        try (var file = Client.class.getResourceAsStream("/kafka/kafka-version.properties")) {
            var properties = new Properties();
            properties.load(file);
            return properties.getProperty("version");
        }
    }

    abstract void produce(String topic, int partition, String codec, List<String> values) throws Exception;

    /** Starts a member, which leaves when it is closed. */
    abstract AutoCloseable join(String member, String group, String topic, String mode);

    abstract void relay(String group, String from, String to, boolean commit) throws Exception;

    /** Returns a word, a collection of words, or null. */
    abstract Object admin(String command, List<String> args) throws Exception;

    void serve() throws IOException {
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = lines.readLine(); line != null; line = lines.readLine()) {
            List<String> words = List.of(line.split(" "));
            try {
                System.out.println("ok " + text(run(words.get(0), words.subList(1, words.size()))));
            } catch (Exception e) {
                System.out.println("error " + e.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    private Object run(String command, List<String> args) throws Exception {
        switch (command) {
            case "version" -> {
                return version();
            }
            case "produce" ->
                produce(args.get(0), Integer.parseInt(args.get(1)), args.get(2), args.subList(3, args.size()));
            case "join" -> members.put(args.get(0), join(args.get(0), args.get(1), args.get(2), args.get(3)));
            case "leave" -> members.remove(args.get(0)).close();
            case "relay" -> relay(args.get(0), args.get(1), args.get(2), args.get(3).equals("commit"));
            default -> {
                return admin(command, args);
            }
        }
        return null;
    }

    private static String text(Object answer) {
        if (answer instanceof Collection<?> words) {
            return words.stream().map(String::valueOf).collect(Collectors.joining(" "));
        }
        return answer == null ? "" : answer.toString();
    }

    static void received(String member, String value) {
        System.out.println("record " + member + " " + value);
    }

    Map<String, Object> settings() {
        return new HashMap<>(Map.of("bootstrap.servers", bootstrap));
    }

    Map<String, Object> producerSettings(String key, String value) {
        var settings = settings();
        settings.put("key.serializer", StringSerializer.class);
        settings.put("value.serializer", StringSerializer.class);
        settings.put(key, value);
        return settings;
    }

    Map<String, Object> memberSettings(String group) {
        var settings = settings();
        settings.put("key.deserializer", StringDeserializer.class);
        settings.put("value.deserializer", StringDeserializer.class);
        settings.put("group.id", group);
        return settings;
    }

    Map<String, Object> consumerSettings(String group, String mode) {
        var settings = memberSettings(group);
        settings.put("auto.offset.reset", "earliest");
        if (mode.contains(":")) {
            chooseAssignor(settings, mode.split(":"));
            return settings;
        }
        settings.put("enable.auto.commit", false);
        if (mode.equals("consumer")) {
            settings.put("group.protocol", "consumer");
        } else if (mode.equals("read-committed")) {
            settings.put("isolation.level", "read_committed");
        }
        return settings;
    }

    /** The parts are a protocol, an assignor, and for a static member its instance id. */
    private static void chooseAssignor(Map<String, Object> settings, String[] parts) {
        if (parts[0].equals("consumer")) {
            settings.put("group.protocol", "consumer");
            settings.put("group.remote.assignor", parts[1]);
        } else {
            settings.put("partition.assignment.strategy", ASSIGNORS.get(parts[1]).getName());
        }
        if (parts.length > 2) {
            settings.put("group.instance.id", parts[2]);
        }
    }
}
