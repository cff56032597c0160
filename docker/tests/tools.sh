# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/image and engine.sh set the variables.
# Checks the stand-ins for Kafka's tools. The output of kafka-topics is what Kafka 4.4's tool prints.

# expect_tool STATUS PATTERN COMMAND...: PATTERN is a glob for all that the command prints.
expect_tool() {
  local output status=0
  output=$(in_container "${@:3}" 2>&1) || status=$?
  # shellcheck disable=SC2053 # The pattern is a glob.
  [[ $status == "$1" && $output == $2 ]] || fail "${*:3} should exit with $1 and print \"$2\", but gave $status and \"$output\""
}

topics=(kafka-topics --bootstrap-server localhost:9092)
topic_error='Error while executing topic command :'

tools_are_where_other_images_have_them() {
  local directory suffix
  start_broker -- --topic birds
  for directory in '' /opt/kafka/bin/ /usr/bin/ /opt/bitnami/kafka/bin/; do
    for suffix in '' .sh; do
      expect_tool 0 birds "${directory}kafka-topics$suffix" --list --bootstrap-server kafka:19092
      expect_tool 0 'localhost:9092 (id: 1 rack: null isFenced: false) -> (*)' \
        "${directory}kafka-broker-api-versions$suffix" --bootstrap-server=localhost:9092
    done
  done
  expect_tool 0 birds kafka-topics --bootstrap-server=PLAINTEXT://localhost:9092 -list
  expect_tool 0 birds kafka-topics --bootstrap-server 'localhost:1, :9092' --list
  expect_tool 0 'clattering [0-9]*' kafka-broker-api-versions --version
  expect_tool 0 'Cluster ID: ??????????????????????' kafka-cluster.sh cluster-id --bootstrap-server localhost:1,:9092
}

tools_manage_topics() {
  local description
  start_broker
  expect_tool 0 '' "${topics[@]}" --list
  expect_tool 0 'Created topic birds.' "${topics[@]}" --create --topic birds --partitions 2 --replication-factor 1 \
    --config retention.ms=1000 --config=cleanup.policy=compact,delete
  expect_tool 1 "$topic_error Topic 'birds' already exists." "${topics[@]}" --create --topic birds
  expect_tool 0 '' "${topics[@]}" --create --if-not-exists --topic birds
  expect_tool 1 "$topic_error Unknown topic config name: nope" "${topics[@]}" --create --if-not-exists --topic c --config nope=1
  expect_tool 1 "$topic_error Unable to replicate*" "${topics[@]}" --create --topic c --replication-factor 3
  expect_tool 0 $'WARNING: *\nCreated topic a.b.' "${topics[@]}" --create --topic a.b
  expect_tool 0 $'a.b\nbirds' "${topics[@]}" --list --exclude-internal
  expect_tool 0 $'a.b\nbirds' "${topics[@]}" --list --topic birds,a.b
  expect_tool 0 birds "${topics[@]}" --list --topic 'b.*'
  expect_tool 0 '' "${topics[@]}" --list --topic bird
  expect_tool 1 '*invalid regex.' "${topics[@]}" --list --topic '('
  description=$'Topic: birds\tTopicId: ??????????????????????\tPartitionCount: 2\tReplicationFactor: 1\t'
  description+=$'Configs: cleanup.policy=compact,delete,retention.ms=1000\n'
  description+=$(printf '\tTopic: birds\tPartition: %s\tLeader: 1\tReplicas: 1\tIsr: 1\tElr: \tLastKnownElr: \n' 0 1)
  expect_tool 0 "$description" "${topics[@]}" --describe --topic birds
  expect_tool 0 "Topic: a.b*$description" "${topics[@]}" --describe
  expect_tool 1 "$topic_error Topic 'nope' does not exist as expected" "${topics[@]}" --describe --topic nope
  expect_tool 1 "$topic_error Topic 'nope' does not exist as expected" "${topics[@]}" --delete --topic nope
  expect_tool 0 '' "${topics[@]}" --delete --if-exists --topic nope
  expect_tool 0 '' "${topics[@]}" --delete --topic 'a.*'
  expect "the topics that a client sees" 'birds 2' \
    "$(client peer kafka:19092 -L -J | jq -r '.topics[] | "\(.topic) \(.partitions | length)"')"
}

tools_name_what_they_cannot_do() {
  start_container -- sleep 600
  wait_until "the container" has_started
  expect_tool 1 '*zookeeper is not a recognized option*--bootstrap-server*' kafka-topics --zookeeper zookeeper:2181 --list
  expect_tool 1 '*does not support --alter. It supports: --list *' "${topics[@]}" --alter --topic birds
  expect_tool 1 '*exactly one action*' "${topics[@]}"
  expect_tool 1 '*Missing required argument*' "${topics[@]}" --delete
  expect_tool 1 '*--topic needs a value' "${topics[@]}" --create --topic
  expect_tool 1 '*--bootstrap-server must be specified' kafka-topics --list
  expect_tool 1 '*cannot read /nowhere' "${topics[@]}" --list --command-config /nowhere
  expect_tool 1 '*supports only: cub kafka-ready*' cub zk-ready zookeeper:2181 30
  expect_tool 1 '*supports only: nc -z*' nc localhost 9092
  expect_tool 1 '*KRaft mode.' kafka-configs --alter --zookeeper localhost:2181
}

tools_fail_without_a_broker() {
  start_container -- sleep 600
  wait_until "the container" has_started
  echo default.api.timeout.ms=1000 | copy_in /tmp/client.properties
  expect_tool 1 '*Connection refused*' "${topics[@]}" --list --command-config /tmp/client.properties
  expect_tool 1 '*Connection refused*' kafka-cluster cluster-id -b localhost:9092 --config /tmp/client.properties
  expect_tool 1 '*Connection refused*' kafka-broker-api-versions --bootstrap-server localhost:9092
  expect_tool 1 '*Connection refused*' cub kafka-ready -b localhost:9092 1 1
  expect_tool 1 '' nc -z localhost 9092
}

# The broker starts only after the set-up container has found it missing.
tools_wait_for_a_broker() {
  start_container --entrypoint sh -- -c 'kafka-topics --bootstrap-server kafka:19092 --create --topic birds; sleep 600'
  wait_until "the tool to wait" has_printed stderr 'waiting up to 60 s'
  in_container sh -c 'clattering >/dev/null 2>&1 &'
  wait_until "the topic" has_printed stdout '^Created topic birds\.$'
  expect_tool 0 '' cub kafka-ready -b kafka:19092 1 20
  expect_tool 0 '' nc -z localhost 9092
  expect_tool 0 '*succeeded!' nc -vz -w 2 kafka 19092
}

tools_count_brokers() {
  start_container -- env -u CLATTERING_CONFIG -u CLATTERING_HTTP clattering cluster
  wait_until "the container" has_started
  expect_tool 0 '*' cub kafka-ready 3 20 -b localhost:9092
  expect_tool 1 '*expected 4 brokers, but found only 3' cub kafka-ready -b localhost:9092 4 1
  expect "the brokers" 3 "$(in_container kafka-broker-api-versions --bootstrap-server localhost:9092 | grep -c 'id: ')"
  expect_tool 0 'Created topic birds.' "${topics[@]}" --create --topic birds --replication-factor 3
  expect_tool 0 '*ReplicationFactor: 3*Replicas: ?,?,?*' "${topics[@]}" --describe --topic birds
}

tools_log_in() {
  local config=(--command-config /tmp/client.properties) module=org.apache.kafka.common.security.scram.ScramLoginModule
  local tls=(security.protocol=SASL_SSL sasl.mechanism=SCRAM-SHA-512 ssl.truststore.location=/tmp/cert.pem)
  need_certificate
  start_container --env KAFKA_LISTENERS=SASL_SSL://localhost:9092 --env KAFKA_SSL_KEYSTORE_LOCATION=/tmp/server.pem \
    -- sh -c "$(when_written /tmp/server.pem "clattering --user 'alice:se=cr et' --topic birds")"
  copy_in /tmp/cert.pem <"$work/cert.pem"
  cat "$work/key.pem" "$work/cert.pem" | copy_in /tmp/server.pem
  wait_until "the ready line" has_printed stdout '^ready '

  printf '%s \r\n' '# A comment' '' "${tls[@]}" "sasl.jaas.config = $module required \\" "  username=\"alice\" \\" \
    '  password="se=cr et";' | copy_in /tmp/client.properties
  expect_tool 0 birds "${topics[@]}" --list "${config[@]}"
  expect_tool 0 'localhost:9092 -> (*)' kafka-broker-api-versions --bootstrap-server localhost:9092 "${config[@]}"
  expect_tool 0 '' cub kafka-ready -b localhost:9092 -c /tmp/client.properties 1 20
  expect_tool 0 'The broker answers.*' kafka-cluster cluster-id -c /tmp/client.properties -b localhost:9092

  printf '%s\n' "${tls[@]}" | copy_in /tmp/client.properties
  expect_tool 1 '*SASL needs a username*' "${topics[@]}" --list "${config[@]}"
  printf '%s {\n  %s required\n  username=%s\n  password="%s";\n};\n' \
    KafkaServer $module broker other KafkaClient $module alice 'se=cr et' | copy_in /tmp/jaas.conf
  expect_tool 0 birds env KAFKA_OPTS=-Djava.security.auth.login.config=/tmp/jaas.conf "${topics[@]}" --list "${config[@]}"

  printf '%s\n' "${tls[@]}" "sasl.jaas.config=$module required username='alice' password='wrong';" | copy_in /tmp/client.properties
  expect_tool 1 '*SASL_AUTHENTICATION_FAILED*' "${topics[@]}" --list "${config[@]}"
}

tools_read_stores() {
  local config=(--command-config /tmp/client.properties) store=(location=/tmp/server.pfx password=storepass)
  need_certificate
  start_container --env KAFKA_LISTENERS=SSL://localhost:9092 --env KAFKA_SSL_CLIENT_AUTH=required \
    --env KAFKA_SSL_KEYSTORE_LOCATION=/tmp/server.pfx --env KAFKA_SSL_KEYSTORE_PASSWORD=storepass \
    --env KAFKA_SSL_TRUSTSTORE_LOCATION=/tmp/server.pfx --env KAFKA_SSL_TRUSTSTORE_PASSWORD=storepass \
    -- sh -c "$(when_written /tmp/server.pfx 'clattering --topic birds')"
  copy_in /tmp/server.pfx <"$work/server.pfx"
  wait_until "the ready line" has_printed stdout '^ready '
  printf '%s\n' security.protocol=SSL "${store[@]/#/ssl.truststore.}" "${store[@]/#/ssl.keystore.}" | copy_in /tmp/client.properties
  expect_tool 0 birds "${topics[@]}" --list "${config[@]}"
  printf '%s\n' security.protocol=SSL "${store[@]/#/ssl.truststore.}" | copy_in /tmp/client.properties
  expect_tool 1 '*ertificate*' "${topics[@]}" --list "${config[@]}"
}

check_tools() {
  check tools_are_where_other_images_have_them
  check tools_manage_topics
  check tools_name_what_they_cannot_do
  check tools_fail_without_a_broker
  check tools_wait_for_a_broker
  check tools_count_brokers
  check tools_log_in
  check tools_read_stores
}
