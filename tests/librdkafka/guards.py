"""What some tests need beyond an open broker: ACLs, a login or TLS."""

import subprocess
from dataclasses import dataclass, field

ACLS = [
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found=true",
]
PASSWORD = "password"
# Once every broker has refused it, librdkafka closes its connection to the group coordinator. If a
# login is waiting there, it reports a transport failure, which 0142 does not expect.
REFUSE_AT_ONCE = "connection.failed.authentication.delay.ms=0"
# The other parts of these tests need OAuth.
LOGIN_PARTS = {
    "0135": ["do_test:"],
    "0142": [
        "do_test_consumer:",
        "do_test_producer:",
        "do_test_txn_producer:",
        "do_test_reauth_failure:",
    ],
}
SHARE_LOGIN_PARTS = {
    "0135": ["do_test_share_consumer:"],
    "0142": ["do_test_share_consumer:", "do_test_share_reauth_failure:"],
}


@dataclass
class Guards:
    broker: list[str] = field(default_factory=list)
    client: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    # For Clattering alone.
    flags: list[str] = field(default_factory=list)
    # Each is run by itself. An empty name is the whole test.
    parts: list[str] = field(default_factory=lambda: [""])


def guards_for(number, protocol, work):
    if number in ["0081", "0109", "0115", "0119"]:
        return Guards(ACLS)
    if number in LOGIN_PARTS:
        guards = login((SHARE_LOGIN_PARTS if protocol == "share" else LOGIN_PARTS)[number])
        if (number, protocol) == ("0142", "share"):
            guards.broker.append(REFUSE_AT_ONCE)
        return guards
    return tls(work) if number == "0097" else Guards()


def listener(protocol):
    return [
        f"listener.security.protocol.map=PLAINTEXT:{protocol},CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name=PLAINTEXT",
    ]


def login(parts):
    module = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    users = f'username="tester" password="{PASSWORD}" user_tester="{PASSWORD}";'
    broker = [
        *listener("SASL_PLAINTEXT"),
        "sasl.enabled.mechanisms=PLAIN",
        "sasl.mechanism.inter.broker.protocol=PLAIN",
        f"listener.name.plaintext.plain.sasl.jaas.config={module} {users}",
        "connections.max.reauth.ms=10000",
    ]
    client = {"sasl.mechanism": "PLAIN", "sasl.username": "tester", "sasl.password": PASSWORD}
    client["security.protocol"] = "sasl_plaintext"
    # 0142 asks for three replicas, for which one node of Kafka fails it.
    return Guards(broker, client, flags=["--set", "replication.factor.lenient=true"], parts=parts)


def tls(work):
    def openssl(arguments):
        subprocess.run(["openssl", *arguments.split()], cwd=work, check=True, capture_output=True)

    new = "req -x509 -newkey rsa:2048 -nodes -days 2"
    openssl(f"{new} -subj /CN=authority -keyout ca.key -out ca.pem")
    leaf = "-addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1,DNS:localhost"
    for name in ["broker", "client"]:
        openssl(
            f"{new} -subj /CN={name} -CA ca.pem -CAkey ca.key {leaf} -keyout {name}.key -out {name}.pem"
        )
    for name in ["ca", "client"]:
        openssl(f"x509 -in {name}.pem -outform der -out {name}.der")
    openssl("pkey -in client.key -outform der -out key.der")
    openssl(
        f"pkcs12 -export -inkey client.key -in client.pem -certfile ca.pem -passout pass:{PASSWORD} -out client.p12"
    )
    (work / "store.pem").write_text(
        (work / "broker.key").read_text() + (work / "broker.pem").read_text()
    )
    broker = [*listener("SSL"), "ssl.client.auth=required"]
    for store, name in [("keystore", "store.pem"), ("truststore", "ca.pem")]:
        broker += [f"ssl.{store}.type=PEM", f"ssl.{store}.location={work / name}"]
    files = {"ca": "ca.pem", "certificate": "client.pem", "key": "client.key"}
    client = {f"ssl.{kind}.location": str(work / name) for kind, name in files.items()}
    files = {
        "pkcs": "client.p12",
        "pub_der": "client.der",
        "pub_pem": "client.pem",
        "priv_der": "key.der",
        "priv_pem": "client.key",
        "ca_der": "ca.der",
        "all_cas_pem": "ca.pem",
    }
    variables = {f"SSL_{kind}": str(work / name) for kind, name in files.items()}
    client |= {"security.protocol": "ssl", "ssl.key.password": PASSWORD}
    return Guards(broker, client, variables | {"SSL_password": PASSWORD})
