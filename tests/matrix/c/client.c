/* librdkafka, speaking the line protocol of ../README.md. Usage: client BOOTSTRAP */
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdkafka.h>

enum { FOREVER = -1, POLL_MS = 250, TIMEOUT_MS = 30000, MAX_WORDS = 64, MAX_NAMED = 64, TEXT = 256 };

struct member {
    char name[TEXT];
    rd_kafka_t *consumer;
    rd_kafka_share_t *worker; /* In a share group, this replaces the consumer. */
    pthread_t thread;
    atomic_bool leaving;
    bool auto_commits, refuses;
};

static const char *bootstrap;
static struct member members[MAX_NAMED];
static struct {
    char codec[TEXT];
    rd_kafka_t *handle;
} producers[MAX_NAMED];
static rd_kafka_t *admin;
static rd_kafka_queue_t *results;

/* The current command's first error, and the words of its answer. */
static char failure[TEXT];
static FILE *answer;

static bool is(const char *word, const char *other) { return strcmp(word, other) == 0; }

static bool fail(const char *text) {
    if (!*failure) snprintf(failure, sizeof failure, "%s", text);
    return false;
}

static bool check(rd_kafka_resp_err_t code) { return !code || fail(rd_kafka_err2str(code)); }

static bool check_error(const rd_kafka_error_t *error) { return check(rd_kafka_error_code(error)); }

static void delivered(rd_kafka_t *producer, const rd_kafka_message_t *message, void *opaque) {
    (void)producer, (void)opaque;
    check(message->err);
}

/* The settings are pairs of a key and a value, up to a NULL. */
static rd_kafka_conf_t *configure(const char *const *settings) {
    char problem[TEXT];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    bool valid = !rd_kafka_conf_set(conf, "bootstrap.servers", bootstrap, problem, TEXT);
    for (; valid && *settings; settings += 2)
        valid = !rd_kafka_conf_set(conf, settings[0], settings[1], problem, TEXT);
    if (!valid) errx(EXIT_FAILURE, "%s", problem);
    return conf;
}

static rd_kafka_t *open_handle(rd_kafka_type_t type, const char *const *settings) {
    char problem[TEXT];
    rd_kafka_conf_t *conf = configure(settings);
    if (type == RD_KAFKA_PRODUCER) rd_kafka_conf_set_dr_msg_cb(conf, delivered);
    rd_kafka_t *handle = rd_kafka_new(type, conf, problem, TEXT);
    if (!handle) errx(EXIT_FAILURE, "%s", problem);
    return handle;
}

static rd_kafka_topic_partition_list_t *first_partition(const char *topic, int64_t offset) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, topic, 0)->offset = offset;
    return list;
}

static void send_value(rd_kafka_t *producer, const char *topic, int partition, void *value, size_t size) {
    check(rd_kafka_producev(producer, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_PARTITION(partition),
                            RD_KAFKA_V_VALUE(value, size), RD_KAFKA_V_END));
}

static void produce(const char *topic, int partition, const char *codec, char **values) {
    int i = 0;
    while (producers[i].handle && !is(producers[i].codec, codec)) i++;
    if (!producers[i].handle) {
        snprintf(producers[i].codec, TEXT, "%s", codec);
        producers[i].handle = open_handle(RD_KAFKA_PRODUCER, (const char *[]){"compression.type", codec, NULL});
    }
    for (; *values; values++) send_value(producers[i].handle, topic, partition, *values, strlen(*values));
    check(rd_kafka_flush(producers[i].handle, FOREVER));
}

/* librdkafka reads only committed records unless told otherwise. */
static rd_kafka_t *subscribe(const char *group, const char *topic, const char *mode) {
    char protocol[TEXT], assignor[TEXT], instance[TEXT];
    int parts = sscanf(mode, "%255[^:]:%255[^:]:%255s", protocol, assignor, instance);
    bool is_kip_848 = is(protocol, "consumer");
    const char *settings[MAX_WORDS] = {"group.id", group, "auto.offset.reset", "earliest"}, **next = settings + 4;
    if (is_kip_848) *next++ = "group.protocol", *next++ = "consumer";
    if (parts == 1) *next++ = "enable.auto.commit", *next++ = "false";
    if (parts > 1) *next++ = is_kip_848 ? "group.remote.assignor" : "partition.assignment.strategy", *next++ = assignor;
    if (parts > 2) *next++ = "group.instance.id", *next++ = instance;
    rd_kafka_t *consumer = open_handle(RD_KAFKA_CONSUMER, settings);
    rd_kafka_poll_set_consumer(consumer);
    rd_kafka_topic_partition_list_t *topics = first_partition(topic, RD_KAFKA_OFFSET_INVALID);
    check(rd_kafka_subscribe(consumer, topics));
    rd_kafka_topic_partition_list_destroy(topics);
    return consumer;
}

static void *consume(void *argument) {
    struct member *member = argument;
    while (!member->leaving) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(member->consumer, POLL_MS);
        if (!message) continue;
        rd_kafka_resp_err_t code = message->err;
        if (!code) {
            printf("record %s %.*s\n", member->name, (int)message->len, (char *)message->payload);
            if (!member->auto_commits) code = rd_kafka_commit_message(member->consumer, message, false);
        }
        if (code) fprintf(stderr, "%s: %s\n", member->name, rd_kafka_err2str(code));
        rd_kafka_message_destroy(message);
    }
    return NULL;
}

static void *work(void *argument) {
    struct member *member = argument;
    while (!member->leaving) {
        rd_kafka_messages_t *messages = NULL;
        rd_kafka_error_t *error = rd_kafka_share_poll(member->worker, POLL_MS, &messages);
        if (error) fprintf(stderr, "%s: %s\n", member->name, rd_kafka_error_string(error));
        rd_kafka_error_destroy(error);
        if (!messages) continue;
        for (size_t i = 0; i < rd_kafka_messages_count(messages); i++) {
            rd_kafka_message_t *message = rd_kafka_messages_get(messages, i);
            bool is_first = rd_kafka_message_delivery_count(message) == 1;
            printf("record %s %.*s\n", member->name, (int)message->len, (char *)message->payload);
            if (member->refuses)
                rd_kafka_share_acknowledge_type(member->worker, message,
                    is_first ? RD_KAFKA_SHARE_ACKNOWLEDGE_TYPE_RELEASE : RD_KAFKA_SHARE_ACKNOWLEDGE_TYPE_REJECT);
        }
        rd_kafka_messages_destroy(messages);
    }
    return NULL;
}

static void join_share_group(struct member *member, const char *group, const char *topic, bool refuses) {
    char problem[TEXT];
    const char *settings[] = {"group.id", group, refuses ? "share.acknowledgement.mode" : NULL, "explicit", NULL};
    member->worker = rd_kafka_share_consumer_new(configure(settings), problem, TEXT);
    if (!member->worker) errx(EXIT_FAILURE, "%s", problem);
    rd_kafka_topic_partition_list_t *topics = first_partition(topic, RD_KAFKA_OFFSET_INVALID);
    check(rd_kafka_share_subscribe(member->worker, topics));
    rd_kafka_topic_partition_list_destroy(topics);
    member->refuses = refuses;
    pthread_create(&member->thread, NULL, work, member);
}

static struct member *named(const char *name) {
    struct member *member = members;
    while (*member->name && !is(member->name, name)) member++;
    snprintf(member->name, TEXT, "%s", name);
    return member;
}

static void join(struct member *member, const char *group, const char *topic, const char *mode) {
    member->leaving = false;
    if (strstr(mode, "share") == mode) {
        join_share_group(member, group, topic, is(mode, "share-refusing"));
        return;
    }
    member->consumer = subscribe(group, topic, mode);
    member->auto_commits = strchr(mode, ':');
    pthread_create(&member->thread, NULL, consume, member);
}

static void leave(struct member *member) {
    member->leaving = true;
    pthread_join(member->thread, NULL);
    if (member->worker) {
        check_error(rd_kafka_share_consumer_close(member->worker));
        check_error(rd_kafka_share_destroy(member->worker));
        return;
    }
    check(rd_kafka_consumer_close(member->consumer));
    rd_kafka_destroy(member->consumer);
}

static void relay(const char *group, const char *from, const char *to, bool commit) {
    rd_kafka_t *producer = open_handle(RD_KAFKA_PRODUCER, (const char *[]){"transactional.id", group, NULL});
    check_error(rd_kafka_init_transactions(producer, FOREVER));
    rd_kafka_t *consumer = subscribe(group, from, "classic");
    rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer, FOREVER);
    if (check(message->err) && check_error(rd_kafka_begin_transaction(producer))) {
        rd_kafka_topic_partition_list_t *offsets = first_partition(from, message->offset + 1);
        rd_kafka_consumer_group_metadata_t *metadata = rd_kafka_consumer_group_metadata(consumer);
        send_value(producer, to, 0, message->payload, message->len);
        check(rd_kafka_flush(producer, FOREVER));
        check_error(rd_kafka_send_offsets_to_transaction(producer, offsets, metadata, FOREVER));
        check_error((commit ? rd_kafka_commit_transaction : rd_kafka_abort_transaction)(producer, FOREVER));
        rd_kafka_consumer_group_metadata_destroy(metadata);
        rd_kafka_topic_partition_list_destroy(offsets);
    }
    rd_kafka_message_destroy(message);
    check(rd_kafka_consumer_close(consumer));
    rd_kafka_destroy(consumer);
    rd_kafka_destroy(producer);
}

/* Waits for an admin call. Its event lives until the next one; NULL is a failure. */
static rd_kafka_event_t *result(void) {
    static rd_kafka_event_t *event;
    rd_kafka_event_destroy(event);
    event = rd_kafka_queue_poll(results, FOREVER);
    return check(rd_kafka_event_error(event)) ? event : NULL;
}

static void list_metadata(const char *command, const char *topic) {
    const struct rd_kafka_metadata *all;
    if (!check(rd_kafka_metadata(admin, true, NULL, &all, TIMEOUT_MS))) return;
    for (int i = 0; is(command, "brokers") && i < all->broker_cnt; i++)
        fprintf(answer, " %s:%d", all->brokers[i].host, all->brokers[i].port);
    for (int i = 0; i < all->topic_cnt; i++) {
        if (is(command, "topics")) fprintf(answer, " %s", all->topics[i].topic);
        if (topic && is(topic, all->topics[i].topic)) fprintf(answer, " %d", all->topics[i].partition_cnt);
    }
    rd_kafka_metadata_destroy(all);
}

/* A run makes few admin calls, so their arguments are left for the exit to free. */
static void administer(const char *command, char **args) {
    const char *name = args[0];
    rd_kafka_event_t *event;
    size_t count;
    if (is(command, "brokers") || is(command, "topics") || is(command, "partitions")) {
        list_metadata(command, name);
    } else if (is(command, "create-topic")) {
        rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(name, atoi(args[1]), -1, failure, TEXT);
        rd_kafka_CreateTopics(admin, &topic, 1, NULL, results);
        if ((event = result())) check(rd_kafka_topic_result_error(*rd_kafka_CreateTopics_result_topics(event, &count)));
    } else if (is(command, "grow")) {
        rd_kafka_NewPartitions_t *total = rd_kafka_NewPartitions_new(name, atoi(args[1]), failure, TEXT);
        rd_kafka_CreatePartitions(admin, &total, 1, NULL, results);
        if ((event = result()))
            check(rd_kafka_topic_result_error(*rd_kafka_CreatePartitions_result_topics(event, &count)));
    } else if (is(command, "set-config")) {
        rd_kafka_ConfigResource_t *topic = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name);
        rd_kafka_ConfigResource_add_incremental_config(topic, args[1], RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET, args[2]);
        rd_kafka_IncrementalAlterConfigs(admin, &topic, 1, NULL, results);
        if ((event = result()))
            check(rd_kafka_ConfigResource_error(*rd_kafka_IncrementalAlterConfigs_result_resources(event, &count)));
    } else if (is(command, "config")) {
        rd_kafka_ConfigResource_t *topic = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name);
        rd_kafka_DescribeConfigs(admin, &topic, 1, NULL, results);
        if (!(event = result())) return;
        const rd_kafka_ConfigEntry_t **entries =
            rd_kafka_ConfigResource_configs(*rd_kafka_DescribeConfigs_result_resources(event, &count), &count);
        for (size_t i = 0; i < count; i++)
            if (is(rd_kafka_ConfigEntry_name(entries[i]), args[1]))
                fprintf(answer, " %s", rd_kafka_ConfigEntry_value(entries[i]));
    } else if (is(command, "delete-records")) {
        rd_kafka_DeleteRecords_t *records = rd_kafka_DeleteRecords_new(first_partition(name, atoi(args[1])));
        rd_kafka_DeleteRecords(admin, &records, 1, NULL, results);
        if ((event = result())) check(rd_kafka_DeleteRecords_result_offsets(event)->elems->err);
    } else if (is(command, "offsets")) {
        int64_t start, end;
        if (check(rd_kafka_query_watermark_offsets(admin, name, 0, &start, &end, TIMEOUT_MS)))
            fprintf(answer, " %lld %lld", (long long)start, (long long)end);
    } else if (is(command, "groups")) {
        rd_kafka_ListConsumerGroups(admin, NULL, results);
        if (!(event = result())) return;
        const rd_kafka_ConsumerGroupListing_t **groups = rd_kafka_ListConsumerGroups_result_valid(event, &count);
        for (size_t i = 0; i < count; i++) fprintf(answer, " %s", rd_kafka_ConsumerGroupListing_group_id(groups[i]));
    } else if (is(command, "members")) {
        rd_kafka_DescribeConsumerGroups(admin, &name, 1, NULL, results);
        if (!(event = result())) return;
        const rd_kafka_ConsumerGroupDescription_t *group = *rd_kafka_DescribeConsumerGroups_result_groups(event, &count);
        fprintf(answer, " %zu", rd_kafka_ConsumerGroupDescription_member_count(group));
    } else if (is(command, "committed")) {
        rd_kafka_ListConsumerGroupOffsets_t *group =
            rd_kafka_ListConsumerGroupOffsets_new(name, first_partition(args[1], RD_KAFKA_OFFSET_INVALID));
        rd_kafka_ListConsumerGroupOffsets(admin, &group, 1, NULL, results);
        if (!(event = result())) return;
        const rd_kafka_group_result_t *offsets = *rd_kafka_ListConsumerGroupOffsets_result_groups(event, &count);
        if (check_error(rd_kafka_group_result_error(offsets)))
            fprintf(answer, " %lld", (long long)rd_kafka_group_result_partitions(offsets)->elems->offset);
    } else if (is(command, "delete-group")) {
        rd_kafka_DeleteGroup_t *group = rd_kafka_DeleteGroup_new(name);
        rd_kafka_DeleteGroups(admin, &group, 1, NULL, results);
        if ((event = result()))
            check_error(rd_kafka_group_result_error(*rd_kafka_DeleteGroups_result_groups(event, &count)));
    } else if (is(command, "delete-topic")) {
        rd_kafka_DeleteTopic_t *topic = rd_kafka_DeleteTopic_new(name);
        rd_kafka_DeleteTopics(admin, &topic, 1, NULL, results);
        if ((event = result())) check(rd_kafka_topic_result_error(*rd_kafka_DeleteTopics_result_topics(event, &count)));
    } else {
        fail("unknown command");
    }
}

static void run(const char *command, char **args) {
    if (is(command, "version")) fprintf(answer, " %s", rd_kafka_version_str());
    else if (is(command, "produce")) produce(args[0], atoi(args[1]), args[2], args + 3);
    else if (is(command, "join")) join(named(args[0]), args[1], args[2], args[3]);
    else if (is(command, "leave")) leave(named(args[0]));
    else if (is(command, "relay")) relay(args[0], args[1], args[2], is(args[3], "commit"));
    else administer(command, args);
}

int main(int argc, char **argv) {
    if (argc != 2) return EXIT_FAILURE;
    bootstrap = argv[1];
    setvbuf(stdout, NULL, _IOLBF, 0);
    admin = open_handle(RD_KAFKA_PRODUCER, (const char *[]){NULL});
    results = rd_kafka_queue_new(admin);

    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        char *words[MAX_WORDS + 1] = {strtok(line, " \n")}, *text;
        for (int i = 1; i < MAX_WORDS && words[i - 1]; i++) words[i] = strtok(NULL, " \n");
        size_t size;
        answer = open_memstream(&text, &size);
        *failure = '\0';
        run(words[0], words + 1);
        fclose(answer);
        if (*failure) printf("error %s\n", failure);
        else printf("ok%s\n", text);
        free(text);
    }
    return EXIT_SUCCESS;
}
