package clattering;

import com.grack.nanojson.JsonObject;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * A group at one moment.
 *
 * @param state the state as Kafka spells it, such as {@code Stable} or {@code Empty}
 * @param generation the generation, or under KIP-848 the group's epoch
 * @param lag the number of offsets that the group has yet to commit, or a share group to finish, or null
 *     if the group has neither a commit nor a start offset
 * @param startOffsets what a share group has in place of commits; it has finished every record before them
 * @param inFlight the number of records that a share group has delivered and not finished, or else null
 */
public record Group(
    String state, int generation, List<Member> members, Long lag, List<Partition> paused, Map<Partition, Long> commits,
    Map<Partition, Long> startOffsets, Long inFlight) {

  /** The instance id is null unless the member is static. */
  public record Member(String memberId, String clientId, String instanceId, List<Partition> partitions) {}

  /** Returns the committed offset, which is the next one to read, or null if there is none. */
  public Long committed(String topic, int partition) {
    return commits.get(new Partition(topic, partition));
  }

  static Group of(JsonObject json) {
    List<JsonObject> partitions = Http.objects(json, "partitions");
    return new Group(
        json.getString("state"),
        json.getInt("generation"),
        Http.objects(json, "members").stream().map(Group::member).toList(),
        Http.longOrNull(json, "lag"),
        partitions.stream().filter(partition -> partition.getBoolean("paused")).map(Partition::of).toList(),
        offsets(partitions, "committed_offset"),
        offsets(partitions, "start_offset"),
        Http.longOrNull(json, "in_flight_count"));
  }

  private static Member member(JsonObject json) {
    return new Member(json.getString("member_id"), json.getString("client_id"), json.getString("instance_id"),
        Http.objects(json, "partitions").stream().map(Partition::of).toList());
  }

  private static Map<Partition, Long> offsets(List<JsonObject> partitions, String field) {
    return partitions.stream().filter(partition -> partition.get(field) != null)
        .collect(Collectors.toUnmodifiableMap(Partition::of, partition -> partition.getLong(field)));
  }
}
