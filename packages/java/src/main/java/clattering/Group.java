package clattering;

import com.grack.nanojson.JsonObject;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.stream.Collectors;

/**
 * A group at one moment.
 *
 * @param state the state as Kafka spells it, such as {@code Stable} or {@code Empty}
 * @param generation the generation, or under KIP-848 the group's epoch
 * @param lag the number of offsets after the group's commits, or null if it has committed nothing
 */
public record Group(
    String state, int generation, List<Member> members, Long lag, List<Partition> paused, Map<Partition, Long> commits) {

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
        Http.objects(json, "members").stream().map(member -> member(member, partitions)).toList(),
        Http.longOrNull(json, "lag"),
        select(partitions, partition -> partition.getBoolean("paused")),
        partitions.stream().filter(partition -> partition.get("committed_offset") != null)
            .collect(Collectors.toUnmodifiableMap(Partition::of, partition -> partition.getLong("committed_offset"))));
  }

  private static Member member(JsonObject json, List<JsonObject> partitions) {
    String id = json.getString("member_id");
    return new Member(id, json.getString("client_id"), json.getString("instance_id"),
        select(partitions, partition -> id.equals(partition.getString("member_id"))));
  }

  private static List<Partition> select(List<JsonObject> partitions, Predicate<JsonObject> test) {
    return partitions.stream().filter(test).map(Partition::of).toList();
  }
}
