# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/image and engine.sh set the variables.
# What scripts/image checks. Each check leaves one container behind, which `check` removes.

# expect WHAT EXPECTED ACTUAL
expect() { [[ $3 == "$2" ]] || fail "$1 should be \"$2\", but is \"$3\""; }

# has_printed stdout|stderr PATTERN
has_printed() { grep -qsE -- "$2" "$work/$1"; }

start_broker() {
  start_container "$@"
  wait_until "the ready line" has_printed stdout '^ready '
}

# client host|peer ADDRESS ARGUMENT...
client() { "on_$1" timeout "$patience_seconds" kcat -q -b "$2" "${@:3}"; }

# expect_service host|peer ADDRESS [ADVERTISED]: a producer and a group work from there.
expect_service() {
  local topic=topic-$RANDOM$RANDOM
  expect "the address advertised at $2" "${3:-$2}" "$(client "$1" "$2" -L -J | jq -r '.brokers[].name')"
  echo "through $2" | client "$1" "$2" -P -t "$topic" || fail "cannot produce through $2"
  expect "the record read through $2" "through $2" \
    "$(client "$1" "$2" -G "$topic" -X auto.offset.reset=earliest -c 1 "$topic")"
}

expect_exit() {
  wait_for_exit
  expect "the exit status" "$1" "$status"
}

expect_clean_stop() {
  kill -TERM "$(first_process)"
  expect_exit 0
  has_printed stderr ' stopped$' || fail "the broker did not log its stop"
}

needs_no_settings() {
  start_broker --publish 9092:9092 --publish 9644:9644
  expect "the exposed ports" "19092/tcp 9092/tcp 9644/tcp" "$(image_config '.ExposedPorts | keys | join(" ")')"
  expect_service host localhost:9092
  expect_service peer kafka:19092 "$container_ip:19092"
  expect "/ready on the host" ready "$(on_host curl -sS --noproxy '*' http://localhost:9644/ready)"
  expect "/ready on the peer" ready "$(on_peer curl -sS --noproxy '*' http://kafka:9644/ready)"
  expect "the presets' warnings" "$(printf 'WARN 0.0.0.0:%s is open beyond this machine and asks for no login\n' 9092 19092)" \
    "$(grep -oE '(WARN|ERROR)[^;]*' "$work/stderr")"
}

is_not_root() {
  start_broker
  expect "the first process" "clattering 1000 1000" "$(ps -o comm=,uid=,gid= "$(first_process)" | xargs)"
}

runs_as_any_user_of_group_0() {
  start_broker --user 54321:0
  expect_service peer "$container_ip:19092"
}

is_healthy_only_with_a_broker() {
  start_container -- sleep 600
  wait_until "the container" has_started
  ! is_healthy || fail "the health check passes with no broker"
  grep -q 'cannot reach HTTP' "$work/health" || fail "the health check did not run: $(<"$work/health")"
  remove_container
  start_broker
  is_healthy || fail "the health check fails: $(<"$work/health")"
}

stops_at_sigterm_and_keeps_its_data() {
  start_broker --volume kept
  echo jackdaw | client peer kafka:19092 -P -t birds
  expect_clean_stop
  remove_container
  start_broker --volume kept
  expect "the record in a new container" jackdaw "$(client peer kafka:19092 -C -t birds -e)"
}

# takes_flags [WORD...]: the words come before the flags.
takes_flags() {
  start_broker --publish 29092:9092 -- "$@" --advertise localhost:29092 --topic birds:3 --ephemeral
  expect "the partitions" 3 "$(client peer kafka:19092 -L -J | jq '.topics[].partitions | length')"
  expect_service host localhost:29092
  expect_clean_stop
}

# ends_with STATUS stdout|stderr PATTERN ARGUMENT...
ends_with() {
  start_container -- "${@:4}"
  expect_exit "$1"
  has_printed "$2" "$3" || fail "nothing on $2 matches $3"
}

keeps_data_where_told() {
  start_broker --env "$1=/var/lib/kafka/data"
  [[ -n $(ls "$rootfs/var/lib/kafka/data") ]] || fail "$1 had no effect"
}

refuses_security_settings() {
  start_container --env KAFKA_LISTENERS=SASL_SSL://:9092 --entrypoint /etc/kafka/docker/run
  expect_exit 1
  has_printed stderr 'needs ssl.keystore.location' || fail "the refusal gives no reason"
  expect "standard output" "" "$(<"$work/stdout")"
}

stops_at_sigterm_under_kafkas_command() {
  start_broker -- /etc/kafka/docker/run
  expect_service peer "$container_ip:19092"
  expect_clean_stop
}

# Clients use a listener from the host if it is advertised on loopback, and else from the peer.
serves_environment() {
  local file=$root/tests/environments/$1 addresses address
  addresses=$(sed -nE 's/^KAFKA_(CFG_)?ADVERTISED_LISTENERS=//p' "$file" | tr , '\n' | sed 's|.*://||')
  [[ -n $addresses ]] || fail "$1 advertises nothing"
  start_broker --env-file "$file"
  for address in $addresses; do
    case $address in
      localhost:* | 127.0.0.1:*)
        publish "${address#*:}" "${address#*:}"
        expect_service host "$address"
        ;;
      *) expect_service peer "$address" ;;
    esac
  done
  is_healthy || fail "the health check fails: $(<"$work/health")"
}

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

when_written() { echo "until [ -f $1 ]; do sleep 0.1; done; $2"; }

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

check() {
  echo "check: $*"
  "$@"
  remove_container
  passed=$((passed + 1))
}

run_checks() {
  local file passed=0
  check needs_no_settings
  check is_not_root
  check runs_as_any_user_of_group_0
  check is_healthy_only_with_a_broker
  check stops_at_sigterm_and_keeps_its_data
  check takes_flags
  check takes_flags serve
  check takes_flags clattering
  check ends_with 0 stdout '^clattering [0-9]' --version
  check ends_with 1 stderr 'cannot reach HTTP' health
  check ends_with 2 stderr '^Usage: clattering' helth
  check ends_with 7 stdout '^a b$' sh -c 'echo "a b"; exit 7'
  check keeps_data_where_told KAFKA_LOG_DIRS
  check keeps_data_where_told KAFKA_LOG_DIR
  check refuses_security_settings
  check stops_at_sigterm_under_kafkas_command
  check starts_under_testcontainers_java
  check starts_under_testcontainers_dotnet
  check starts_under_testcontainers_rust
  for file in "$root"/tests/environments/*.env; do
    check serves_environment "${file##*/}"
  done
  echo "all $passed checks passed"
}
