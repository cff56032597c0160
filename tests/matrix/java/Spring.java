import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.DefaultShareConsumerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.AcknowledgingShareConsumerAwareMessageListener;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.kafka.listener.ShareKafkaMessageListenerContainer;
import org.springframework.kafka.transaction.KafkaTransactionManager;

/** Spring Kafka: templates, listener containers, its transaction manager and KafkaAdmin. */
final class Spring extends Client {
    private final Map<String, KafkaTemplate<String, String>> templates = new HashMap<>();

    private Spring(String bootstrap) {
        super(bootstrap);
    }

    public static void main(String[] args) throws IOException {
        new Spring(args[0]).serve();
    }

    @Override
    String version() throws IOException {
        return KafkaTemplate.class.getPackage().getImplementationVersion() + " (Java " + super.version() + ")";
    }

    @Override
    void produce(String topic, int partition, String codec, List<String> values) {
        var template = templates.computeIfAbsent(codec, key ->
            new KafkaTemplate<>(new DefaultKafkaProducerFactory<>(producerSettings("compression.type", codec))));
        values.stream().map(value -> template.send(topic, partition, null, value)).toList()
            .forEach(CompletableFuture::join);
    }

    @Override
    AutoCloseable join(String member, String group, String topic, String mode) {
        if (mode.startsWith("share")) {
            return joinShareGroup(member, group, topic, mode.equals("share-refusing"));
        }
        var container = container(group, topic, mode);
        container.setupMessageListener((MessageListener<String, String>) record -> received(member, record.value()));
        container.start();
        return container::stop;
    }

    private AutoCloseable joinShareGroup(String member, String group, String topic, boolean refuses) {
        var properties = new ContainerProperties(topic);
        if (refuses) {
            properties.setShareAckMode(ContainerProperties.ShareAckMode.MANUAL);
            properties.setMessageListener(
                (AcknowledgingShareConsumerAwareMessageListener<String, String>) (record, answer, consumer) -> {
                    received(member, record.value());
                    if (record.deliveryCount().orElseThrow() == 1) {
                        answer.release();
                    } else {
                        answer.reject();
                    }
                });
        } else {
            properties.setMessageListener((MessageListener<String, String>) record -> received(member, record.value()));
        }
        var container = new ShareKafkaMessageListenerContainer<>(
            new DefaultShareConsumerFactory<String, String>(memberSettings(group)), properties);
        container.start();
        return container::stop;
    }

    @Override
    void relay(String group, String from, String to, boolean commit) throws InterruptedException {
        var producers = new DefaultKafkaProducerFactory<String, String>(producerSettings("transactional.id", group));
        var template = new KafkaTemplate<>(producers);
        var container = container(group, from, "classic");
        var stopped = new CountDownLatch(1);
        container.getContainerProperties().setKafkaAwareTransactionManager(new KafkaTransactionManager<>(producers));
        container.setupMessageListener((MessageListener<String, String>) record -> {
            template.send(to, record.value()).join();
            container.stop(stopped::countDown);
            if (!commit) {
                throw new IllegalStateException("rolling back, as asked");
            }
        });
        container.start();
        stopped.await();
        producers.destroy();
    }

    private KafkaMessageListenerContainer<String, String> container(String group, String topic, String mode) {
        return new KafkaMessageListenerContainer<>(
            new DefaultKafkaConsumerFactory<String, String>(consumerSettings(group, mode)),
            new ContainerProperties(topic));
    }

    @Override
    Object admin(String command, List<String> args) {
        var admin = new KafkaAdmin(settings());
        String topic = args.get(0);
        switch (command) {
            case "create-topic", "grow" ->
                admin.createOrModifyTopics(TopicBuilder.name(topic).partitions(Integer.parseInt(args.get(1))).build());
            case "partitions" -> {
                return admin.describeTopics(topic).get(topic).partitions().size();
            }
            case "set-config" -> {
                admin.setModifyTopicConfigs(true);
                admin.createOrModifyTopics(TopicBuilder.name(topic).config(args.get(1), args.get(2)).build());
            }
            case "delete-topic" -> admin.deleteTopics(topic);
            default -> throw new IllegalArgumentException("unknown command");
        }
        return null;
    }
}
