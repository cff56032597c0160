//! The commands of a script. A line that starts with `==` begins a new story in a new world, which
//! has the topic `t` with 3 partitions.
//!
//! | Command | Effect |
//! |---|---|
//! | `config delay= max-size= metadata-max= commit-max= retention= interval= assignors= policy=` | Changes the settings of the next load, and restarts |
//! | `client NAME.. OPTIONS` | Sets options for all later requests of these clients |
//! | `stable NAME..` | Forms a group of these clients, led by the first |
//! | `join NAME..` | JoinGroup. It is repeated on MEMBER_ID_REQUIRED unless `once` is given |
//! | `sync NAME..` | SyncGroup. `assign=a:x,b:y` is a leader's assignment |
//! | `heartbeat NAME..` | Heartbeat |
//! | `leave NAME.. instance:ID..` | One LeaveGroup for all |
//! | `commit NAME t/0=5..` | OffsetCommit, or TxnOffsetCommit with `transactional` |
//! | `offsets t/0..` | OffsetFetch, of everything if no partition is named |
//! | `enter NAME..` | ConsumerGroupHeartbeat at epoch 0, with `topics=t` unless `regex=` is given |
//! | `beat NAME..` | ConsumerGroupHeartbeat with only the given fields, or all of them if `full` |
//! | `settle NAME..` | Beats that confirm what each was told, until nothing changes; shows the log and the group |
//! | `inspect` | ConsumerGroupDescribe |
//! | `delete-group`, `delete-offsets t/0..`, `expire` | DeleteGroups, OffsetDelete and the check of retention |
//! | `elsewhere COUNT` | Says how many members the broker's other coordinators have |
//! | `describe`, `list states= types=` | DescribeGroups and ListGroups |
//! | `topic NAME COUNT`, `grow NAME COUNT`, `delete-topic NAME` | Changes the topics; `unnoticed` tells no coordinator |
//! | `wait MS` | Moves the clock from deadline to deadline |
//! | `pending` | Shows the parked requests and the next deadline |
//! | `unload`, `replay`, `loaded` | The steps of a fail-over |
//! | `restart` | All three |
//!
//! The module `control` lists the commands that pause a group and move its offsets, and `share`
//! those of share groups.
//!
//! A client sends the member id and the generation that it last heard, unless `id=` or
//! `generation=` overrules them. `v=` picks the version, and `failing` makes the write fail that
//! the reply waits for. The group is `g`, the session timeout 10 s, the rebalance timeout 30 s.
//!
//! `owns=t/0,1` lists what a member owns, and `ack` says that it owns what it was last told. With
//! `topics=`, a JoinGroup carries a real subscription; `assign=a:t/0,1;b:t/2` is a real assignment.
//! A member of a consumer group has its name as its id, and a session timeout of 45 s.

use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{Assignor, MigrationPolicy};
use clattering_metadata::{Change, Topic};
use clattering_records::TopicId;
use uuid::Uuid;

use crate::arguments::Arguments;
use crate::world::World;
use crate::{requests, share};

/// Runs one command, and returns its output.
pub fn run(world: &mut World, line: &str) -> Vec<String> {
    let mut words = line.split_whitespace();
    let command = words.next().unwrap();
    let arguments = Arguments::parse(words);
    let names = &arguments.words;
    match command {
        "config" => configure(world, &arguments),
        "client" => names.iter().for_each(|name| world.client(name).set_options(&arguments)),
        "stable" => return form_group(world, names),
        "join" => names.iter().for_each(|name| join(world, name, &arguments)),
        "sync" => names.iter().for_each(|name| requests::sync(world, name, &arguments)),
        "heartbeat" => names.iter().for_each(|name| requests::heartbeat(world, name, &arguments)),
        "leave" => requests::leave(world, &arguments),
        "commit" => requests::commit(world, &arguments),
        "offsets" => requests::fetch_offsets(world, &arguments),
        "describe" => requests::describe(world, &arguments),
        "list" => requests::list(world, &arguments),
        "enter" => names.iter().for_each(|name| requests::enter(world, name, &arguments)),
        "beat" => names.iter().for_each(|name| requests::beat(world, name, &arguments)),
        "settle" => return settle(world, names),
        "inspect" => requests::inspect(world, &arguments),
        "delete-group" => requests::delete_group(world, &arguments),
        "delete-offsets" => requests::delete_offsets(world, &arguments),
        "pause" | "resume" | "hold" | "release" | "move" | "awaited" | "evict-awaited" => {
            world.control(command, &arguments);
        }
        "share-join" | "share-beat" | "share-describe" | "share-topics" => {
            share::run(world, command, &arguments);
        }
        "paused" => world.show_pause(),
        "expire" => world.expire(),
        "elsewhere" => world.set_members_elsewhere(names[0].parse().unwrap()),
        "grow" => grow_topic(world, &arguments),
        "topic" | "delete-topic" => change_topic(world, &arguments),
        "wait" => world.wait(Duration::from_millis(names[0].parse().unwrap())),
        "pending" => world.show_pending(),
        "unload" => world.unload(),
        "replay" => world.replay(),
        "loaded" => world.loaded(),
        "restart" => world.restart(),
        _ => panic!("unknown command: {line}"),
    }
    world.take_output()
}

fn configure(world: &mut World, arguments: &Arguments) {
    let config = &mut world.config;
    if let Some(delay) = arguments.parsed("delay") {
        config.initial_rebalance_delay = Duration::from_millis(delay);
    }
    config.commit_max_bytes = arguments.parsed("commit-max").unwrap_or(config.commit_max_bytes);
    config.max_size = arguments.parsed("max-size").unwrap_or(config.max_size);
    config.consumer_max_size = config.max_size;
    Arc::make_mut(&mut config.settings).group_share_max_size = config.max_size;
    config.consumer_heartbeat_interval = arguments.parsed("interval").map(Duration::from_millis);
    if let Some(retention) = arguments.parsed("retention") {
        config.offsets_retention = Duration::from_millis(retention);
    }
    if let Some(names) = arguments.list("assignors") {
        config.assignors = names.into_iter().map(|name| Assignor::named(name).unwrap()).collect();
    }
    if let Some(policy) = arguments.get("policy") {
        config.migration_policy =
            MigrationPolicy { upgrade: policy == "upgrade", downgrade: policy == "downgrade" };
    }
    config.offset_metadata_max_bytes =
        arguments.parsed("metadata-max").unwrap_or(config.offset_metadata_max_bytes);
    world.restart();
}

fn join(world: &mut World, name: &str, arguments: &Arguments) {
    requests::join(world, name, arguments);
    if !arguments.has("once") && world.hide_last_line_if("MemberIdRequired") {
        let id = format!("id={}", world.client(name).member_id);
        requests::join(world, name, &Arguments::parse([id.as_str()].into_iter()).over(arguments));
    }
}

/// Shows only the line that announces the result.
fn form_group(world: &mut World, names: &[String]) -> Vec<String> {
    let shares: Vec<_> = names.iter().map(|name| format!("{name}:for-{name}")).collect();
    let (names, shares) = (names.join(" "), shares.join(","));
    let steps =
        [format!("join {names}"), "wait 100".into(), format!("sync {names} assign={shares}")];
    let output = steps.iter().flat_map(|step| run(world, step));
    output.filter(|line| line.contains("is stable")).collect()
}

fn settle(world: &mut World, names: &[String]) -> Vec<String> {
    let round = format!("beat {} ack", names.join(" "));
    let output: Vec<_> = (0..4).flat_map(|_| run(world, &round)).collect();
    assert!(output.iter().all(|line| !line.contains("<-") || line.contains("beat: ok")));
    let log = output.into_iter().filter(|line| line.starts_with("log:"));
    log.chain(run(world, "inspect")).collect()
}

fn grow_topic(world: &mut World, arguments: &Arguments) {
    let topic = Topic::clone(world.image.topic(&arguments.words[0]).unwrap());
    let partitions = arguments.words[1].parse().unwrap();
    world.image.apply(Change::Topic(Topic { partitions, ..topic }));
    world.topics_changed();
}

fn change_topic(world: &mut World, arguments: &Arguments) {
    let name = arguments.words[0].as_str();
    let change = match arguments.words.get(1) {
        Some(partitions) => new_topic(name, partitions.parse().unwrap(), world.next_number()),
        None => Change::TopicDeleted(world.image.topic(name).unwrap().id),
    };
    world.image.apply(change);
    if !arguments.has("unnoticed") {
        world.topics_changed();
    }
}

pub fn new_topic(name: &str, partitions: i32, number: u64) -> Change {
    let id = TopicId(Uuid::from_u64_pair(1, number));
    Change::Topic(Topic {
        id,
        name: name.into(),
        partitions,
        overrides: Default::default(),
        placement: Default::default(),
    })
}
