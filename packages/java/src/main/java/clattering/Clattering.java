package clattering;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * Gives each test a broker of its own, which the test receives as a {@link Broker} parameter. The
 * annotation that is nearest to a test counts: the method's, the class's, or an enclosing class's.
 */
@Documented
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.TYPE, ElementType.METHOD})
@ExtendWith(BrokerExtension.class)
public @interface Clattering {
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

  /** Makes all tests of the annotated class share one broker. */
  boolean perClass() default false;
}
