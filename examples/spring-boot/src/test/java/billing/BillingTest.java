package billing;

import static org.assertj.core.api.Assertions.assertThat;

import clattering.Broker;
import clattering.Fault;
import clattering.FaultId;
import clattering.NewRecord;
import clattering.StoredRecord;
import clattering.Until;
import clattering.spring.EmbeddedClattering;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;

@SpringBootTest
@EmbeddedClattering(topics = {"orders:3", "invoices"})
class BillingTest {
  @Autowired Broker broker;

  @Test
  void billsAnOrder() {
    broker.produce("orders", NewRecord.of("ann", "two teas"));
    broker.await(Until.caughtUp("billing"));

    assertThat(invoicesOf("ann")).containsExactly("invoice for two teas");
  }

  @Test
  void billsOnceWhenAnAcknowledgementIsLost() {
    FaultId fault = broker.inject(Fault.disconnect().api("Produce").afterEffect().count(1));
    broker.produce("orders", NewRecord.of("bob", "a scone"));
    broker.await(Until.caughtUp("billing"));

    assertThat(broker.hits(fault)).isOne();
    assertThat(invoicesOf("bob")).containsExactly("invoice for a scone");
  }

  private List<String> invoicesOf(String customer) {
    return broker.records("invoices").stream()
        .filter(invoice -> customer.equals(invoice.keyString())).map(StoredRecord::valueString).toList();
  }
}
