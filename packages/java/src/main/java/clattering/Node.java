package clattering;

import static clattering.Http.route;

import java.util.Map;

/** One broker of a cluster. */
public final class Node {
  private final Http http;
  private final int id;
  private final String bootstrap;

  Node(Http http, int id, String bootstrap) {
    this.http = http;
    this.id = id;
    this.bootstrap = bootstrap;
  }

  public int id() {
    return id;
  }

  /** Returns this broker's {@code HOST:PORT}. */
  public String bootstrap() {
    return bootstrap;
  }

  /** Hands the broker's partitions to other leaders, and stops it. The data and the faults are kept. */
  public void stop() {
    http.post(route("nodes", id, "stop"), Map.of());
  }

  /** Stops the broker if it runs, and starts it again on the same address and data. */
  public void restart() {
    http.post(route("nodes", id, "restart"), Map.of());
  }

  /** Injects a fault that affects only this broker. */
  public FaultId inject(Fault fault) {
    return FaultId.inject(http, route("nodes", id, "faults"), fault);
  }

  public void clearFaults() {
    http.delete(route("nodes", id, "faults"));
  }

  @Override
  public String toString() {
    return "Node[" + id + " at " + bootstrap + "]";
  }
}
