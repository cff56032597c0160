"""The broker under test, and the driver's own view of it, which no client's word replaces."""

import subprocess
import time
from contextlib import suppress

import confluent_kafka as kafka
import wire
from confluent_kafka import admin
from waiting import Failure

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
OUTAGE_S = 3  # Long enough for every client to find the port closed.


def only(futures):
    (future,) = futures.values()
    return future.result()


class Broker:
    def __init__(self, command, log, port=0):
        """In the command, {port} stands for the port to listen on."""
        self.command = command
        self.log = log
        self.port = port
        self.process = None

    def start(self):
        with self.log.open("a") as errors:
            self.process = subprocess.Popen(
                [word.replace("{port}", str(self.port)) for word in self.command],
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        ready = self.process.stdout.readline().split()
        if ready[:1] != ["ready"]:
            raise SystemExit(f"matrix: the broker did not start:\n{self.log.read_text()}")
        self.bootstrap = ready[1].removeprefix("bootstrap=")
        brokers = dict(pair.split("=") for pair in ready[1:]).get("brokers", self.bootstrap)
        self.addresses = brokers.split(",")
        self.ports = [int(address.rpartition(":")[2]) for address in self.addresses]
        self.port = self.ports[0]
        settings = {"bootstrap.servers": self.bootstrap, "log_level": 0}
        self.admin = admin.AdminClient(settings)
        self.producer = kafka.Producer(settings)

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.communicate()
            self.process = None

    def restart(self):
        self.stop()
        time.sleep(OUTAGE_S)
        self.start()

    def ask(self, request, *arguments):
        """In a cluster, only the leader or the coordinator answers."""
        for port in self.ports[1:]:
            with suppress(Failure):
                return request(port, *arguments)
        return request(self.port, *arguments)

    def create_topic(self, topic, partitions):
        only(self.admin.create_topics([admin.NewTopic(topic, partitions)]))

    def produce(self, topic, value):
        self.producer.produce(topic, value, partition=0)
        self.producer.flush()

    def partitions(self, topic):
        found = self.admin.list_topics(timeout=10).topics.get(topic)
        return len(found.partitions) if found else 0

    def config(self, topic, key):
        return only(self.admin.describe_configs([admin.ConfigResource("topic", topic)]))[key].value

    def start_offset(self, topic):
        return self.ask(wire.offset, topic, 0, wire.EARLIEST)

    def end_offset(self, topic, partition=0):
        return self.ask(wire.offset, topic, partition, wire.LATEST)

    def groups(self):
        return [group.group_id for group in self.admin.list_consumer_groups().result().valid]

    def group(self, group, protocol):
        """A group's state, and how many partitions each member has."""
        describe = wire.classic_group if protocol == "classic" else wire.consumer_group
        return self.ask(describe, group)

    def committed(self, group, topic, partitions=1):
        return self.ask(wire.committed, group, topic, partitions)

    def stored_codecs(self, topic):
        return {CODECS[attributes & 7] for attributes in self.ask(wire.batch_attributes, topic)}
