package clattering;

import com.grack.nanojson.JsonObject;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Objects;

/** A record as it is stored. Its timestamp, key and value may each be null. */
public record StoredRecord(
    int partition, long offset, Instant timestamp, byte[] key, byte[] value, List<Header> headers) {

  /** A header's value may be null. */
  public record Header(String key, byte[] value) {
    public String valueString() {
      return text(value);
    }

    @Override
    public boolean equals(Object other) {
      return other instanceof Header that && key.equals(that.key) && Arrays.equals(value, that.value);
    }

    @Override
    public int hashCode() {
      return Objects.hash(key, Arrays.hashCode(value));
    }

    @Override
    public String toString() {
      return key + "=" + valueString();
    }
  }

  /** Returns the key decoded as UTF-8, or null. */
  public String keyString() {
    return text(key);
  }

  /** Returns the value decoded as UTF-8, or null. */
  public String valueString() {
    return text(value);
  }

  /** Compares the bytes, where a Java record would compare the arrays' identities. */
  @Override
  public boolean equals(Object other) {
    return other instanceof StoredRecord that && partition == that.partition && offset == that.offset
        && Objects.equals(timestamp, that.timestamp) && Arrays.equals(key, that.key)
        && Arrays.equals(value, that.value) && headers.equals(that.headers);
  }

  @Override
  public int hashCode() {
    return Objects.hash(partition, offset, Arrays.hashCode(value));
  }

  @Override
  public String toString() {
    return partition + "@" + offset + " " + keyString() + "=" + valueString() + " " + headers;
  }

  static StoredRecord of(JsonObject json) {
    long timestamp = json.getLong("timestamp_ms");
    return new StoredRecord(
        json.getInt("partition"),
        json.getLong("offset"),
        timestamp < 0 ? null : Instant.ofEpochMilli(timestamp),
        bytes(json.getString("key_base64")),
        bytes(json.getString("value_base64")),
        Http.objects(json, "headers").stream()
            .map(header -> new Header(header.getString("key"), bytes(header.getString("value_base64")))).toList());
  }

  private static byte[] bytes(String base64) {
    return base64 == null ? null : Base64.getDecoder().decode(base64);
  }

  private static String text(byte[] bytes) {
    return bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
  }
}
