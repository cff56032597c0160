package clattering;

import com.grack.nanojson.JsonArray;
import com.grack.nanojson.JsonObject;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.Base64;
import java.util.Map;

/** A record for {@link Broker#produce}. Text is written as UTF-8. Each method returns a changed copy. */
public final class NewRecord {
  private static final NewRecord EMPTY = new NewRecord(new JsonObject());

  final JsonObject fields;

  private NewRecord(JsonObject fields) {
    this.fields = fields;
  }

  public static NewRecord of(byte[] value) {
    return EMPTY.with("value_base64", base64(value));
  }

  public static NewRecord of(String value) {
    return of(bytes(value));
  }

  public static NewRecord of(String key, String value) {
    return of(value).key(key);
  }

  /** Makes a record with a null value. */
  public static NewRecord tombstone(String key) {
    return EMPTY.key(key);
  }

  public static NewRecord tombstone(byte[] key) {
    return EMPTY.key(key);
  }

  public NewRecord key(byte[] key) {
    return with("key_base64", base64(key));
  }

  public NewRecord key(String key) {
    return key(bytes(key));
  }

  /** By default a record goes where Java's producer would put its key, or else to each partition in turn. */
  public NewRecord partition(int partition) {
    return with("partition", partition);
  }

  /** The default is the time of writing. */
  public NewRecord timestamp(Instant time) {
    return with("timestamp_ms", time.toEpochMilli());
  }

  public NewRecord header(String name, byte[] value) {
    JsonArray headers = new JsonArray(fields.getArray("headers", new JsonArray()));
    headers.add(Http.with(Map.of("key", name), "value_base64", base64(value)));
    return with("headers", headers);
  }

  public NewRecord header(String name, String value) {
    return header(name, bytes(value));
  }

  private NewRecord with(String name, Object value) {
    return new NewRecord(Http.with(fields, name, value));
  }

  private static byte[] bytes(String text) {
    return text == null ? null : text.getBytes(StandardCharsets.UTF_8);
  }

  private static String base64(byte[] bytes) {
    return bytes == null ? null : Base64.getEncoder().encodeToString(bytes);
  }
}
