package clattering.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Gives a Spring test's application context a {@link clattering.Broker} bean, and sets
 * {@code spring.kafka.bootstrap-servers} and {@code spring.embedded.kafka.brokers} to its address.
 * The broker lives as long as the context, so test classes that share a context share the broker.
 */
@Documented
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.TYPE)
public @interface EmbeddedClattering {
  /** Each topic is {@code NAME} or {@code NAME:PARTITIONS}. */
  String[] topics() default {};

  /** Each setting is {@code NAME=VALUE}, under Kafka's name for it. */
  String[] settings() default {};

  /** The path of a seed file, from the working directory. */
  String seed() default "";

  /** More than one broker makes a cluster. */
  int brokers() default 1;

  /** The first broker's port. With 0, free ports are used. */
  int port() default 0;
}
