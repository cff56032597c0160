# shellcheck shell=bash
# A server.properties that is mounted where another Kafka image reads it replaces the presets. If
# the broker ignored such a file, it would also ignore any security that the file asks for.

if [[ ${CLATTERING_CONFIG-} == /etc/clattering/server.properties ]]; then
  for mounted in {/mnt/shared,/bitnami/kafka,/opt/bitnami/kafka,/opt/kafka}/config/server.properties; do
    # A directory that cannot be searched may hide the file, so the broker must try it and fail.
    if [[ -e $mounted || (-d ${mounted%/*} && ! -x ${mounted%/*}) ]]; then
      export CLATTERING_CONFIG=$mounted
      break
    fi
  done
fi
