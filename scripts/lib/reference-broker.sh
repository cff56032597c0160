# shellcheck shell=bash
# `scripts/kafka broker`: Apache Kafka on loopback, started and stopped as Clattering is.

# A constant, so that a data directory can be used again.
reference_cluster_id=Y2xhdHRlcmluZy1rYWZrYQ

parse_broker_options() {
  port=9092
  data_dir=
  settings=
  node_id=1
  peers=
  while (($#)); do
    case $1 in
      --port) port=${2-} ;;
      --data-dir) data_dir=${2-} ;;
      --node-id) node_id=${2-} ;;
      --peers) peers=${2-} ;;
      --set)
        [[ ${2-} == ?*=* ]] || die "--set takes KEY=VALUE"
        settings+=${2//\\/\\\\}$'\n'
        ;;
      *) die "unknown option $(printf %q "$1"); broker takes --port N, --data-dir DIR, --set KEY=VALUE, --node-id N and --peers LIST" ;;
    esac
    [[ -n ${2-} ]] || die "$1 needs a value"
    shift 2
  done
  if ! [[ $port =~ ^(0|[1-9][0-9]{0,4})$ ]] || ((port > 65535)); then
    die "--port takes a number up to 65535; 0 picks a free one"
  fi
  local peer='[0-9]+@127\.0\.0\.1:[0-9]+'
  [[ $node_id =~ ^[0-9]+$ ]] || die "--node-id takes a number"
  [[ -z $peers || ($peers =~ ^$peer(,$peer)*$ && ,$peers == *,$node_id@*) ]] ||
    die "--peers takes ID@127.0.0.1:PORT for each node, this one included"
}

# A later line wins: --set can change the defaults, but cannot move the listeners off loopback.
broker_properties() {
  [[ -n $peers ]] || cat <<PROPERTIES
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
PROPERTIES
  cat <<PROPERTIES
$settings
process.roles=broker,controller
node.id=$node_id
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port
advertised.listeners=PLAINTEXT://127.0.0.1:$port
controller.listener.names=CONTROLLER
controller.quorum.voters=${peers:-$node_id@127.0.0.1:$controller_port}
log.dirs=$data_dir
PROPERTIES
}

clean_up_broker() {
  trap '' HUP INT TERM
  [[ -z $broker_pid ]] || stop "$broker_pid"
  rm -rf "$work"
}

broker_failed() {
  grep -Ev '^\[[^]]*\] INFO |^[[:space:]]|^$' "$work/server.log" | tail -n 20 >&2 || true
  die "$1"
}

run_reference_broker() {
  local kafka=${root:?}/scripts/kafka free_ports
  parse_broker_options "$@"
  fetch_jars

  broker_pid=
  work=$(make_temp_dir kafka)
  trap clean_up_broker EXIT
  exit_on_signals

  free_ports=$(java -XX:TieredStopAtLevel=1 "$root/scripts/java/FreePorts.java")
  controller_port=${free_ports% *}
  [[ ,$peers =~ ,$node_id@127\.0\.0\.1:([0-9]+) ]] && controller_port=${BASH_REMATCH[1]}
  ((port)) || port=${free_ports#* }
  data_dir=${data_dir:-$work/data}
  broker_properties >"$work/server.properties"

  "$kafka" storage format --ignore-formatted --cluster-id "$reference_cluster_id" \
    --config "$work/server.properties" >"$work/server.log" 2>&1 ||
    broker_failed "Kafka could not format its data directory"

  "$kafka" server-start "$work/server.properties" >>"$work/server.log" 2>&1 &
  broker_pid=$!
  until grep -q 'Kafka Server started' "$work/server.log"; do
    kill -0 "$broker_pid" 2>/dev/null || broker_failed "Kafka did not start"
    sleep 0.1
  done
  note "Kafka runs as process $broker_pid and logs to $work/server.log"
  echo "ready bootstrap=127.0.0.1:$port"
  wait "$broker_pid" || broker_failed "Kafka ended with status $?"
}
