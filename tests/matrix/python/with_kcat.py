"""kcat: each command runs it once."""

import json
import re
import subprocess
import threading
import time

from lines import Client


class Kcat(Client):
    def start(self, *args, **streams):
        return subprocess.Popen(["kcat", "-b", self.bootstrap, *args], **streams)

    def run(self, *args, text=""):
        kcat = self.start(*args, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        output, _ = kcat.communicate(text)
        if kcat.returncode:
            raise subprocess.CalledProcessError(kcat.returncode, kcat.args)
        return output

    def version(self):
        kcat, library = re.search(r"Version (\S+) .*librdkafka (\S+)", self.run("-V")).groups()
        return [kcat, f"(librdkafka {library})"]

    def produce(self, topic, partition, codec, *values):
        self.run("-P", "-t", topic, "-p", partition, "-z", codec, text="\n".join(values))

    def consume(self, group, topic, mode, leaving):
        # Without -E it exits when the broker is away. Reading committed is the default.
        options = "-E", "-u", "-X", "auto.offset.reset=earliest"
        with self.start(*options, "-G", group, topic, stdout=subprocess.PIPE) as kcat:
            threading.Thread(
                target=lambda: leaving.wait() and kcat.terminate(), daemon=True
            ).start()
            yield from map(bytes.strip, kcat.stdout)

    def transact(self, identity, topic, value, outcome):
        """kcat commits at the end of its input, and aborts at a signal."""
        args = "-P", "-t", topic, "-X", f"transactional.id={identity}"
        if outcome == "commit":
            self.run(*args, text=value)
            return
        before = self.offsets(topic)
        with self.start(*args, stdin=subprocess.PIPE, text=True) as kcat:
            # It reads whole blocks. Empty lines fill one, and are not sent.
            kcat.stdin.write(value + "\n" * 4096)
            kcat.stdin.flush()
            while self.offsets(topic) == before and kcat.poll() is None:
                time.sleep(0.25)
            kcat.terminate()

    def metadata(self, *args):
        return json.loads(self.run("-L", "-J", *args))

    def brokers(self):
        return [broker["name"] for broker in self.metadata()["brokers"]]

    def topics(self):
        return [topic["topic"] for topic in self.metadata()["topics"]]

    def partitions(self, topic):
        return [len(self.metadata("-t", topic)["topics"][0]["partitions"])]

    def offsets(self, topic):
        return [self.run("-Q", "-t", f"{topic}:0:{end}").split()[-1] for end in (-2, -1)]


Kcat().serve()
