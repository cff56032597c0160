package billing;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;

/** Writes an invoice for each order. */
@SpringBootApplication
public class Billing {
  private final KafkaTemplate<String, String> kafka;

  Billing(KafkaTemplate<String, String> kafka) {
    this.kafka = kafka;
  }

  public static void main(String[] arguments) {
    SpringApplication.run(Billing.class, arguments);
  }

  @KafkaListener(topics = "orders", groupId = "billing")
  void bill(ConsumerRecord<String, String> order) {
    kafka.send("invoices", order.key(), "invoice for " + order.value()).join();
  }
}
