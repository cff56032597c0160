import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import clattering.ActionReport;
import clattering.Broker;
import clattering.Clattering;
import clattering.Group;
import clattering.GroupAction;
import clattering.NewRecord;
import clattering.Partition;
import clattering.ResetTo;
import clattering.Until;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Clattering(topics = {"t", "parked"})
class GroupTest {
  private static final String ID = "a group/with ?+%";

  private final BlockingQueue<String> read = new LinkedBlockingQueue<>();
  private volatile boolean isOver;
  private Thread member;

  private void consume(Broker broker, String protocol) {
    Map<String, Object> settings = broker.consumerSettings(ID, protocol);
    settings.put("client.id", "app");
    member = new Thread(() -> {
      var text = new StringDeserializer();
      try (var consumer = new KafkaConsumer<>(settings, text, text)) {
        consumer.subscribe(List.of("t"));
        while (!isOver) {
          consumer.poll(Duration.ofMillis(50)).forEach(record -> read.add(record.value()));
        }
      }
    });
    member.start();
    broker.await(Until.stable(ID, 1));
  }

  @AfterEach
  void leave() throws InterruptedException {
    isOver = true;
    member.join();
  }

  @Test
  void aShareGroupGetsAllThatIsWrittenOnceItIsStable(Broker broker) throws Exception {
    member = new Thread(() -> {
      var text = new StringDeserializer();
      Map<String, Object> settings = Map.of("bootstrap.servers", broker.bootstrap(), "group.id", ID);
      try (var worker = new KafkaShareConsumer<>(settings, text, text)) {
        worker.subscribe(List.of("t"));
        while (!isOver) {
          worker.poll(Duration.ofMillis(50)).forEach(record -> read.add(record.value()));
        }
      }
    });
    member.start();
    broker.await(Until.stable(ID, 1));
    broker.produce("t", NewRecord.of("tea"));
    broker.await(Until.caughtUp(ID));
    assertEquals("tea", read.poll());
    Group group = broker.group(ID);
    assertEquals(List.of(0L, Map.of(new Partition("t", 0), 1L)), List.of(group.inFlight(), group.startOffsets()));
  }

  @ParameterizedTest
  @ValueSource(strings = {"classic", "consumer"})
  void aGroupIsPausedSkippedAndRewound(String protocol, Broker broker) throws Exception {
    broker.produce("t", NewRecord.of("first"));
    consume(broker, protocol);
    assertEquals("first", read.take());
    broker.await(Until.caughtUp(ID));
    Group group = broker.group(ID);
    List<Partition> partitions = List.of(new Partition("t", 0));
    assertEquals(List.of("Stable", 0L, 1L), List.of(group.state(), group.lag(), group.committed("t", 0)));
    assertEquals(partitions, group.members().get(0).partitions());

    broker.apply(GroupAction.pause(ID).partitions("t", 0).within(Duration.ofMinutes(1)).evict());
    assertEquals(partitions, broker.group(ID).paused());
    broker.produce("t", NewRecord.of("bad\n"), NewRecord.of("last"));
    Until soon = Until.caughtUp(ID).within(Duration.ofMillis(1));
    assertEquals(504, Support.assertFails("t-0", () -> broker.await(soon)).status());
    Map.of(ResetTo.EARLIEST, 0L, ResetTo.time(Instant.ofEpochMilli(1)), 0L, ResetTo.offset(2), 2L, ResetTo.LATEST, 3L)
        .forEach((to, offset) -> assertEquals(List.of(new ActionReport.Change("t", 0, 1L, offset)),
            broker.apply(GroupAction.resetOffsets(ID, to).dryRun()).partitions()));
    ActionReport report = broker.apply(GroupAction.skip(ID, "t", 0).atOffset(1).copyTo("parked"));
    assertEquals("bad\n", report.skipped().valueString());
    assertEquals(new ActionReport.Copy(0, 0), report.copy());
    broker.apply(GroupAction.resume(ID).topic("t"));
    assertEquals("last", read.take());
    broker.await(Until.caughtUp(ID));
    broker.apply(GroupAction.resetOffsets(ID, ResetTo.shiftBy(-1)));
    assertEquals("last", read.take());
  }

  @Test
  void aGroupIsRebalancedAndAMemberEvicted(Broker broker) throws Exception {
    consume(broker, "classic");
    Group before = broker.group(ID);
    broker.forceRebalance(ID);
    Support.eventually(() -> broker.group(ID).generation() > before.generation());
    broker.evict(ID, before.members().get(0).clientId());
    String evicted = before.members().get(0).memberId();
    assertTrue(broker.group(ID).members().stream().noneMatch(member -> member.memberId().equals(evicted)));
  }
}
