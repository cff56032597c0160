# shellcheck shell=bash
# As much of a container engine as the checks need, for one container at a time. The user, variables,
# volume, entry point and health check all come from the built image.
#
# There are three networks: the host's, which is this shell's, the container's, where it is `kafka`,
# and that of a peer, which stands for another container.

image=localhost/clattering
container_ip=192.0.2.1
patience_seconds=20

storage() {
  buildah --root "${work:?}/storage" --runroot "$work/run" --storage-driver overlay "$@"
}

# image_config FILTER: what jq's FILTER finds in the image's configuration, an item a line.
image_config() {
  [[ -f $work/image.json ]] || storage inspect --type image "$image" >"$work/image.json"
  jq -r ".Docker.config | $1" "$work/image.json"
}

on_host() { "$@"; }
on_peer() { ip netns exec peer "$@"; }

# connect NAME IP: joins the network of on_NAME to the container's.
connect() {
  "on_$1" ip link set lo up
  "on_$1" ip link add eth0 type veth peer name "$1" netns container
  "on_$1" ip address add "$2" peer "$container_ip" dev eth0
  "on_$1" ip link set eth0 up
  ip -netns container address add "$container_ip" peer "$2" dev "$1"
  ip -netns container link set "$1" up
}

set_up_engine() {
  mount -t tmpfs tmpfs "$work"
  mkdir -p /run/netns
  mount -t tmpfs tmpfs /run/netns
  printf '127.0.0.1 localhost\n%s kafka\n' "$container_ip" >"$work/hosts"
  mount --bind "$work/hosts" /etc/hosts
  # Only this namespace gets the name. Start scripts look it up to find the container's address.
  hostname kafka
  ip netns add container
  ip netns add peer
  ip -netns container link set lo up
  connect host 192.0.2.2
  connect peer 192.0.2.3
}

fail() {
  tail -n 20 "$work/stdout" "$work/stderr" >&2 || true
  die "$@"
}

# wait_until WHAT COMMAND...
wait_until() {
  local deadline=$((SECONDS + patience_seconds))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "gave up waiting for $1"
    sleep 0.05
  done
}

is_listening() { [[ -n $(ss -Hltn "sport = $1") ]]; }

# publish HOST_PORT CONTAINER_PORT
publish() {
  socat "TCP4-LISTEN:$1,bind=127.0.0.1,reuseaddr,fork" "TCP4:$container_ip:$2" 2>/dev/null &
  proxies+=($!)
  wait_until "port $1" is_listening "$1"
}

# mount_volume NAME: a new volume starts as a copy of the image's directory.
mount_volume() {
  local path
  path=$(image_config '.Volumes | keys[]')
  [[ -d $work/volume-$1 ]] || cp -a "$rootfs$path" "$work/volume-$1"
  mount --bind "$work/volume-$1" "$rootfs$path"
}

make_root() {
  local file
  container=$(storage from --pull-never "$image")
  rootfs=$(storage mount "$container")
  mount -t tmpfs tmpfs "$rootfs/dev"
  ln -s /proc/self/fd "$rootfs/dev/fd"
  for file in /dev/null /dev/urandom /etc/hosts; do
    touch "$rootfs$file"
    mount --bind "$file" "$rootfs$file"
  done
}

# start_container [OPTION VALUE]... [-- ARGUMENT...]: options as `docker run` has them, except that
# --volume takes only a name and --tmpfs only a path.
start_container() {
  local entrypoint volume=$RANDOM$RANDOM
  tmpfs=
  mapfile -t entrypoint < <(image_config '.Entrypoint[]')
  mapfile -t variables < <(image_config '.Env[]')
  user=$(image_config .User)
  while (($#)) && [[ $1 != -- ]]; do
    case $1 in
      --entrypoint) entrypoint=("$2") ;;
      --env) variables+=("$2") ;;
      --env-file) mapfile -t -O "${#variables[@]}" variables <"$2" ;;
      --publish) publish "${2%:*}" "${2#*:}" ;;
      --tmpfs) tmpfs=$2 ;;
      --user) user=$2 ;;
      --volume) volume=$2 ;;
      *) die "start_container has no option $1" ;;
    esac
    shift 2
  done
  make_root
  mount_volume "$volume"
  [[ -z $tmpfs ]] || mount -t tmpfs tmpfs "$rootfs$tmpfs"
  ip netns exec container env -i "${variables[@]}" unshare --pid --fork --mount-proc \
    --root "$rootfs" --wd "$(image_config .WorkingDir)" --setuid "${user%:*}" --setgid "${user#*:}" \
    -- "${entrypoint[@]}" "${@:2}" >"$work/stdout" 2>"$work/stderr" &
  supervisor=$!
}

# The container's first process, by its id on the host.
first_process() { pgrep --parent "$supervisor"; }

has_started() { first_process >/dev/null && [[ -e /proc/$(first_process)/root/etc/clattering ]]; }
has_ended() { ! kill -0 "$supervisor" 2>/dev/null; }

in_container() {
  env -i "${variables[@]}" nsenter --target "$(first_process)" --net --mount --pid --root --wd \
    --setuid "${user%:*}" --setgid "${user#*:}" -- "$@"
}

# copy_in PATH [MODE]: writes standard input to a file that belongs to root, as `docker cp` does.
copy_in() {
  install -D -m "${2:-755}" /dev/stdin "$rootfs$1.part"
  mv "$rootfs$1.part" "$rootfs$1"
}

is_healthy() {
  local test
  mapfile -t test < <(image_config '.Healthcheck.Test[]')
  [[ ${test[0]} == CMD ]] || die "the image has no health check that runs without a shell"
  in_container "${test[@]:1}" 2>"$work/health"
}

# Sets $status.
wait_for_exit() {
  wait_until "the container to end" has_ended
  status=0
  # shellcheck disable=SC2034 # The checks read it.
  wait "$supervisor" || status=$?
}

remove_container() {
  local proxy
  has_ended || kill -KILL "$(first_process)"
  wait "$supervisor" 2>/dev/null || true
  for proxy in "${proxies[@]}"; do
    stop "$proxy"
  done
  proxies=()
  [[ -z $tmpfs ]] || umount "$rootfs$tmpfs"
  umount "$rootfs"{/dev/null,/dev/urandom,/dev,/etc/hosts,"$(image_config '.Volumes | keys[]')"}
  storage rm "$container" >/dev/null
  rm "$work/stdout" "$work/stderr"
}
