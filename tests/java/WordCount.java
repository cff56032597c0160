import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;

/**
 * A Kafka Streams application that counts the words of topic {@code lines} into topic {@code
 * counts}, until standard input ends. Its arguments are settings, as {@code KEY=VALUE}.
 *
 * <p>It prints {@code counted WORD COUNT} for each result. After the command {@code hold} it writes
 * one more result, prints {@code holding WORD COUNT}, and keeps that transaction open until the
 * command {@code release}.
 */
public final class WordCount {
    private static final AtomicBoolean HOLD = new AtomicBoolean();
    private static final Semaphore RELEASE = new Semaphore(0);

    private WordCount() {}

    public static void main(String[] args) throws IOException {
        var settings = new Properties();
        for (String arg : args) {
            String[] setting = arg.split("=", 2);
            settings.put(setting[0], setting[1]);
        }
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var streams = new KafkaStreams(topology(), settings)) {
            streams.start();
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                switch (line) {
                    case "hold" -> HOLD.set(true);
                    case "release" -> RELEASE.release();
                    default -> throw new IllegalArgumentException("unknown command " + line);
                }
            }
            RELEASE.release();
            System.out.println("closing from " + streams.state());
        }
    }

    private static Topology topology() {
        var text = Serdes.String();
        var builder = new StreamsBuilder();
        KStream<String, String> counts = builder.stream("lines", Consumed.with(text, text))
                .flatMapValues(line -> List.of(line.split(" ")))
                .groupBy((key, word) -> word, Grouped.with(text, text))
                .count()
                .toStream()
                .mapValues(count -> count.toString());
        // Branches run in this order, so a result is written before it is reported.
        counts.to("counts", Produced.with(text, text));
        counts.foreach(WordCount::report);
        return builder.build();
    }

    private static void report(String word, String count) {
        System.out.println("counted " + word + " " + count);
        if (HOLD.getAndSet(false)) {
            System.out.println("holding " + word + " " + count);
            RELEASE.acquireUninterruptibly();
        }
    }
}
