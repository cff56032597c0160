import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotSame;
import static org.junit.jupiter.api.Assertions.assertSame;

import clattering.Broker;
import clattering.Clattering;
import clattering.NewRecord;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

@Clattering(topics = "t")
class ExtensionTest {
  private static final Set<Broker> USED = ConcurrentHashMap.newKeySet();

  @Nested
  class ForEachTest {
    @BeforeEach
    void seed(Broker broker) {
      broker.produce("t", NewRecord.of("mine"));
    }

    @RepeatedTest(4)
    void seesOnlyItsOwnRecord(Broker broker) {
      USED.add(broker);
      assertEquals(List.of("mine"), Support.values(broker, "t"));
    }
  }

  @Nested
  @TestInstance(TestInstance.Lifecycle.PER_CLASS)
  @Clattering(topics = "shared", perClass = true)
  class ForTheClass {
    private final Broker shared;

    ForTheClass(Broker shared) {
      this.shared = shared;
      USED.add(shared);
    }

    @RepeatedTest(3)
    void sharesTheBroker(Broker broker) {
      assertSame(shared, broker);
      broker.produce("shared", NewRecord.of("one"));
    }

    @Test
    @Clattering(topics = "own", settings = "num.partitions=2")
    void aMethodCanHaveItsOwn(Broker broker) {
      assertNotSame(shared, broker);
      broker.produce("own", NewRecord.of("one").partition(1));
      assertEquals(1, broker.records("own").get(0).partition());
    }

    @AfterAll
    void keepsEveryRecord(Broker broker) {
      assertEquals(3, broker.records("shared").size());
    }
  }

  @AfterAll
  static void everyBrokerHasEnded() {
    assertEquals(5, USED.size());
    USED.forEach(broker -> Support.assertFails("cannot reach", broker::now));
  }
}
