import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import clattering.Broker;
import clattering.ClatteringException;
import clattering.StoredRecord;
import java.io.IOException;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.function.Executable;

final class Support {
  private Support() {}

  static ClatteringException assertFails(String part, Executable call) {
    ClatteringException failure = assertThrows(ClatteringException.class, call);
    assertTrue(failure.getMessage().contains(part), failure.getMessage());
    return failure;
  }

  /** JUnit's timeout ends a wait that is in vain. */
  static void eventually(Callable<Boolean> condition) throws Exception {
    while (!condition.call()) {
      Thread.sleep(10);
    }
  }

  static boolean accepts(String address) {
    String[] parts = address.split(":");
    try (Socket socket = new Socket(parts[0], Integer.parseInt(parts[1]))) {
      return socket.isConnected();
    } catch (IOException refused) {
      return false;
    }
  }

  static List<String> values(Broker broker, String topic) {
    return broker.records(topic).stream().map(StoredRecord::valueString).toList();
  }

  static void send(Broker broker, String value) throws ExecutionException, InterruptedException {
    var text = new StringSerializer();
    try (var producer = new KafkaProducer<>(broker.clientSettings(), text, text)) {
      producer.send(new ProducerRecord<>("t", value)).get();
    }
  }
}
