package clattering.spring;

import clattering.Broker;
import clattering.Builder;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.springframework.beans.factory.support.DefaultSingletonBeanRegistry;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.test.context.ContextConfigurationAttributes;
import org.springframework.test.context.ContextCustomizer;
import org.springframework.test.context.ContextCustomizerFactory;
import org.springframework.test.context.MergedContextConfiguration;
import org.springframework.test.context.TestContextAnnotationUtils;

/** Implements {@link EmbeddedClattering}. Spring finds this class in {@code META-INF/spring.factories}. */
final class BrokerCustomizerFactory implements ContextCustomizerFactory {
  private static final String NAME = "clattering";

  @Override
  public ContextCustomizer createContextCustomizer(Class<?> test, List<ContextConfigurationAttributes> attributes) {
    EmbeddedClattering options = TestContextAnnotationUtils.findMergedAnnotation(test, EmbeddedClattering.class);
    return options == null ? null : new Customizer(options);
  }

  /** Spring reuses a context for the tests whose customizers are equal, and so whose options are. */
  private record Customizer(EmbeddedClattering options) implements ContextCustomizer {
    @Override
    public void customizeContext(ConfigurableApplicationContext context, MergedContextConfiguration configuration) {
      Builder builder = Broker.builder().topics(options.topics()).settings(options.settings())
          .brokers(options.brokers()).port(options.port());
      Broker broker = (options.seed().isEmpty() ? builder : builder.seed(Path.of(options.seed()))).start();
      // Spring destroys beans in reverse order, so the broker outlives the application's clients.
      var beans = (DefaultSingletonBeanRegistry) context.getBeanFactory();
      beans.registerSingleton(NAME, broker);
      beans.registerDisposableBean(NAME, broker::close);
      context.getEnvironment().getPropertySources().addFirst(new MapPropertySource(NAME, Map.of(
          "spring.kafka.bootstrap-servers", broker.bootstrap(),
          "spring.embedded.kafka.brokers", broker.bootstrap())));
    }
  }
}
