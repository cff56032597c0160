package clattering;

/** Names an injected {@link Fault}, for {@link Broker#hits} and {@link Broker#clearFault}. */
public final class FaultId {
  /** This route lists the faults of the node that has the fault. */
  final String route;
  final long id;

  private FaultId(String route, long id) {
    this.route = route;
    this.id = id;
  }

  static FaultId inject(Http http, String route, Fault fault) {
    return new FaultId(route, http.post(route, fault.fields).getLong("id"));
  }
}
