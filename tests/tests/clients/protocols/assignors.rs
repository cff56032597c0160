//! KIP-848's assignors, which run in the broker.

use clattering_tests::{Broker, Partitions, wait_until};

use super::group::{
    Clients, Group, Mark, Protocol, TOPIC, all_of, assert_no_errors, divides, shares,
    wait_for_error,
};

with_each_client!(the_broker_assigns_as_the_members_ask:
    // Each topic is split on its own, so that partitions with the same number go to the same
    // member.
    range = ("range", [2, 4]),
    uniform = ("uniform", [3, 3]),
);

fn the_broker_assigns_as_the_members_ask(clients: Clients, expected: (&str, [usize; 2])) {
    let (assignor, sizes) = expected;
    let broker = Broker::builder().topic(TOPIC, 3).topic("payments", 3).start();
    let group = Group::new(&broker, Protocol::Kip848);
    let members = group.join_many(clients, 2, &[("group.remote.assignor", assignor)]);
    members.iter().for_each(|member| member.subscribe(&[TOPIC, "payments"]));

    let all = all_of(&[(TOPIC, 3), ("payments", 3)]);
    let as_expected = |shares: &Vec<Partitions>| {
        divides(shares, &all)
            && sizes.contains(&shares[0].len())
            && (assignor != "range" || shares.iter().all(keeps_equal_numbers_together))
    };
    wait_until(&format!("the shares of {assignor}"), || shares(&members), as_expected);
    group.assert_delivers(&members);

    for client in clients.each() {
        let stranger = group.join(client, &[("group.remote.assignor", "lottery")]);
        wait_for_error(&stranger, "UnsupportedAssignor");
    }
    assert_no_errors(&members);
}

fn keeps_equal_numbers_together(share: &Partitions) -> bool {
    share.iter().all(|(_, number)| share.iter().filter(|(_, other)| other == number).count() == 2)
}

with_each_client!(an_eleventh_member_moves_nine_of_a_hundred_partitions: uniform = "uniform");

fn an_eleventh_member_moves_nine_of_a_hundred_partitions(clients: Clients, assignor: &str) {
    let topics = [(TOPIC, 100)];
    let broker = Broker::builder().topic(TOPIC, 100).start();
    let group = Group::new(&broker, Protocol::Kip848);
    // librdkafka's statistics on so many partitions would keep a core busy.
    let settings = [("group.remote.assignor", assignor), ("statistics.interval.ms", "0")];
    let mut members = group.join_many(clients, 10, &settings);
    group.settle(&members, &topics);
    let marks = Vec::from_iter(members.iter().map(Mark::new));

    // At least one of two members has a partition to give up, so stalling both holds the rebalance
    // open.
    members[..2].iter().for_each(|member| member.stall());
    members.push(group.join(clients.nth(10), &settings));
    let taken = |shares: &Vec<Partitions>| {
        let givers = shares[2..10].iter().filter(|share| share.len() == 9).count();
        givers >= 7 && shares[10].len() == givers
    };
    wait_until("the others to give their partitions", || shares(&members), taken);
    group.assert_delivers(&members[2..]);
    assert!(members[10].owned().len() < 9, "a stalled member's partition was given away");

    members[..2].iter().for_each(|member| member.poll_again());
    group.settle(&members, &topics);
    let moved = marks.iter().zip(&members).flat_map(|(mark, member)| mark.given_up(member));
    let moved = Partitions::from_iter(moved);
    assert_eq!((moved.len(), &moved), (9, &members[10].owned()));
    for (mark, member) in marks.iter().zip(&members) {
        assert_eq!(member.owned(), &mark.owned - &moved);
    }
    assert_no_errors(&members);
}
