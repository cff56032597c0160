import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.avro.AvroRuntimeException;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;
import org.apache.avro.SchemaCompatibility.SchemaCompatibilityType;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.Encoder;
import org.apache.avro.io.EncoderFactory;

/** Reads one case from each line of a file, and prints what Apache Avro makes of it. */
public class Verdicts {
    private static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] arguments) throws IOException {
        PrintStream out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        for (String line : Files.readAllLines(Path.of(arguments[0]))) {
            JsonNode question = JSON.readTree(line);
            ObjectNode answer = JSON.createObjectNode();
            Schema older = parse(question, "old", answer);
            Schema newer = parse(question, "new", answer);
            if (older != null && newer != null) {
                answer.put("backward", reads(newer, older));
                answer.put("forward", reads(older, newer));
            }
            if (older != null && question.hasNonNull("payload")) {
                answer.put("json", toJson(older, JSON.treeToValue(question.get("payload"), byte[].class)));
            }
            out.println(answer);
        }
        out.flush();
    }

    /** Returns null for a schema that is invalid, or whose stored text Java cannot parse again. */
    @SuppressWarnings("deprecation")
    private static Schema parse(JsonNode question, String key, ObjectNode answer) {
        try {
            Schema.Parser parser = newParser(question);
            List<Schema> referenced = new ArrayList<>(parser.getTypes().values());
            Schema schema = parser.parse(question.get(key).asText());
            String stored = schema.toString(referenced, false);
            newParser(question).parse(stored);
            answer.putArray(key).add(stored).add(schema.toString());
            return schema;
        } catch (RuntimeException invalid) {
            answer.putNull(key).put("error", invalid.toString());
            return null;
        }
    }

    /** A registry does not check defaults. */
    private static Schema.Parser newParser(JsonNode question) {
        Schema.Parser parser = new Schema.Parser().setValidateDefaults(false);
        if (question.hasNonNull("reference")) {
            parser.parse(question.get("reference").asText());
        }
        return parser;
    }

    private static boolean reads(Schema reader, Schema writer) {
        try {
            return SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType()
                == SchemaCompatibilityType.COMPATIBLE;
        } catch (AvroRuntimeException ambiguousAlias) {
            return false;
        }
    }

    private static String toJson(Schema schema, byte[] payload) throws IOException {
        Object value = new GenericDatumReader<>(schema).read(null, DecoderFactory.get().binaryDecoder(payload, null));
        ByteArrayOutputStream json = new ByteArrayOutputStream();
        Encoder encoder = EncoderFactory.get().jsonEncoder(schema, json);
        new GenericDatumWriter<>(schema).write(value, encoder);
        encoder.flush();
        return json.toString(StandardCharsets.UTF_8);
    }
}
