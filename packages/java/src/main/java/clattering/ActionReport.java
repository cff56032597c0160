package clattering;

import com.grack.nanojson.JsonObject;
import java.util.List;

/**
 * What a {@link GroupAction} has done, or would do after a dry run.
 *
 * @param evicted the ids of the members that were evicted
 * @param fromEarliest the partitions without a commit that the group will read from the earliest offset
 * @param skipped the record that a skip steps over, or null
 * @param copy where a skip has copied that record, or null
 */
public record ActionReport(
    List<Change> partitions, List<String> evicted, List<Partition> fromEarliest, StoredRecord skipped, Copy copy) {

  /** The old offset is null if there was no commit. The new one is null for a pause and a resume. */
  public record Change(String topic, int partition, Long oldOffset, Long newOffset) {}

  public record Copy(int partition, long offset) {}

  static ActionReport of(JsonObject json, StoredRecord skipped) {
    JsonObject copy = json.getObject("copy");
    boolean isCopied = copy != null && copy.get("offset") != null;
    return new ActionReport(
        Http.objects(json, "partitions").stream().map(ActionReport::change).toList(),
        Http.objects(json, "evicted").stream().map(member -> member.getString("member_id")).toList(),
        Http.objects(json, "from_earliest").stream().map(Partition::of).toList(),
        skipped,
        isCopied ? new Copy(copy.getInt("partition"), copy.getLong("offset")) : null);
  }

  private static Change change(JsonObject json) {
    return new Change(json.getString("topic"), json.getInt("partition"),
        Http.longOrNull(json, "old_offset"), Http.longOrNull(json, "new_offset"));
  }
}
