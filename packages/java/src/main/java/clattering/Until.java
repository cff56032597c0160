package clattering;

import java.time.Duration;
import java.util.Map;

/** A condition for {@link Broker#await}. */
public final class Until {
  final String group;
  final Map<String, Object> fields;

  private Until(String group, Map<String, Object> fields) {
    this.group = group;
    this.fields = fields;
  }

  /**
   * The group has exactly this many members, and no rebalance is under way.
   * A share group must also have a start offset in each of its partitions.
   */
  public static Until stable(String group, int members) {
    return new Until(group, Map.of("until", "stable", "members", members));
  }

  /**
   * The group has committed past every record of its topics.
   * A share group must have finished every record, and have none in flight.
   */
  public static Until caughtUp(String group) {
    return new Until(group, Map.of("until", "caught_up"));
  }

  /** Returns a copy that waits this long. The default is 30 s, and the limit is ten minutes. */
  public Until within(Duration timeout) {
    return new Until(group, Http.with(fields, "timeout_ms", timeout.toMillis()));
  }
}
