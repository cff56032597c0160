package clattering;

import com.grack.nanojson.JsonObject;
import java.time.Duration;

/**
 * A fault for {@link Broker#inject}. It applies to every request until it is cleared, unless its
 * methods narrow it. Each method returns a changed copy.
 */
public final class Fault {
  private static final Fault EMPTY = new Fault(new JsonObject());

  final JsonObject fields;

  private Fault(JsonObject fields) {
    this.fields = fields;
  }

  /** Answers with a Kafka error, such as {@code NOT_ENOUGH_REPLICAS}. */
  public static Fault error(String name) {
    return EMPTY.with("error", name);
  }

  /** Closes the connection, with no reply. */
  public static Fault disconnect() {
    return EMPTY.with("disconnect", true);
  }

  /** Delays the request, and with it the requests behind it on its connection. */
  public static Fault delay(Duration delay) {
    return EMPTY.delayed(delay);
  }

  /** Advertises only these versions of an API to new connections. An empty range hides the API. */
  public static Fault versions(String api, int min, int max) {
    return EMPTY.api(api).with("min_version", min).with("max_version", max);
  }

  /** Limits the fault to requests of this API, such as {@code Produce}. */
  public Fault api(String name) {
    return with("api", name);
  }

  public Fault topic(String name) {
    return with("topic", name);
  }

  public Fault partition(int partition) {
    return with("partition", partition);
  }

  public Fault group(String id) {
    return with("group", id);
  }

  public Fault clientId(String id) {
    return with("client_id", id);
  }

  /** Limits the fault to the next {@code count} requests that match. */
  public Fault count(long count) {
    return with("count", count);
  }

  /** Applies the fault after the request has taken effect, and not before. */
  public Fault afterEffect() {
    return with("when", "after");
  }

  /** Waits this long before the error or the disconnect. */
  public Fault delayed(Duration delay) {
    return with("delay_ms", delay.toMillis());
  }

  private Fault with(String name, Object value) {
    return new Fault(Http.with(fields, name, value));
  }
}
