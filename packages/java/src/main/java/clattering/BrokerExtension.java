package clattering;

import java.nio.file.Path;
import java.util.Optional;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionConfigurationException;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolver;
import org.junit.platform.commons.support.AnnotationSupport;

/**
 * Implements {@link Clattering}. A broker lives in the store of the test or the class that owns it,
 * and the extension has no state of its own, so tests can run in parallel.
 */
final class BrokerExtension
    implements BeforeAllCallback, BeforeEachCallback, AfterEachCallback, AfterAllCallback, ParameterResolver {
  private static final ExtensionContext.Namespace NAMESPACE = ExtensionContext.Namespace.create(Broker.class);

  @Override
  public void beforeAll(ExtensionContext context) {
    if (annotation(annotated(context)).orElseThrow().perClass()) {
      broker(context);
    }
  }

  @Override
  public void beforeEach(ExtensionContext context) {
    broker(context);
  }

  @Override
  public void afterEach(ExtensionContext context) {
    close(context);
  }

  @Override
  public void afterAll(ExtensionContext context) {
    close(context);
  }

  @Override
  public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
    return parameter.getParameter().getType() == Broker.class;
  }

  @Override
  public Broker resolveParameter(ParameterContext parameter, ExtensionContext context) {
    return broker(context);
  }

  /** An owner's first call comes before any of its tests start, so no two threads start its broker. */
  private static Broker broker(ExtensionContext context) {
    ExtensionContext annotated = annotated(context);
    Clattering options = annotation(annotated).orElseThrow();
    ExtensionContext owner = options.perClass() ? annotated : context;
    if (options.perClass() == owner.getTestMethod().isPresent()) {
      throw new ExtensionConfigurationException(options.perClass()
          ? "@Clattering(perClass = true) belongs on a class, not on a method"
          : "a constructor, @BeforeAll or @AfterAll gets a Broker only with @Clattering(perClass = true)");
    }
    ExtensionContext.Store store = owner.getStore(NAMESPACE);
    Broker broker = store.get(owner.getUniqueId(), Broker.class);
    if (broker == null) {
      broker = start(options);
      store.put(owner.getUniqueId(), broker);
    }
    return broker;
  }

  private static Broker start(Clattering options) {
    Builder builder = Broker.builder().topics(options.topics()).settings(options.settings())
        .brokers(options.brokers()).port(options.port());
    return (options.seed().isEmpty() ? builder : builder.seed(Path.of(options.seed()))).start();
  }

  private static void close(ExtensionContext context) {
    try (Broker broker = context.getStore(NAMESPACE).remove(context.getUniqueId(), Broker.class)) {
      if (broker != null && context.getExecutionException().isPresent() && !broker.log().isEmpty()) {
        System.err.println("The broker of " + context.getDisplayName() + " logged:\n" + broker.log());
      }
    }
  }

  /** Returns the nearest context that has the annotation. */
  private static ExtensionContext annotated(ExtensionContext context) {
    return annotation(context).isPresent() ? context : annotated(context.getParent().orElseThrow());
  }

  private static Optional<Clattering> annotation(ExtensionContext context) {
    return context.getElement().flatMap(element -> AnnotationSupport.findAnnotation(element, Clattering.class));
  }
}
