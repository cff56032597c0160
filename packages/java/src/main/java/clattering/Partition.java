package clattering;

import com.grack.nanojson.JsonObject;

/** A topic and one of its partition numbers. */
public record Partition(String topic, int partition) {
  static Partition of(JsonObject json) {
    return new Partition(json.getString("topic"), json.getInt("partition"));
  }
}
