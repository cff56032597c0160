package clattering;

import java.time.Instant;
import java.util.Map;

/** Where a reset moves a commit. An offset outside the partition becomes the nearest one inside. */
public final class ResetTo {
  public static final ResetTo EARLIEST = new ResetTo("to_earliest", true);
  public static final ResetTo LATEST = new ResetTo("to_latest", true);

  final Map<String, Object> fields;

  private ResetTo(String name, Object value) {
    fields = Map.of(name, value);
  }

  public static ResetTo offset(long offset) {
    return new ResetTo("to_offset", offset);
  }

  /** Moves to the first record since this time. */
  public static ResetTo time(Instant time) {
    return new ResetTo("to_timestamp_ms", time.toEpochMilli());
  }

  /** Moves this many offsets after the member's last commit, or before it if the number is negative. */
  public static ResetTo shiftBy(long offsets) {
    return new ResetTo("shift_by", offsets);
  }
}
