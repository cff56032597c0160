package clattering;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Describes a {@link Broker}. The broker checks the choices when it starts. */
public final class Builder {
  private final List<String> flags = new ArrayList<>();
  private String login;

  Builder() {}

  /** Adds a topic that exists once the broker has started. */
  public Builder topic(String name, int partitions) {
    return topics(name + ":" + partitions);
  }

  /** Adds topics, each given as {@code NAME} or {@code NAME:PARTITIONS}. */
  public Builder topics(String... topics) {
    List.of(topics).forEach(topic -> flag("topic", topic));
    return this;
  }

  /** Sets a broker setting, under Kafka's name for it. */
  public Builder set(String name, Object value) {
    return settings(name + "=" + value);
  }

  /** Sets broker settings, each given as {@code NAME=VALUE}. */
  public Builder settings(String... settings) {
    List.of(settings).forEach(setting -> flag("set", setting));
    return this;
  }

  /** Reads settings from a Kafka {@code server.properties}. */
  public Builder config(Path file) {
    return flag("config", file);
  }

  /** Creates the topics and records of a seed file, at the start and after each reset. */
  public Builder seed(Path file) {
    return flag("seed", file);
  }

  /** Starts a cluster of this many brokers, with the ids 1, 2 and so on. */
  public Builder brokers(int count) {
    return flag("brokers", count);
  }

  /** Listens on this port, and in a cluster on the following ones too. With 0, free ports are used. */
  public Builder port(int port) {
    return port == 0 ? this : flag("port", port);
  }

  /** Adds a user, and makes every client log in. The {@link Broker} acts as the first user. */
  public Builder user(String name, String password) {
    if (login == null) {
      login = name + ":" + password;
    }
    return flag("user", name + ":" + password);
  }

  /** Returns once the broker serves. */
  public Broker start() {
    return Broker.of(new BrokerProcess(flags), login);
  }

  private Builder flag(String name, Object value) {
    flags.add("--" + name + "=" + value);
    return this;
  }
}
