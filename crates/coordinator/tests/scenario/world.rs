//! The world is a driver with a virtual clock and a log in memory. At every step it checks that:
//!
//! - each ticket gets one reply, which encodes at its version, as do its error forms;
//! - batches are numbered without gaps, and no reply waits for one that does not exist;
//! - a replay of the log gives the live durable state, and every Stable group as it is;
//! - each rebalance that begins ends once, before the group's next one.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use clattering_coordinator::{
    BatchNumber, Caller, EncodedRecord, Event, GroupConfig, GroupCoordinator, HoldId, Progress,
    Reply, Request, Response, Ticket,
};
use clattering_metadata::Image;
use clattering_protocol::messages::describe_groups_response::DescribedGroup;
use clattering_protocol::messages::{
    DescribeGroupsResponse, GroupId, JoinGroupResponse, ListGroupsRequest, OffsetFetchResponse,
};
use clattering_protocol::{Encodable, ErrorCode, StrBytes};
use clattering_records::Timestamp;

use crate::arguments::{Arguments, text};
use crate::commands::new_topic;
use crate::control;
use crate::partitions::{self, Listed};
use crate::render::{self, Aliases};

const START: Timestamp = Timestamp(1_700_000_000_000);

pub struct World {
    pub config: GroupConfig,
    pub image: Image,
    /// Clients speak no version above this one, unless a command needs it.
    pub newest_version: i16,
    coordinator: GroupCoordinator,
    is_active: bool,
    now: Timestamp,
    numbers: u64,
    log: Vec<EncodedRecord>,
    batches: u64,
    clients: HashMap<String, Client>,
    unanswered: BTreeMap<Ticket, Sent>,
    rebalances: HashMap<GroupId, Event>,
    hold: Option<HoldId>,
    aliases: Aliases,
    output: Vec<String>,
}

/// This holds what a client has been told to send, and what it has received.
pub struct Client {
    pub options: Arguments,
    pub member_id: StrBytes,
    pub generation: i32,
    pub protocol: StrBytes,
    /// This is the client's last assignment, if that named partitions.
    pub told: Listed,
}

struct Sent {
    client: String,
    version: i16,
    write_fails: bool,
}

impl Client {
    pub fn set_options(&mut self, options: &Arguments) {
        self.options = options.over(&self.options);
    }

    fn hear(&mut self, response: &Response, image: &Image) {
        match response {
            Response::Join(join) => self.hear_join(join),
            Response::Sync(sync) if sync.error_code == 0 => {
                self.told = partitions::in_assignment(&sync.assignment).unwrap_or_default();
            }
            Response::ShareHeartbeat(beat) if beat.error_code == 0 => {
                self.generation = beat.member_epoch;
            }
            Response::ConsumerHeartbeat(beat) if beat.error_code == 0 => {
                self.member_id = beat.member_id.clone().unwrap();
                self.generation = beat.member_epoch;
                if let Some(assignment) = &beat.assignment {
                    self.told = render::told(assignment, image);
                }
            }
            _ => {}
        }
    }

    fn hear_join(&mut self, response: &JoinGroupResponse) {
        match ErrorCode::try_from_code(response.error_code) {
            None => {
                self.member_id = response.member_id.clone();
                self.generation = response.generation_id;
                self.protocol = response.protocol_name.clone().unwrap_or_default();
            }
            Some(ErrorCode::MemberIdRequired) => self.member_id = response.member_id.clone(),
            Some(ErrorCode::UnknownMemberId) => self.member_id = StrBytes::default(),
            Some(_) => {}
        }
    }
}

impl World {
    pub fn new(newest_version: i16) -> Self {
        let mut world = Self {
            config: GroupConfig::default(),
            image: Image::default(),
            newest_version,
            coordinator: GroupCoordinator::new(GroupConfig::default(), 0),
            is_active: false,
            now: START,
            numbers: 0,
            log: Vec::new(),
            batches: 0,
            clients: HashMap::new(),
            unanswered: BTreeMap::new(),
            rebalances: HashMap::new(),
            hold: None,
            aliases: Aliases::default(),
            output: Vec::new(),
        };
        world.image.apply(new_topic("t", 3, 0));
        world.loaded();
        world
    }

    pub fn next_number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    pub fn client(&mut self, name: &str) -> &mut Client {
        self.clients.entry(name.into()).or_insert_with(|| Client {
            options: Arguments::default(),
            member_id: StrBytes::default(),
            generation: -1,
            protocol: "range".into(),
            told: Listed::new(),
        })
    }

    pub fn send(&mut self, client: &str, options: &Arguments, version: i16, request: Request) {
        assert_encodes(request.error_response(version, ErrorCode::NotCoordinator), version);
        let caller = Caller {
            is_reconnected: false,
            round_trip: Default::default(),
            subject: None,
            ticket: Ticket(self.next_number()),
            version,
            client_id: options.text("client-id").unwrap_or(text(client)),
            client_host: options.parsed("host").unwrap_or([127, 0, 0, 1].into()),
        };
        let sent = Sent { client: client.into(), version, write_fails: options.has("failing") };
        self.unanswered.insert(caller.ticket, sent);
        self.coordinator.handle(self.now, &self.image, caller, request);
        self.collect();
    }

    pub fn wait(&mut self, span: Duration) {
        let end = self.now + span;
        while let Some(deadline) = self.coordinator.next_deadline().filter(|&next| next <= end) {
            assert!(deadline >= self.now);
            self.now = deadline;
            self.coordinator.advance(deadline, &self.image);
            let heading = format!("at {} ms:", (deadline - START).as_millis());
            self.output.push(heading.clone());
            self.collect();
            self.hide_last_line_if(&heading);
        }
        self.now = end;
    }

    pub fn topics_changed(&mut self) {
        self.coordinator.topics_changed(self.now, &self.image);
        self.collect();
    }

    pub fn expire(&mut self) {
        assert_eq!(self.coordinator.expire(self.now, &self.image, &Default::default()), None);
        self.collect();
    }

    pub fn control(&mut self, command: &str, arguments: &Arguments) {
        let id = GroupId(arguments.text("group").unwrap_or("g".into()));
        let outcome = (self.coordinator.control(self.now, &self.image, &id))
            .and_then(|mut group| control::run(&mut group, &mut self.hold, command, arguments));
        self.collect();
        self.output.extend(outcome.unwrap_or_else(|error| Some(format!("refused: {error}"))));
    }

    pub fn show_pause(&mut self) {
        let pause = self.coordinator.inspect(&self.image, &GroupId("g".into())).unwrap().pause;
        self.output.push(pause.map_or("nothing".into(), |pause| pause.to_string()));
    }

    pub fn set_members_elsewhere(&mut self, members: usize) {
        self.coordinator.set_members_elsewhere(members);
    }

    pub fn unload(&mut self) {
        self.coordinator.unload();
        self.is_active = false;
        self.collect();
        self.rebalances.clear();
        assert!(self.unanswered.is_empty(), "a request was never answered");
        assert_eq!(self.coordinator.next_deadline(), None);
    }

    pub fn replay(&mut self) {
        self.coordinator = self.replica();
        self.batches = 0;
    }

    pub fn loaded(&mut self) {
        self.coordinator.loaded(self.now, &self.image);
        self.is_active = true;
        self.collect();
    }

    pub fn restart(&mut self) {
        self.unload();
        self.replay();
        self.loaded();
    }

    pub fn finish(mut self) {
        self.unload();
    }

    pub fn show_pending(&mut self) {
        let timer = match self.coordinator.next_deadline() {
            Some(deadline) => format!("next timer at {} ms", (deadline - START).as_millis()),
            None => "no timer set".into(),
        };
        self.output.push(format!("{} requests parked, {timer}", self.unanswered.len()));
    }

    pub fn hide_last_line_if(&mut self, part: &str) -> bool {
        self.output.pop_if(|line| line.contains(part)).is_some()
    }

    pub fn take_output(&mut self) -> Vec<String> {
        self.output.drain(..).map(|line| self.aliases.shorten(&line)).collect()
    }

    fn collect(&mut self) {
        let actions = self.coordinator.take_actions();
        self.output.extend(actions.iter().map(|action| format!("action: {action}")));
        let output = self.coordinator.drain();
        if output.records.is_empty() {
            assert_eq!(output.batch, None);
        } else {
            self.batches += 1;
            assert_eq!(output.batch, Some(BatchNumber(self.batches)));
            let max_delay = output.max_delay.as_millis();
            let waits =
                if max_delay > 0 { format!(" (within {max_delay} ms)") } else { String::new() };
            self.output.push(render::batch(self.batches, &output.records) + &waits);
            self.log.extend(output.records);
        }
        output.events.into_iter().for_each(|event| self.observe(event));
        output.replies.into_iter().for_each(|reply| self.deliver(reply));
        self.check_replay();
    }

    fn observe(&mut self, event: Event) {
        self.output.push(format!("log: {event}"));
        let open = self.rebalances.remove(&event.group_id);
        if event.progress == Progress::Began {
            assert_eq!(open, None);
            self.rebalances.insert(event.group_id.clone(), event);
        } else {
            assert_eq!(
                open,
                Some(Event {
                    progress: Progress::Began,
                    dropped: Vec::new(),
                    timing: Default::default(),
                    ..event
                })
            );
        }
    }

    fn deliver(&mut self, Reply { ticket, response, after }: Reply) {
        let sent = self.unanswered.remove(&ticket).expect("a ticket was answered twice");
        assert!(after <= Some(BatchNumber(self.batches)));
        let failed = response.clone().into_error(sent.version, ErrorCode::NotCoordinator);
        assert_encodes(response.clone(), sent.version);
        assert_encodes(failed.clone(), sent.version);
        let response = if sent.write_fails && after.is_some() { failed } else { response };
        let image = self.image.clone();
        self.client(&sent.client).hear(&response, &image);
        self.output.extend(render::reply(&sent.client, &response, after, &image));
    }

    fn replica(&mut self) -> GroupCoordinator {
        let mut replica = GroupCoordinator::new(self.config.clone(), self.next_number());
        for record in &self.log {
            replica.replay(&record.key, record.value.as_deref()).unwrap();
        }
        replica
    }

    fn check_replay(&mut self) {
        let mut replica = self.replica();
        assert_eq!(replica.store(), self.coordinator.store());
        if !self.is_active {
            return;
        }
        replica.loaded(self.now, &self.image);
        replica.drain();
        // A restart ends a hold, and so it starts a rebalance.
        let is_held = |id| self.coordinator.inspect(&self.image, id).unwrap().is_moving_offsets;
        if self.coordinator.group_ids().any(is_held) {
            return;
        }
        let live = describe_all(&mut self.coordinator, self.now, &self.image);
        let replayed = describe_all(&mut replica, self.now, &self.image);
        assert_eq!(live.len(), replayed.len());
        for (live, replayed) in live.iter().zip(&replayed) {
            if matches!(live.group_state.as_str(), "Stable" | "Empty") {
                assert_eq!(live, replayed);
            }
        }
    }
}

fn describe_all(
    coordinator: &mut GroupCoordinator,
    now: Timestamp,
    image: &Image,
) -> Vec<DescribedGroup> {
    let mut ask = |request| {
        let client_host = [127, 0, 0, 1].into();
        let caller = Caller {
            is_reconnected: false,
            round_trip: Default::default(),
            subject: None,
            ticket: Ticket(0),
            version: 5,
            client_id: text(""),
            client_host,
        };
        coordinator.handle(now, image, caller, request);
        coordinator.drain().replies.remove(0).response
    };
    let Response::List(listed) = ask(Request::List(ListGroupsRequest::default())) else { panic!() };
    let described = listed.groups.into_iter().map(|group| {
        let group_id = group.group_id;
        match ask(Request::Describe { group_id, include_authorized_operations: false }) {
            Response::Describe(described) => described,
            other => panic!("{other:?}"),
        }
    });
    described.collect()
}

/// Also checks what the encoder lets pass: a null, or an error, where the version has none.
fn assert_encodes(response: Response, version: i16) {
    fn check(message: &impl Encodable, version: i16) {
        message.encode(&mut Vec::new(), version).unwrap();
    }
    match response {
        Response::Join(join) => {
            assert!(version >= 7 || join.protocol_name.is_some());
            check(&join, version);
        }
        Response::Sync(sync) => check(&sync, version),
        Response::Heartbeat(heartbeat) => check(&heartbeat, version),
        Response::Leave(leave) => check(&leave, version),
        Response::Commit(commit) => check(&commit, version),
        Response::FetchOffsets(group) => {
            assert!(version >= 2 || group.error_code == 0);
            check(&OffsetFetchResponse::default().with_groups(vec![group]), version.max(8));
        }
        Response::Describe(group) => {
            check(&DescribeGroupsResponse::default().with_groups(vec![group]), version);
        }
        Response::ConsumerHeartbeat(beat) => check(&beat, version),
        Response::DescribeConsumer(group) => check(&group, version),
        Response::Delete(result) => check(&result, version),
        Response::DeleteOffsets(results) => check(&results, version),
        Response::ShareHeartbeat(beat) => check(&beat, version),
        Response::DescribeShare(group) => check(&group, version),
        Response::EndTransaction(_) | Response::ShareTopics(_) => {}
        Response::List(list) => check(&list, version),
        Response::Stored => {}
    }
}
