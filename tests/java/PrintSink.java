import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/**
 * A sink connector that prints {@code received VALUE} for each record. Tasks print {@code started
 * sink-N} and {@code stopped sink-N}.
 */
public final class PrintSink extends SinkConnector {
    @Override
    public void start(Map<String, String> settings) {}

    @Override
    public List<Map<String, String>> taskConfigs(int count) {
        return IntStream.range(0, count).mapToObj(number -> Map.of("number", String.valueOf(number))).toList();
    }

    @Override
    public Class<? extends Task> taskClass() {
        return Printer.class;
    }

    @Override
    public void stop() {}

    @Override
    public ConfigDef config() {
        return new ConfigDef();
    }

    @Override
    public String version() {
        return "1";
    }

    public static final class Printer extends SinkTask {
        private String number;

        @Override
        public void start(Map<String, String> settings) {
            number = settings.get("number");
            System.out.println("started sink-" + number);
        }

        @Override
        public void put(Collection<SinkRecord> records) {
            records.forEach(record -> System.out.println("received " + record.value()));
        }

        @Override
        public void stop() {
            System.out.println("stopped sink-" + number);
        }

        @Override
        public String version() {
            return "1";
        }
    }
}
