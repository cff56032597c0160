import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/**
 * A source connector whose task N copies the lines of file {@code directory/N} to partition N of
 * {@code topic}. Tasks print {@code started source-N} and {@code stopped source-N}.
 */
public final class LineSource extends SourceConnector {
    private Map<String, String> settings;

    @Override
    public void start(Map<String, String> settings) {
        this.settings = settings;
    }

    @Override
    public List<Map<String, String>> taskConfigs(int count) {
        return IntStream.range(0, count)
                .mapToObj(number -> Map.of(
                        "number", String.valueOf(number),
                        "directory", settings.get("directory"),
                        "topic", settings.get("topic")))
                .toList();
    }

    @Override
    public Class<? extends Task> taskClass() {
        return Reader.class;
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

    public static final class Reader extends SourceTask {
        private static final long POLL_INTERVAL_MS = 50;

        private int number;
        private Path file;
        private String topic;
        private Map<String, Integer> source;
        private int linesRead;

        @Override
        public void start(Map<String, String> settings) {
            number = Integer.parseInt(settings.get("number"));
            file = Path.of(settings.get("directory"), settings.get("number"));
            topic = settings.get("topic");
            source = Map.of("file", number);
            Map<String, Object> stored = context.offsetStorageReader().offset(source);
            linesRead = stored == null ? 0 : ((Number) stored.get("lines")).intValue();
            System.out.println("started source-" + number);
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(POLL_INTERVAL_MS);
            List<SourceRecord> records = new ArrayList<>();
            try {
                List<String> lines = Files.readAllLines(file);
                for (String line : lines.subList(linesRead, lines.size())) {
                    var offset = Map.of("lines", ++linesRead);
                    records.add(new SourceRecord(source, offset, topic, number, Schema.STRING_SCHEMA, line));
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            return records;
        }

        @Override
        public void stop() {
            System.out.println("stopped source-" + number);
        }

        @Override
        public String version() {
            return "1";
        }
    }
}
