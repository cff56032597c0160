# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/image and engine.sh set the variables.
# Repeats the steps of each of Testcontainers' Kafka modules.

# A Testcontainers module starts a shell that waits for a script. Once it knows the published port,
# it writes that script, which sets the advertised listeners, and then it waits for a line of log.
mapped_port=32768
module_options=(
  --publish "$mapped_port:9092"
  --env CLUSTER_ID=4L6g3nShT-eMCtK--X86sw
  --env 'KAFKA_PROCESS_ROLES=broker,controller'
  --env KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER
  --env KAFKA_CONTROLLER_QUORUM_VOTERS=1@localhost:9094
  --env KAFKA_INTER_BROKER_LISTENER_NAME=BROKER
  --env KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1
)
java_and_dotnet_options=(
  --env KAFKA_NODE_ID=1
  --env KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS=1
  --env KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR=1
  --env KAFKA_TRANSACTION_STATE_LOG_MIN_ISR=1
  --env KAFKA_LOG_FLUSH_INTERVAL_MESSAGES=9223372036854775807
  --env KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS=0
)
module_protocols=KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,BROKER:PLAINTEXT,CONTROLLER:PLAINTEXT

# start_script INTERPRETER OTHER_LISTENERS COMMAND
start_script() {
  printf '#!%s\nexport KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:%s,%s\n%s\n' "$1" "$mapped_port" "$2" "$3"
}

expect_module_start() {
  wait_until "\"$1\"" has_printed stdout "$1"
  is_healthy || fail "the line came before the broker was ready"
  expect_service host "localhost:$mapped_port"
}

# It keeps the image's entry point. TC-0 is what withListener("kafka:19092") adds.
starts_under_testcontainers_java() {
  local script=/tmp/testcontainers_start.sh
  start_container "${module_options[@]}" "${java_and_dotnet_options[@]}" \
    --env "$module_protocols,TC-0:PLAINTEXT" \
    --env KAFKA_LISTENERS=CONTROLLER://0.0.0.0:9094,TC-0://kafka:19092,BROKER://0.0.0.0:9093,PLAINTEXT://0.0.0.0:9092 \
    -- sh -c "$(when_written $script $script)"
  start_script /bin/bash BROKER://kafka:9093,TC-0://kafka:19092 /etc/kafka/docker/run | copy_in $script
  expect_module_start 'Transitioning from RECOVERY to RUNNING'
  expect_service peer kafka:9093
  expect_service peer kafka:19092
}

starts_under_testcontainers_dotnet() {
  local script=/testcontainers.sh
  start_container "${module_options[@]}" "${java_and_dotnet_options[@]}" --env "$module_protocols" \
    --env KAFKA_BROKER_ID=1 --env KAFKA_LISTENERS=PLAINTEXT://:9092,BROKER://:9093,CONTROLLER://:9094 \
    --entrypoint /bin/sh -- -c "$(when_written $script $script)"
  start_script /bin/bash "BROKER://$container_ip:9093," 'exec /etc/kafka/docker/run' | copy_in $script
  expect_module_start 'Transitioning from RECOVERY to RUNNING'
  expect_service peer "$container_ip:9093"
}

# It writes the script from inside, as the image's user.
starts_under_testcontainers_rust() {
  local script=/opt/kafka/testcontainers_start.sh
  start_container "${module_options[@]}" --env "$module_protocols" --env KAFKA_BROKER_ID=1 \
    --env KAFKA_LISTENERS=PLAINTEXT://0.0.0.0:9092,BROKER://0.0.0.0:9093,CONTROLLER://0.0.0.0:9094 \
    --env KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:9092,BROKER://localhost:9092 \
    --entrypoint bash -- -c "$(when_written $script "chmod 755 $script && $script")"
  wait_until "the container" has_started
  start_script '/usr/bin/env bash' BROKER://localhost:9093 /etc/kafka/docker/run |
    in_container sh -c "cat >$script.part && mv $script.part $script"
  expect_module_start 'Kafka Server started'
}

# The modules for Go, Node and Python expect Confluent's image. Their clients use port 9093.
confluent=/etc/confluent/docker
confluent_options=(
  --publish "$mapped_port:9093"
  --env KAFKA_BROKER_ID=1
  --env KAFKA_INTER_BROKER_LISTENER_NAME=BROKER
  --env KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1
  --env KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS=1
  --env KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS=0
)
cluster_id=4L6g3nShT-eMCtK--X86sw

# use_listeners kraft|zookeeper LISTENERS PROTOCOLS: sets `options`. In KRaft mode, the modules name
# the controller by the container's network alias.
use_listeners() {
  options=("${confluent_options[@]}")
  if [[ $1 == kraft ]]; then
    options+=(
      --env "KAFKA_LISTENERS=$2,CONTROLLER://0.0.0.0:9094"
      --env "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=$3,CONTROLLER:PLAINTEXT"
      --env KAFKA_NODE_ID=1 --env 'KAFKA_PROCESS_ROLES=broker,controller' --env "CLUSTER_ID=$cluster_id"
      --env KAFKA_CONTROLLER_QUORUM_VOTERS=1@kafka:9094 --env KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER
    )
  else
    options+=(--env "KAFKA_LISTENERS=$2" --env "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=$3")
  fi
}

# These print lines of a start script.
add_format_step() { echo "echo 'kafka-storage format --ignore-formatted -t $1 -c /etc/kafka/kafka.properties${2-}' >> $confluent/configure"; }
remove_zookeeper_step() { echo "sed -i '/KAFKA_ZOOKEEPER_CONNECT/d' $confluent/configure"; }
skip_checks() { echo "echo '' > $confluent/ensure"; }
start_zookeeper() {
  printf "echo '%s' >> zookeeper.properties\n" clientPort=2181 dataDir=/var/lib/zookeeper/data dataLogDir=/var/lib/zookeeper/log
  echo 'zookeeper-server-start zookeeper.properties &'
}

# A start script goes on after a step that fails, so only the log shows such a failure.
expect_no_failed_step() {
  ! has_printed stderr 'not found|No such file|denied|^kafka-storage:' || fail "a step of the start script failed"
}

# This is version 0.40, which has only KRaft mode.
starts_under_testcontainers_go() {
  local script=/usr/sbin/testcontainers_start.sh listeners=PLAINTEXT://0.0.0.0:9093,BROKER://0.0.0.0:9092 options
  use_listeners kraft $listeners BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT
  start_container "${options[@]}" --env "KAFKA_REST_BOOTSTRAP_SERVERS=$listeners,CONTROLLER://0.0.0.0:9094" \
    --env KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR=1 --env KAFKA_TRANSACTION_STATE_LOG_MIN_ISR=1 \
    --env KAFKA_LOG_FLUSH_INTERVAL_MESSAGES=9223372036854775807 \
    --entrypoint sh -- -c "$(when_written $script "bash $script")"
  {
    start_script /bin/bash BROKER://kafka:9092 "source $confluent/bash-config"
    remove_zookeeper_step
    # shellcheck disable=SC2016 # The container expands this.
    add_format_step '"$(kafka-storage random-uuid)"'
    skip_checks
    printf '%s\n' $confluent/configure $confluent/launch
  } | copy_in $script
  expect_module_start 'Transitioning from RECOVERY to RUNNING'
  expect_service peer kafka:9092
  expect_no_failed_step
  expect "the cluster's id" "Cluster ID: $cluster_id" "$(in_container kafka-cluster cluster-id -b localhost:9092)"
}

# start_python kraft|zookeeper LISTENER PROTOCOL [OPTION VALUE]...: this is version 4.15. It keeps
# the image's entry point, and gives its script to sh.
start_python() {
  local script=/tc-start.sh line='\[KafkaServer id=[0-9]+\] started' options
  use_listeners "$1" "$2://0.0.0.0:9093,BROKER://0.0.0.0:9092" "BROKER:PLAINTEXT,$2:$3"
  start_container "${options[@]}" --env KAFKA_LOG_FLUSH_INTERVAL_MESSAGES=10000000 "${@:4}" \
    -- sh -c "$(when_written $script "sh $script")"
  {
    if [[ $1 == kraft ]]; then
      remove_zookeeper_step
      add_format_step $cluster_id
    else
      start_zookeeper
      echo "export KAFKA_ZOOKEEPER_CONNECT='localhost:2181'"
    fi
    echo "export KAFKA_ADVERTISED_LISTENERS=$2://localhost:$mapped_port,BROKER://\$(hostname -i):9092"
    printf '%s\n' ". $confluent/bash-config" $confluent/configure $confluent/launch
  } | copy_in $script 644
  [[ $1 != kraft ]] || line='Kafka Server started'
  wait_until "\"$line\"" has_printed stdout "$line"
  expect_no_failed_step
  expect_service peer "$container_ip:9092"
}

starts_under_testcontainers_python() {
  start_python "$1" PLAINTEXT PLAINTEXT
  expect_service host "localhost:$mapped_port"
}

expect_login_required() {
  ! client host "$1" "${@:2}" -L -m 1 &>/dev/null || fail "$1 admits a client that has no valid login"
}

# The module's arguments listener_name and security_protocol choose the listener.
starts_under_testcontainers_python_with_sasl() {
  local address=localhost:$mapped_port login=org.apache.kafka.common.security.plain.PlainLoginModule
  start_python kraft CLIENT SASL_PLAINTEXT --env KAFKA_SASL_ENABLED_MECHANISMS=PLAIN \
    --env "KAFKA_LISTENER_NAME_CLIENT_PLAIN_SASL_JAAS_CONFIG=$login required user_alice=\"secret\";"
  expect_service host "$address" "$address" -X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=PLAIN \
    -X sasl.username=alice -X sasl.password=secret
  expect_login_required "$address"
}

# start_node SCRIPT_LINES MORE_ADVERTISED [OPTION VALUE]...: this is version 12.2. It waits for the
# image's health check, and not for a line of log.
start_node() {
  local script=/tmp/testcontainers_start.sh
  start_container "${@:3}" --env KAFKA_ADVERTISED_LISTENERS=BROKER://localhost:9092 \
    --env KAFKA_TRANSACTION_STATE_LOG_MIN_ISR=1 --env KAFKA_LOG_FLUSH_INTERVAL_MESSAGES=9223372036854775807 \
    --env KAFKA_CONFLUENT_SUPPORT_METRICS_ENABLE=false \
    --entrypoint sh -- -c "echo 'Waiting for script...'; $(when_written $script $script)"
  wait_until "the module's first line" has_printed stdout 'Waiting for script'
  need_certificate
  copy_in /etc/kafka/secrets/server.keystore.pfx 644 <"$work/server.pfx"
  copy_in /etc/kafka/secrets/server.truststore.pfx 644 <"$work/server.pfx"
  start_script /bin/bash "BROKER://kafka:9092$2" "$1"$'\n'$confluent/run | copy_in $script 777
  wait_until "the health check" is_healthy
  expect_no_failed_step
}

# starts_under_testcontainers_node MODE: the image's tag selects the mode. A tag from 8.0.0 on gives
# `kraft`, and a lower one `embedded-zookeeper`. withKraft() on a tag below 7.4.0 gives `early-kraft`,
# and withZooKeeper() gives `other-zookeeper`.
starts_under_testcontainers_node() {
  local lines='' options
  use_listeners "${1##*-}" PLAINTEXT://0.0.0.0:9093,BROKER://0.0.0.0:9092 BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT
  case $1 in
    early-kraft) lines=$(skip_checks && remove_zookeeper_step && add_format_step "\"$cluster_id\"") ;;
    embedded-zookeeper) lines=$(skip_checks && start_zookeeper) options+=(--env KAFKA_ZOOKEEPER_CONNECT=localhost:2181) ;;
    other-zookeeper) lines=$(skip_checks) options+=(--env KAFKA_ZOOKEEPER_CONNECT=zookeeper:2181) ;;
  esac
  start_node "$lines" '' "${options[@]}"
  expect_service host "localhost:$mapped_port"
  expect_service peer kafka:9092
}

# This is withSaslSslListener() in KRaft mode.
starts_under_testcontainers_node_with_sasl_ssl() {
  local address=localhost:32769 options login
  use_listeners kraft SECURE://0.0.0.0:9096,PLAINTEXT://0.0.0.0:9093,BROKER://0.0.0.0:9092 \
    BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL
  start_node "$(add_format_step "\"$cluster_id\"" ' --add-scram "SCRAM-SHA-512=[name=app-user,password=userPassword]"')" \
    ",SECURE://$address" "${options[@]}" --publish 32769:9096 --env KAFKA_SSL_PROTOCOL=TLSv1.2 \
    --env KAFKA_SSL_KEYSTORE_LOCATION=/etc/kafka/secrets/server.keystore.pfx --env KAFKA_SSL_KEYSTORE_TYPE=PKCS12 \
    --env KAFKA_SSL_TRUSTSTORE_LOCATION=/etc/kafka/secrets/server.truststore.pfx --env KAFKA_SSL_TRUSTSTORE_TYPE=PKCS12 \
    --env KAFKA_SSL_KEYSTORE_PASSWORD=storepass --env KAFKA_SSL_TRUSTSTORE_PASSWORD=storepass \
    --env KAFKA_SASL_ENABLED_MECHANISMS=SCRAM-SHA-512 \
    --env 'KAFKA_LISTENER_NAME_SECURE_SCRAM-SHA-512_SASL_JAAS_CONFIG=org.apache.kafka.common.security.scram.ScramLoginModule required;'
  login=(-X security.protocol=SASL_SSL -X "ssl.ca.location=$work/cert.pem" -X sasl.mechanism=SCRAM-SHA-512 -X sasl.username=app-user)
  expect_service host $address $address "${login[@]}" -X sasl.password=userPassword
  expect_login_required $address "${login[@]}" -X sasl.password=wrong
  expect_service host "localhost:$mapped_port"
}

check_testcontainers() {
  local mode
  check starts_under_testcontainers_java
  check starts_under_testcontainers_dotnet
  check starts_under_testcontainers_rust
  check starts_under_testcontainers_go
  check starts_under_testcontainers_python zookeeper
  check starts_under_testcontainers_python kraft
  check starts_under_testcontainers_python_with_sasl
  for mode in kraft early-kraft embedded-zookeeper other-zookeeper; do
    check starts_under_testcontainers_node $mode
  done
  check starts_under_testcontainers_node_with_sasl_ssl
}
