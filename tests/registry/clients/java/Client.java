import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.ParsedSchema;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.avro.AvroSchema;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.CachedSchemaRegistryClient;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.rest.entities.SchemaReference;
import org.apache.flink.avro.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.avro.shaded.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.avro.shaded.org.apache.avro.Schema;
import org.apache.flink.avro.shaded.org.apache.avro.generic.GenericDatumReader;
import org.apache.flink.avro.shaded.org.apache.avro.generic.GenericDatumWriter;
import org.apache.flink.avro.shaded.org.apache.avro.io.DecoderFactory;
import org.apache.flink.avro.shaded.org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Confluent's Java registry client with Avro, speaking the line protocol of ../../README.md. */
public final class Client {
    private static final int HEADER_BYTES = 5;

    private final Map<String, Object> settings;
    private final CachedSchemaRegistryClient registry;

    private Client(String bootstrap, String url) {
        settings = Map.of("bootstrap.servers", bootstrap);
        registry = new CachedSchemaRegistryClient(url, 100);
    }

    private ParsedSchema parse(String file, List<SchemaReference> references) throws Exception {
        return registry.parseSchema(AvroSchema.TYPE, Files.readString(Path.of(file)), references).orElseThrow();
    }

    private ParsedSchema orderSchema(String name) throws Exception {
        if (!name.endsWith("references")) {
            return parse("whole-order.avsc", List.of());
        }
        String subject = "customer.avsc";
        ParsedSchema customer = parse(subject, List.of());
        registry.register(subject, customer);
        int version = registry.getVersion(subject, customer);
        return parse("order.avsc", List.of(new SchemaReference("shop.Customer", subject, version)));
    }

    private String write(String name, String topic, String json) throws Exception {
        ParsedSchema parsed = orderSchema(name);
        int id = registry.register(topic + "-value", parsed);
        Schema schema = (Schema) parsed.rawSchema();
        Object order = new GenericDatumReader<>(schema).read(null, DecoderFactory.get().jsonDecoder(schema, json));
        var value = new ByteArrayOutputStream();
        value.write(ByteBuffer.allocate(HEADER_BYTES).putInt(1, id).array());
        new GenericDatumWriter<>(schema).write(order, EncoderFactory.get().directBinaryEncoder(value, null));
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.send(new ProducerRecord<>(topic, value.toByteArray())).get();
        }
        return "{}";
    }

    private String read(String topic) throws Exception {
        byte[] value;
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partition = new TopicPartition(topic, 0);
            consumer.assign(List.of(partition));
            consumer.seek(partition, 0);
            value = consumer.poll(Duration.ofMinutes(1)).iterator().next().value();
        }
        int id = ByteBuffer.wrap(value).getInt(1);
        Schema schema = (Schema) registry.getSchemaBySubjectAndId(topic + "-value", id).rawSchema();
        var decoder = DecoderFactory.get().binaryDecoder(value, HEADER_BYTES, value.length - HEADER_BYTES, null);
        return new GenericDatumReader<>(schema).read(null, decoder).toString();
    }

    public static void main(String[] arguments) throws Exception {
        var client = new Client(arguments[0], arguments[1]);
        var mapper = new ObjectMapper();
        for (String line : new String(System.in.readAllBytes(), StandardCharsets.UTF_8).lines().toList()) {
            JsonNode request = mapper.readTree(line);
            String topic = request.get("topic").asText();
            String reply;
            try {
                reply = request.has("write")
                    ? client.write(request.get("case").asText(), topic, request.get("write").toString())
                    : client.read(topic);
            } catch (Exception error) {
                reply = mapper.writeValueAsString(Map.of("error", error.toString()));
            }
            System.out.write((reply + "\n").getBytes(StandardCharsets.UTF_8));
        }
        System.out.flush();
    }
}
