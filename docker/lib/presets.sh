# shellcheck shell=bash
# Replaces the image's presets if the container is set up for another Kafka image.

presets=/etc/clattering/server.properties

# If the broker ignored a mounted server.properties, it would also ignore any security that the file
# asks for. A directory that cannot be searched may hide such a file, so the broker must try it and fail.
for mounted in ${KAFKA_MOUNTED_CONF_DIR:+"$KAFKA_MOUNTED_CONF_DIR/server.properties"} \
  {/mnt/shared,/bitnami/kafka,/opt/bitnami/kafka,/opt/kafka}/config/server.properties \
  /opt/bitnami/kafka/conf/server.properties; do
  if [[ ${CLATTERING_CONFIG-} == "$presets" && (-e $mounted || (-d ${mounted%/*} && ! -x ${mounted%/*})) ]]; then
    export CLATTERING_CONFIG=$mounted
  fi
done

# Bitnami's default listener serves other containers on 9092, where the presets advertise localhost.
if [[ ${CLATTERING_CONFIG-} == "$presets" && -n ${ALLOW_PLAINTEXT_LISTENER-} ]] &&
  ! [[ "${!KAFKA_*} " =~ _(LISTENERS|HOST_NAME|ADVERTISED_PORT)\  ]]; then
  export KAFKA_CFG_LISTENERS=PLAINTEXT://:9092
fi

# The data must be in the volume that a compose file mounts for the other image, or it would be lost
# with the container. Each pair is a mount point and the data directory in it.
if [[ -z ${KAFKA_LOG_DIR-} && ! -e /var/lib/clattering/clattering.properties ]]; then
  for pair in /var/lib/kafka{/data,}:/var/lib/kafka/data /bitnami{/kafka/data,/kafka,}:/bitnami/kafka/data /kafka:/kafka/data; do
    if mountpoint -q "${pair%:*}"; then
      export KAFKA_LOG_DIR=${pair#*:}
      break
    fi
  done
fi
