package clattering;

import com.grack.nanojson.JsonArray;
import com.grack.nanojson.JsonObject;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;

/** Something that {@link Broker#apply} does to a running group. Each method returns a changed copy. */
public final class GroupAction {
  final String group;
  final String kind;
  final JsonObject fields;

  private GroupAction(String group, String kind, Map<String, Object> fields) {
    this.group = group;
    this.kind = kind;
    this.fields = new JsonObject(fields);
  }

  /** Takes the partitions away from the members, until they are resumed. */
  public static GroupAction pause(String group) {
    return new GroupAction(group, "pause", Map.of());
  }

  public static GroupAction resume(String group) {
    return new GroupAction(group, "resume", Map.of());
  }

  /** Moves the group's commits, and makes its members read on from there. */
  public static GroupAction resetOffsets(String group, ResetTo to) {
    return new GroupAction(group, "reset-offsets", to.fields);
  }

  /** Steps over the first record after the group's commit in a partition. */
  public static GroupAction skip(String group, String topic, int partition) {
    return new GroupAction(group, "skip", Map.of("topic", topic, "partition", partition));
  }

  /** Limits a pause, a resume or a reset to this topic. Call it again to add another. */
  public GroupAction topic(String name) {
    return target(Map.of("topic", name));
  }

  /** Works like {@link #topic}, for some of the topic's partitions. */
  public GroupAction partitions(String topic, int... partitions) {
    return target(Map.of("topic", topic, "partitions", Arrays.stream(partitions).boxed().toList()));
  }

  /** Makes a skip fail unless the record has this offset. */
  public GroupAction atOffset(long offset) {
    return with("offset", offset);
  }

  /** Makes a skip first copy the record to this topic. */
  public GroupAction copyTo(String topic) {
    return with("copy_to", topic);
  }

  /** Only reports what the action would do. */
  public GroupAction dryRun() {
    return with("dry_run", true);
  }

  /** Sets how long to wait for the members to give up their partitions. The default is 30 s. */
  public GroupAction within(Duration timeout) {
    return with("timeout_ms", timeout.toMillis());
  }

  /** Evicts the members that have not given up their partitions in time, instead of failing. */
  public GroupAction evict() {
    return with("evict", true);
  }

  private GroupAction target(Map<String, Object> target) {
    JsonArray topics = new JsonArray(fields.getArray("topics", new JsonArray()));
    topics.add(target);
    return with("topics", topics);
  }

  private GroupAction with(String name, Object value) {
    return new GroupAction(group, kind, Http.with(fields, name, value));
  }
}
