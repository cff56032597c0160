//! These tests check that a coordinator copies the strings that it keeps. A decoded string is a
//! slice of its request, and would keep the whole request in memory.

use std::time::Duration;

use bytes::Bytes;
use clattering_coordinator::{
    Caller, GroupConfig, GroupCoordinator, ProducerIdAndEpoch, Request, Response, Ticket,
    TransactionConfig, TransactionCoordinator, TransactionRequest, TransactionResponse,
};
use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use clattering_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use clattering_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use clattering_protocol::messages::*;
use clattering_records::{ProducerEpoch, ProducerId, Timestamp};

use crate::commands::new_topic;
use crate::partitions::{self, Listed};

const NOW: Timestamp = Timestamp(1_700_000_000_000);

/// Hands out the fields of requests, and can tell which of them are still held.
#[derive(Default)]
struct Lender(Vec<Bytes>);

impl Lender {
    fn bytes(&mut self, bytes: &[u8]) -> Bytes {
        let lent = Bytes::copy_from_slice(bytes);
        self.0.push(lent.clone());
        lent
    }

    fn text(&mut self, text: &str) -> StrBytes {
        StrBytes::from_utf8(self.bytes(text.as_bytes())).unwrap()
    }

    #[track_caller]
    fn assert_none_is_held(&self) {
        let held: Vec<_> = self.0.iter().filter(|lent| !lent.is_unique()).collect();
        assert!(held.is_empty(), "{held:?}");
    }
}

struct Groups {
    coordinator: GroupCoordinator,
    image: Image,
    lender: Lender,
}

impl Groups {
    fn new() -> Self {
        let config = GroupConfig { initial_rebalance_delay: Duration::ZERO, ..Default::default() };
        let (mut coordinator, mut image) = (GroupCoordinator::new(config, 0), Image::default());
        image.apply(new_topic("t", 1, 0));
        coordinator.loaded(NOW, &image);
        Self { coordinator, image, lender: Lender::default() }
    }

    fn ask(&mut self, version: i16, request: impl FnOnce(&mut Lender) -> Request) -> Response {
        let (client_id, client_host) = (self.lender.text("client"), [127, 0, 0, 1].into());
        let caller = Caller {
            is_reconnected: false,
            round_trip: Default::default(),
            subject: None,
            ticket: Ticket(0),
            version,
            client_id,
            client_host,
        };
        self.coordinator.handle(NOW, &self.image, caller, request(&mut self.lender));
        self.coordinator.advance(NOW, &self.image);
        self.coordinator.drain().replies.remove(0).response
    }

    /// Joins as a static member, and returns the member id and the generation.
    fn join(&mut self) -> (String, i32) {
        let Response::Join(joined) = self.ask(9, |it| {
            let protocol = JoinGroupRequestProtocol::default()
                .with_name(it.text("range"))
                .with_metadata(it.bytes(&partitions::subscription(&["t"], Listed::new())));
            let request = JoinGroupRequest::default()
                .with_group_id(it.text("group").into())
                .with_group_instance_id(Some(it.text("classic-instance")))
                .with_session_timeout_ms(10_000)
                .with_rebalance_timeout_ms(10_000)
                .with_protocol_type(it.text("consumer"))
                .with_reason(Some(it.text("reason")));
            Request::Join(request.with_protocols(vec![protocol]))
        }) else {
            panic!("not a join's reply")
        };
        assert_eq!(joined.error_code, 0);
        (joined.member_id.to_string(), joined.generation_id)
    }

    fn form_classic_group(&mut self) {
        let (member, generation) = self.join();
        let synced = self.ask(4, |it| {
            let share = SyncGroupRequestAssignment::default()
                .with_member_id(it.text(&member))
                .with_assignment(it.bytes(&partitions::assignment(partitions::parse("t/0"), None)));
            let request = SyncGroupRequest::default()
                .with_group_id(it.text("group").into())
                .with_member_id(it.text(&member))
                .with_generation_id(generation);
            Request::Sync(request.with_assignments(vec![share]))
        });
        assert!(matches!(synced, Response::Sync(it) if it.error_code == 0));
    }

    fn enter(&mut self) {
        let entered = self.ask(1, |it| {
            let request = ConsumerGroupHeartbeatRequest::default()
                .with_group_id(it.text("group").into())
                .with_member_id(it.text("member"))
                .with_instance_id(Some(it.text("instance")))
                .with_rack_id(Some(it.text("rack")))
                .with_rebalance_timeout_ms(10_000)
                .with_subscribed_topic_names(Some(vec![it.text("t").into()]))
                .with_subscribed_topic_regex(Some(it.text("t.*")))
                .with_server_assignor(Some(it.text("range")));
            Request::ConsumerHeartbeat(request.with_topic_partitions(Some(Vec::new())))
        });
        assert!(matches!(entered, Response::ConsumerHeartbeat(it) if it.error_code == 0));
    }
}

#[test]
fn a_classic_group_keeps_no_part_of_a_request_and_nor_does_its_upgrade() {
    let mut groups = Groups::new();
    groups.form_classic_group();
    groups.lender.assert_none_is_held();
    groups.join();
    groups.lender.assert_none_is_held();
    groups.enter();
    groups.lender.assert_none_is_held();
}

#[test]
fn a_consumer_group_keeps_no_part_of_a_request_of_either_protocol() {
    let mut groups = Groups::new();
    groups.enter();
    groups.lender.assert_none_is_held();
    groups.join();
    groups.lender.assert_none_is_held();
}

#[test]
fn a_plain_or_pending_offset_keeps_no_part_of_its_request() {
    let commit = |it: &mut Lender| {
        let partition =
            OffsetCommitRequestPartition::default().with_committed_metadata(Some(it.text("note")));
        let topic = OffsetCommitRequestTopic::default().with_name(it.text("t").into());
        let request = OffsetCommitRequest::default().with_group_id(it.text("group").into());
        request.with_topics(vec![topic.with_partitions(vec![partition])])
    };
    for producer in [None, Some(ProducerIdAndEpoch { id: ProducerId(1), epoch: ProducerEpoch(0) })]
    {
        let mut groups = Groups::new();
        let reply = groups.ask(9, |it| match producer {
            None => Request::Commit(commit(it)),
            Some(producer) => Request::CommitInTransaction(commit(it), producer),
        });
        assert!(
            matches!(&reply, Response::Commit(it) if it.topics[0].partitions[0].error_code == 0)
        );
        drop(reply);
        groups.lender.assert_none_is_held();
    }
}

#[test]
fn a_transaction_keeps_no_part_of_a_request() {
    let hour = Duration::from_secs(3600);
    let config = TransactionConfig {
        max_timeout: hour,
        id_expiry: hour,
        max_bytes: clattering_coordinator::Limit::none(),
    };
    let (mut coordinator, mut lender) = (TransactionCoordinator::new(config), Lender::default());
    coordinator.loaded(NOW);
    let mut ask = |request| {
        coordinator.handle(NOW, Ticket(0), request);
        coordinator.drain().replies.remove(0).response
    };
    let (id, fresh) = (lender.text("id"), Some(ProducerId(1)));
    let init = TransactionRequest::Init { id, timeout_ms: 1000, expected: None, fresh };
    let TransactionResponse::Continue(producer) = ask(init) else { panic!("it was refused") };
    let (id, partitions) = (lender.text("id"), [(lender.text("t").into(), [0].into())].into());
    let enlist = TransactionRequest::AddPartitions { id, producer, partitions, verify_only: false };
    assert_eq!(ask(enlist), TransactionResponse::Missing(Default::default()));
    lender.assert_none_is_held();
}
