import static org.junit.platform.engine.discovery.DiscoverySelectors.selectClass;

import clattering.Broker;
import clattering.Clattering;
import clattering.NewRecord;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;
import org.springframework.kafka.test.EmbeddedKafkaKraftBroker;
import org.springframework.kafka.test.utils.KafkaTestUtils;

/** Runs one of the nested classes under JUnit, and prints the milliseconds that each test took. */
final class FixtureBench implements TestExecutionListener {
  private long start;

  @Clattering(topics = "orders:1")
  static class WithClattering {
    @RepeatedTest(21)
    void writesARecord(Broker broker) {
      broker.produce("orders", NewRecord.of("tea"));
    }
  }

  static class WithSpring {
    @RepeatedTest(6)
    void writesARecord() throws Exception {
      var broker = new EmbeddedKafkaKraftBroker(1, 1, "orders");
      broker.afterPropertiesSet();
      try (var producer = new KafkaProducer<Integer, String>(KafkaTestUtils.producerProps(broker))) {
        producer.send(new ProducerRecord<>("orders", "tea")).get();
      } finally {
        broker.destroy();
      }
    }
  }

  public static void main(String[] arguments) {
    var request = LauncherDiscoveryRequestBuilder.request().selectors(selectClass("FixtureBench$" + arguments[0]));
    LauncherFactory.create().execute(request.build(), new FixtureBench());
    System.exit(0);
  }

  @Override
  public void executionStarted(TestIdentifier test) {
    start = System.nanoTime();
  }

  @Override
  public void executionFinished(TestIdentifier test, TestExecutionResult result) {
    result.getThrowable().ifPresent(failure -> {
      failure.printStackTrace();
      System.exit(1);
    });
    if (test.isTest()) {
      System.out.println("sample " + (System.nanoTime() - start) / 1e6);
    }
  }
}
