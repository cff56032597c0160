import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import clattering.Broker;
import clattering.Clattering;
import clattering.ClatteringException;
import clattering.Fault;
import clattering.FaultId;
import clattering.NewRecord;
import clattering.StoredRecord;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.common.errors.TopicAuthorizationException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class BrokerTest {
  @Test
  @Clattering
  void theSchemaRegistryTakesASchema(Broker broker) throws Exception {
    var request = HttpRequest.newBuilder(URI.create(broker.schemaRegistryUrl() + "/subjects/s/versions"))
        .header("Content-Type", "application/json")
        .POST(HttpRequest.BodyPublishers.ofString("{\"schema\": \"\\\"long\\\"\"}")).build();
    String reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body();
    assertTrue(reply.contains("\"id\":1"), reply);
  }

  @Test
  @Clattering
  void recordsComeBackWhole(Broker broker) {
    Instant time = Instant.ofEpochMilli(System.currentTimeMillis());
    byte[] bytes = {-1, 0};
    broker.createTopic("t", 2);
    broker.produce("t",
        NewRecord.of(bytes).key(bytes).header("é😀", bytes).header("h", (String) null).partition(1).timestamp(time),
        NewRecord.tombstone("").partition(0).timestamp(time));
    var headers = List.of(new StoredRecord.Header("é😀", bytes), new StoredRecord.Header("h", null));
    assertEquals(
        List.of(new StoredRecord(0, 0, time, new byte[0], null, List.of()),
            new StoredRecord(1, 0, time, bytes, bytes, headers)),
        broker.records("t"));
    assertEquals(409, Support.assertFails("exists", () -> broker.createTopic("t", 1)).status());
  }

  @Test
  @Clattering(topics = "t:2")
  void recordsSpanSeveralReplies(Broker broker) {
    for (int index = 0; index < 6; index++) {
      broker.produce("t", NewRecord.of(new byte[600_000]).partition(index % 2));
    }
    List<StoredRecord> records = broker.records("t");
    assertEquals(6, records.size());
    for (int index = 0; index < 6; index++) {
      StoredRecord record = records.get(index);
      assertEquals(List.of(index / 3, index % 3, 600_000),
          List.of(record.partition(), (int) record.offset(), record.value().length));
    }
  }

  @Test
  void restartKeepsTheFixedPortAndTheData() throws Exception {
    int port;
    try (var taken = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      port = taken.getLocalPort();
      Support.assertFails(":" + port, Broker.builder().port(port)::start);
    }
    try (Broker broker = Broker.builder().topic("t", 1).port(port).start()) {
      assertEquals("127.0.0.1:" + port, broker.bootstrap());
      broker.produce("t", NewRecord.of("before"));
      broker.stop();
      assertFalse(Support.accepts(broker.bootstrap()));
      broker.restart();
      Support.send(broker, "after");
      assertEquals(List.of("before", "after"), Support.values(broker, "t"));
    }
  }

  @Test
  @Clattering(topics = "t")
  void aFaultFailsAProducer(Broker broker) throws Exception {
    FaultId fault = broker.inject(Fault.error("TOPIC_AUTHORIZATION_FAILED").api("Produce").topic("t").partition(0));
    var failure = assertThrows(ExecutionException.class, () -> Support.send(broker, "refused"));
    assertInstanceOf(TopicAuthorizationException.class, failure.getCause());
    assertEquals(1, broker.hits(fault));
    broker.clearFault(fault);
    broker.clearFault(fault);
    Support.assertFails("cleared", () -> broker.hits(fault));

    FaultId lostReply = broker.inject(Fault.disconnect().api("Produce").afterEffect().count(1));
    broker.inject(Fault.delay(Duration.ofMillis(1)).api("Heartbeat").group("g").clientId("app"));
    broker.inject(Fault.versions("Produce", 3, 9));
    Support.send(broker, "once");
    assertEquals(1, broker.hits(lostReply));
    assertEquals(List.of("once"), Support.values(broker, "t"));
    broker.clearFaults();
    Support.assertFails("cleared", () -> broker.hits(lostReply));
  }

  @Test
  void anAttachedBrokerIsResetToItsSeed(@TempDir Path folder) throws Exception {
    Path seed = Files.writeString(folder.resolve("a seed.jsonl"), "{\"topic\": \"t\", \"value\": \"seeded\"}");
    try (Broker owner = Broker.builder().topic("t", 1).seed(seed).user("ann", "p@ss").start()) {
      assertEquals(401, assertThrows(ClatteringException.class, () -> Broker.attach(owner.url())).status());
      try (Broker broker = Broker.attach(owner.url().replace("//", "//ann:p%40ss@") + "/")) {
        assertEquals(owner.bootstrap(), broker.bootstrap());
        assertEquals(owner.bootstrap(), broker.node(1).bootstrap());
        broker.produce("t", NewRecord.of("extra"));
        assertEquals(List.of("seeded", "extra"), Support.values(broker, "t"));
        broker.reset();
      }
      assertEquals(List.of("seeded"), Support.values(owner, "t"));
    }
    Support.assertFails("looks like", () -> Broker.attach("127.0.0.1:1"));
  }

  @Test
  @Clattering(topics = "t")
  void movingTheClockExpiresRecords(Broker broker) {
    broker.createTopic("brief", 1, Map.of("retention.ms", "3600000"));
    broker.produce("t", NewRecord.of("kept"));
    broker.produce("brief", NewRecord.of("lost"));
    Instant tomorrow = broker.now().plus(Duration.ofDays(1));
    assertFalse(broker.advanceClock(Duration.ofDays(1)).isBefore(tomorrow));
    assertEquals(List.of("kept"), Support.values(broker, "t"));
    assertEquals(List.of(), Support.values(broker, "brief"));
  }

  @Test
  @Clattering(topics = "t", brokers = 3)
  void aClusterOutlivesItsLeader(Broker cluster) throws Exception {
    assertEquals(3, cluster.nodes().size());
    cluster.moveCoordinator("g", 3);
    assertEquals(3, cluster.coordinator("g").id());
    cluster.moveTransactionCoordinator("id", 1);
    cluster.moveLeader("t", 0, 2);
    FaultId fault = cluster.node(2).inject(Fault.delay(Duration.ofMillis(1)).api("Produce"));
    Support.send(cluster, "before");
    assertTrue(cluster.hits(fault) > 0);
    cluster.node(2).clearFaults();
    cluster.leader("t", 0).stop();
    assertFalse(Support.accepts(cluster.node(2).bootstrap()));
    assertNotEquals(2, cluster.leader("t", 0).id());
    cluster.produce("t", NewRecord.of("after"));
    cluster.node(2).restart();
    cluster.stop();
    cluster.startStopped();
    assertEquals(List.of("before", "after"), Support.values(cluster, "t"));
  }
}
