package clattering;

import static clattering.Http.route;

import com.grack.nanojson.JsonObject;
import java.net.URI;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/**
 * A broker, or a cluster of them. Any thread may call its methods. They block until they are done,
 * and throw a {@link ClatteringException} with the broker's message if they fail.
 */
public final class Broker implements AutoCloseable {
  private final Http http;
  private final String bootstrap;
  private final List<Node> nodes;
  /** The process is null for a broker that was attached to. */
  private final BrokerProcess process;

  private Broker(Http http, String bootstrap, List<Node> nodes, BrokerProcess process) {
    this.http = http;
    this.bootstrap = bootstrap;
    this.nodes = nodes;
    this.process = process;
  }

  /** Starts a broker on a free loopback port, with temporary data. */
  public static Broker start() {
    return builder().start();
  }

  public static Builder builder() {
    return new Builder();
  }

  /** Uses a broker that already runs, by its HTTP address: {@code http://[NAME:PASSWORD@]HOST:PORT}. */
  public static Broker attach(String url) {
    if (!url.matches("https?://[^/].*")) {
      throw new ClatteringException("a broker's URL looks like http://localhost:9644");
    }
    URI parts = URI.create(url);
    // URI finds no host in a name with an underscore, which compose files often have.
    String authority = parts.getRawAuthority();
    int at = authority.lastIndexOf('@');
    String login = at < 0 ? null : parts.getAuthority().substring(0, parts.getAuthority().lastIndexOf('@'));
    Http http = new Http(parts.getScheme() + "://" + authority.substring(at + 1), login);
    String bootstrap = http.get(route("client-settings")).getObject("settings").getString("bootstrap.servers");
    // A broker that is not in a cluster lists no address for itself.
    List<Node> nodes = Http.objects(http.get(route("nodes")), "nodes").stream()
        .map(node -> new Node(http, node.getInt("id"), node.getString("address", bootstrap))).toList();
    return new Broker(http, bootstrap, nodes, null);
  }

  static Broker of(BrokerProcess process, String login) {
    Map<String, String> ready = process.awaitReady();
    Http http = new Http("http://" + ready.get("http"), login);
    String[] addresses = ready.get("bootstrap").split(",");
    List<Node> nodes = IntStream.range(0, addresses.length)
        .mapToObj(index -> new Node(http, index + 1, addresses[index])).toList();
    return new Broker(http, ready.get("bootstrap"), nodes, process);
  }

  /** Returns every broker's {@code HOST:PORT}, for a client's {@code bootstrap.servers}. */
  public String bootstrap() {
    return bootstrap;
  }

  /** Returns the URL of the broker's web page and HTTP routes. */
  public String url() {
    return http.url;
  }

  /** Returns the URL for a serializer's {@code schema.registry.url}. */
  public String schemaRegistryUrl() {
    return http.url;
  }

  /** Returns the last lines that the broker has logged. They are empty for an attached broker. */
  public String log() {
    return process == null ? "" : process.log();
  }

  /** Returns the address and short retry delays for Kafka's Java clients, in a map that you may change. */
  public Map<String, Object> clientSettings() {
    return settings("");
  }

  /** Returns the {@link #clientSettings} and those for a classic member that starts at the earliest offset. */
  public Map<String, Object> consumerSettings(String group) {
    return consumerSettings(group, "classic");
  }

  /** Works like {@link #consumerSettings(String)}. The protocol is {@code classic} or {@code consumer}. */
  public Map<String, Object> consumerSettings(String group, String protocol) {
    return settings("&group=" + Http.escape(group) + "&protocol=" + Http.escape(protocol));
  }

  private Map<String, Object> settings(String query) {
    return new HashMap<>(http.get(route("client-settings") + "?client=java" + query).getObject("settings"));
  }

  /** Closes every connection and refuses new ones. The data and the faults are kept. */
  public void stop() {
    http.post(route("stop"), Map.of());
  }

  /** Stops the brokers that run, and starts all of them on the same addresses and data. */
  public void restart() {
    http.post(route("restart"), Map.of());
  }

  /** Starts the stopped brokers together, which a cluster needs after it has lost its majority. */
  public void startStopped() {
    http.post(route("start"), Map.of());
  }

  /** Returns the broker to its starting state. This destroys its data, groups and faults. */
  public void reset() {
    http.post(route("reset"), Map.of());
  }

  /** Moves the broker's clock ahead, and returns its new time once all that was due has happened. */
  public Instant advanceClock(Duration by) {
    return Instant.ofEpochMilli(http.post(route("clock", "advance"), Map.of("ms", by.toMillis())).getLong("now_ms"));
  }

  /** Returns the time on the broker's clock. */
  public Instant now() {
    return Instant.ofEpochMilli(http.get(route("clock")).getLong("now_ms"));
  }

  /** Creates a topic. The call fails if the topic exists. */
  public void createTopic(String name, int partitions) {
    createTopic(name, partitions, Map.of());
  }

  public void createTopic(String name, int partitions, Map<String, String> configs) {
    http.post(route("topics"), Map.of("topic", name, "partitions", partitions, "configs", configs));
  }

  /** Writes records as a producer would, except that no fault applies. */
  public void produce(String topic, List<NewRecord> records) {
    List<JsonObject> encoded = records.stream().map(record -> record.fields).toList();
    http.post(route("topics", topic, "records"), Map.of("records", encoded));
  }

  public void produce(String topic, NewRecord... records) {
    produce(topic, List.of(records));
  }

  /** Returns every record that a {@code read_committed} consumer would get now, by partition and offset. */
  public List<StoredRecord> records(String topic) {
    List<StoredRecord> records = new ArrayList<>();
    JsonObject page = http.get(route("topics", topic, "records"));
    while (true) {
      Http.objects(page, "records").forEach(record -> records.add(StoredRecord.of(record)));
      JsonObject next = page.getObject("next");
      if (next == null) {
        return records;
      }
      page = recordsFrom(topic, next.getInt("partition"), next.getLong("offset"));
    }
  }

  private JsonObject recordsFrom(String topic, int partition, long offset) {
    return http.get(route("topics", topic, "records") + "?partition=" + partition + "&offset=" + offset);
  }

  /** Blocks until the condition holds. If it does not in time, the exception says what the broker saw. */
  public void await(Until condition) {
    http.post(route("groups", condition.group, "wait"), condition.fields);
  }

  /** Describes a group. The call fails if there is no such group. */
  public Group group(String id) {
    return Group.of(http.get(route("groups", id)));
  }

  /** Blocks until the members have given up their partitions, so they must poll on other threads. */
  public ActionReport apply(GroupAction action) {
    JsonObject reply = http.post(route("groups", action.group, action.kind), action.fields);
    if (reply.getObject("record") == null) {
      return ActionReport.of(reply, null);
    }
    // The reply has the skipped record only in a shortened form for display.
    int partition = action.fields.getInt("partition");
    long offset = reply.getObject("record").getLong("offset");
    StoredRecord skipped = Http.objects(recordsFrom(action.fields.getString("topic"), partition, offset), "records")
        .stream().limit(1).map(StoredRecord::of)
        .filter(record -> record.partition() == partition && record.offset() == offset).findAny().orElse(null);
    return ActionReport.of(reply, skipped);
  }

  /** Removes each member whose member id, instance id or client id is {@code member}. */
  public void evict(String group, String member) {
    http.post(route("groups", group, "evict"), Map.of("member", member));
  }

  /** Makes a classic group rejoin, or raises a KIP-848 group's epoch. */
  public void forceRebalance(String group) {
    http.post(route("groups", group, "force-rebalance"), Map.of());
  }

  /** Injects a fault into a single broker. In a cluster, use {@link Node#inject}. */
  public FaultId inject(Fault fault) {
    return FaultId.inject(http, route("faults"), fault);
  }

  /** Returns how many requests the fault has applied to. The call fails for a fault that is cleared. */
  public long hits(FaultId fault) {
    return Http.objects(http.get(fault.route), "faults").stream()
        .filter(listed -> listed.getLong("id") == fault.id).findAny()
        .orElseThrow(() -> new ClatteringException("the fault has been cleared", 404)).getLong("hits");
  }

  /** Clears a fault. The call does nothing if the fault is cleared already. */
  public void clearFault(FaultId fault) {
    try {
      http.delete(fault.route + "/" + fault.id);
    } catch (ClatteringException refusal) {
      if (refusal.status() != 404) {
        throw refusal;
      }
    }
  }

  /** Clears the faults of every node. */
  public void clearFaults() {
    http.delete(route("faults"));
  }

  /** Returns the brokers in the order of their ids. */
  public List<Node> nodes() {
    return nodes;
  }

  public Node node(int id) {
    return nodes.stream().filter(node -> node.id() == id).findAny()
        .orElseThrow(() -> new ClatteringException("there is no node " + id, 404));
  }

  /** Waits until the partition has a leader that runs. */
  public Node leader(String topic, int partition) {
    return node(http.get(route("topics", topic, "partitions", partition, "leader")).getInt("node"));
  }

  /** Waits until node {@code to} leads the partition. The other partitions of the same shard move too. */
  public void moveLeader(String topic, int partition, int to) {
    http.post(route("topics", topic, "partitions", partition, "leader"), Map.of("node", to));
  }

  public Node coordinator(String group) {
    return node(http.get(route("groups", group, "coordinator")).getInt("node"));
  }

  public void moveCoordinator(String group, int to) {
    http.post(route("groups", group, "coordinator"), Map.of("node", to));
  }

  public void moveTransactionCoordinator(String transactionalId, int to) {
    http.post(route("transactions", transactionalId, "coordinator"), Map.of("node", to));
  }

  /** Ends the broker and removes its data. A broker that was attached to keeps running. */
  @Override
  public void close() {
    if (process != null) {
      process.close();
    }
  }

  @Override
  public String toString() {
    return "Broker[" + bootstrap + "]";
  }
}
