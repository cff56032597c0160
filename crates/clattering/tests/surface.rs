//! The whole public API, as a program that was written against the first release uses it. A line
//! may be added, but none may be removed or changed.

use std::error::Error as StdError;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clattering::{ActionReport, GroupAction, PartitionChange, ResetTo};
use clattering::{
    Broker, Builder, Error, ErrorKind, Fault, FaultId, Group, GroupProtocol, Member, NewRecord,
    Record, Until,
};

type Outcome<T = ()> = Result<T, Error>;
type Pairs = Vec<(String, String)>;
type Data = Option<Vec<u8>>;

/// Compiles only if each item has its type.
macro_rules! typed {
    ($($item:expr => $kind:ty,)*) => { $(const _: $kind = $item;)* };
}

/// Compiles only if each type has the traits, and can be shared between threads.
macro_rules! having {
    ($($bound:path),*: $($kind:ty),*) => {
        const _: () = {
            const fn check<T: $($bound +)* Debug + Send + Sync + 'static>() {}
            $(check::<$kind>();)*
        };
    };
}

having!(Sized: Broker);
having!(Clone: Fault, Group, Member, NewRecord, Until);
having!(Clone: ActionReport, GroupAction);
having!(Clone, Eq: PartitionChange);
having!(Copy, Eq: ResetTo);
having!(Clone, Default: Builder);
having!(Clone, Eq: Record);
having!(Clone, StdError: Error);
having!(Copy, Eq: ErrorKind, FaultId, GroupProtocol);
having!(From<&'static str>, From<String>, From<&'static [u8]>, From<Vec<u8>>, From<(String, String)>: NewRecord);

typed! {
    Broker::start => fn() -> Outcome<Broker>,
    Broker::builder => fn() -> Builder,
    Broker::id => fn(&Broker) -> i32,
    Broker::bootstrap => fn(&Broker) -> &str,
    Broker::http_address => fn(&Broker) -> Option<std::net::SocketAddr>,
    Broker::stop => fn(&Broker) -> Outcome,
    Broker::restart => fn(&Broker) -> Outcome,
    Broker::reset => fn(&Broker) -> Outcome,
    Broker::advance_clock => fn(&Broker, Duration) -> Outcome,
    Broker::client_settings => fn(&Broker) -> Pairs,
    Broker::consumer_settings => fn(&Broker, &str, GroupProtocol) -> Pairs,
    Broker::create_topic => fn(&Broker, &str, i32) -> Outcome,
    Broker::produce => fn(&Broker, &str, Vec<NewRecord>) -> Outcome,
    Broker::records => fn(&Broker, &str) -> Outcome<Vec<Record>>,
    Broker::group => fn(&Broker, &str) -> Outcome<Group>,
    Broker::wait => fn(&Broker, Until) -> Outcome,
    |it, until| Box::new(it.wait_async(until)) => fn(&Broker, Until) -> Box<dyn Future<Output = Outcome> + Send + '_>,
    Broker::inject => fn(&Broker, Fault) -> Outcome<FaultId>,
    Broker::hits => fn(&Broker, FaultId) -> Outcome<u64>,
    Broker::clear_fault => fn(&Broker, FaultId),
    Broker::clear_faults => fn(&Broker),
    Broker::evict => fn(&Broker, &str, &str) -> Outcome,
    Broker::force_rebalance => fn(&Broker, &str) -> Outcome,

    Builder::topic => fn(Builder, String, i32) -> Builder,
    Builder::port => fn(Builder, u16) -> Builder,
    Builder::set => fn(Builder, String, u64) -> Builder,
    Builder::data_dir => fn(Builder, PathBuf) -> Builder,
    Builder::start => fn(Builder) -> Outcome<Broker>,

    Fault::error => fn(String) -> Fault,
    Fault::disconnect => fn() -> Fault,
    Fault::delay => fn(Duration) -> Fault,
    Fault::versions => fn(String, RangeInclusive<i16>) -> Fault,
    [Fault::api, Fault::topic, Fault::group, Fault::client_id] => [fn(Fault, String) -> Fault; 4],
    Fault::partition => fn(Fault, i32) -> Fault,
    Fault::count => fn(Fault, u64) -> Fault,
    Fault::after_effect => fn(Fault) -> Fault,
    Fault::delayed => fn(Fault, Duration) -> Fault,

    [NewRecord::new, NewRecord::tombstone] => [fn(Vec<u8>) -> NewRecord; 2],
    NewRecord::key => fn(NewRecord, Vec<u8>) -> NewRecord,
    NewRecord::partition => fn(NewRecord, i32) -> NewRecord,
    NewRecord::timestamp => fn(NewRecord, SystemTime) -> NewRecord,
    NewRecord::header => fn(NewRecord, String, Vec<u8>) -> NewRecord,

    |it| (it.partition, it.offset, it.timestamp) => fn(Record) -> (i32, i64, Option<SystemTime>),
    |it| [it.key, it.value] => fn(Record) -> [Data; 2],
    |it| it.headers => fn(Record) -> Vec<(String, Data)>,
    [Record::key_str, Record::value_str] => [fn(&Record) -> Option<&str>; 2],

    |it| (it.state, it.generation, it.lag) => fn(Group) -> (String, i32, Option<i64>),
    |it| it.members => fn(Group) -> Vec<Member>,
    Group::committed => fn(&Group, &str, i32) -> Option<i64>,
    Group::start_offset => fn(&Group, &str, i32) -> Option<i64>,
    |it| it.in_flight => fn(Group) -> Option<i64>,
    |it| (it.member_id, it.client_id, it.instance_id) => fn(Member) -> (String, String, Option<String>),
    |it| it.partitions => fn(Member) -> Vec<(String, i32)>,
    [GroupProtocol::Classic, GroupProtocol::Consumer] => [GroupProtocol; 2],

    Until::stable => fn(String, usize) -> Until,
    Until::caught_up => fn(String) -> Until,
    Until::within => fn(Until, Duration) -> Until,

    Broker::apply => fn(&Broker, GroupAction) -> Outcome<ActionReport>,
    |it, action| Box::new(it.apply_async(action)) => fn(&Broker, GroupAction) -> Box<dyn Future<Output = Outcome<ActionReport>> + Send + '_>,
    [GroupAction::pause, GroupAction::resume] => [fn(String) -> GroupAction; 2],
    GroupAction::reset_offsets => fn(String, ResetTo) -> GroupAction,
    GroupAction::skip => fn(String, String, i32) -> GroupAction,
    [GroupAction::topic, GroupAction::copy_to] => [fn(GroupAction, String) -> GroupAction; 2],
    GroupAction::partitions => fn(GroupAction, String, Vec<i32>) -> GroupAction,
    GroupAction::at_offset => fn(GroupAction, i64) -> GroupAction,
    [GroupAction::dry_run, GroupAction::evict] => [fn(GroupAction) -> GroupAction; 2],
    GroupAction::within => fn(GroupAction, Duration) -> GroupAction,
    [ResetTo::Earliest, ResetTo::Latest, ResetTo::Offset(0), ResetTo::ShiftBy(0)] => [ResetTo; 4],
    ResetTo::Time => fn(SystemTime) -> ResetTo,
    |it| (it.partitions, it.evicted) => fn(ActionReport) -> (Vec<PartitionChange>, Vec<String>),
    |it| it.skipped => fn(ActionReport) -> Option<Record>,
    |it| it.copy => fn(ActionReport) -> Option<(i32, i64)>,
    |it| (it.topic, it.partition) => fn(PartitionChange) -> (String, i32),
    |it| [it.old_offset, it.new_offset] => fn(PartitionChange) -> [Option<i64>; 2],
    |it| it.paused => fn(Group) -> Vec<(String, i32)>,

    ErrorKind::Storage => ErrorKind,
}

#[cfg(feature = "console")]
typed! { Builder::http => fn(Builder) -> Builder, }

#[cfg(feature = "registry")]
typed! { Broker::schema_registry_url => fn(&Broker) -> Option<&str>, }

#[cfg(all(feature = "cluster", feature = "registry"))]
typed! { clattering::Cluster::schema_registry_url => fn(&clattering::Cluster) -> Option<String>, }

#[cfg(feature = "cluster")]
mod cluster {
    use clattering::Cluster;

    use super::*;

    having!(Sized: Cluster);

    typed! {
        Builder::start_cluster => fn(Builder, usize) -> Outcome<Cluster>,
        Cluster::bootstrap => fn(&Cluster) -> &str,
        Cluster::nodes => fn(&Cluster) -> &[Broker],
        Cluster::node => fn(&Cluster, i32) -> Outcome<&Broker>,
        Cluster::start_stopped => fn(&Cluster) -> Outcome,
        Cluster::reset => fn(&Cluster) -> Outcome,
        Cluster::advance_clock => fn(&Cluster, Duration) -> Outcome,
        Cluster::leader => for<'a> fn(&'a Cluster, &str, i32) -> Outcome<&'a Broker>,
        Cluster::coordinator => for<'a> fn(&'a Cluster, &str) -> Outcome<&'a Broker>,
        Cluster::move_leader => fn(&Cluster, &str, i32, i32) -> Outcome,
        [Cluster::move_coordinator, Cluster::move_transaction_coordinator] => [fn(&Cluster, &str, i32) -> Outcome; 2],
        Cluster::apply => fn(&Cluster, GroupAction) -> Outcome<ActionReport>,
        |it, action| Box::new(it.apply_async(action)) => fn(&Cluster, GroupAction) -> Box<dyn Future<Output = Outcome<ActionReport>> + Send + '_>,
        Cluster::wait => fn(&Cluster, Until) -> Outcome,
        |it, until| Box::new(it.wait_async(until)) => fn(&Cluster, Until) -> Box<dyn Future<Output = Outcome> + Send + '_>,
    }
}

#[test]
fn each_failure_keeps_its_kind() {
    fn kind<T: Debug>(outcome: Outcome<T>) -> ErrorKind {
        outcome.unwrap_err().kind()
    }
    let broker = Broker::builder().topic("t", 1).start().unwrap();
    let cleared = broker.inject(Fault::disconnect()).unwrap();
    broker.clear_fault(cleared);
    let missing = [
        kind(broker.records("u")),
        kind(broker.group("g")),
        kind(broker.evict("g", "m")),
        kind(broker.hits(cleared)),
    ];
    assert_eq!(missing, [ErrorKind::NotFound; 4]);
    assert_eq!(kind(broker.create_topic("t", 1)), ErrorKind::AlreadyExists);
    assert_eq!(kind(broker.create_topic("a b", 1)), ErrorKind::Refused);
    assert_eq!(
        kind(broker.wait(Until::caught_up("g").within(Duration::ZERO))),
        ErrorKind::TimedOut
    );
    assert_eq!(kind(Broker::builder().set("num.partitions", "many").start()), ErrorKind::Setup);
    broker.stop().unwrap();
    assert_eq!(kind(broker.records("t")), ErrorKind::Stopped);
}
