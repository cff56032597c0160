//! Clients that read nothing, too many partitions and connections, and a slow disk.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use clattering_protocol::messages::*;
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, encode_request};
use clattering_tests::{
    Admin, Broker, Callback, GroupMember, Member, Process, Producer, wait_for, wait_for_shares,
    wait_until,
};

use crate::gauges::{descriptors, load, peak_memory_mb, status, wait_for_log};

#[test]
fn fifty_sockets_that_never_read_their_fetches_harm_nobody() {
    let mut broker = Broker::builder().durable().topic("big", 1).topic("small", 1).start();
    let (mut connection, value) = (Connection::open(broker.address()), "x".repeat(1_000_000));
    (0..60).for_each(|_| assert_eq!(connection.append("big", 0, &[&value]).error_code, 0));
    let mut request = fetch("big", &[(0, 0)]).with_max_bytes(50_000_000);
    request.topics[0].partitions[0].partition_max_bytes = 50_000_000;
    let requests = encode_request(12, &request).repeat(20);
    let flood = |address: &str| {
        let mut deaf: Vec<_> = (0..50).map(|_| Connection::open(address)).collect();
        deaf.iter_mut().for_each(|connection| connection.send_bytes(&requests));
        deaf
    };

    let _deaf = flood(broker.address());
    let started = Instant::now();
    let member = Member::builder(broker.address(), "g").subscribe(&["small"]);
    Producer::new(&broker).fill("small", 0, 0..1000);
    member.wait_for_records(1000);
    assert_eq!(connection.append("big", 0, &[&value]).error_code, 0);
    assert_eq!(Admin::new(&broker).read_all("big").len(), 61);
    let served = started.elapsed();
    drop(member);

    let _deaf = flood(broker.address());
    wait_until("the broker to have done what it can", || load(&broker), |load| *load < 0.1);
    let (peak, started) = (peak_memory_mb(&broker), Instant::now());
    broker.stop();
    let stopped = started.elapsed();
    println!("peak {peak} MB; others were served in {served:.1?}; the stop took {stopped:.1?}");
    assert!(peak < 256 && stopped < Duration::from_secs(3));
}

#[test]
fn with_1024_open_files_it_writes_5000_partitions_and_turns_away_2000_connections() {
    let broker = Broker::builder().durable().through(&["prlimit", "--nofile=1024"]).start();
    let mut connection = Connection::open(broker.address());
    assert_eq!(connection.call(7, &create_topic("wide", 5000)).topics[0].error_code, 0);
    let at_first = descriptors(&broker);
    let write_all = |connection: &mut Connection| {
        let replies =
            connection.call_all(9, (0..5000).map(|index| produce("wide", index, batch(&["v"]))));
        assert!(replies.iter().flat_map(error_codes).all(|code| code == 0));
    };
    write_all(&mut connection);
    let with_files = descriptors(&broker);

    let mut connections: Vec<_> = (0..2000).map(|_| Connection::open(broker.address())).collect();
    let mut served = 0;
    for connection in &mut connections {
        match connection.try_call(0, &ApiVersionsRequest::default()) {
            Ok(_) => served += 1,
            Err(_) => assert!(connection.is_closed(), "a connection is neither served nor refused"),
        }
    }
    assert!((500..1000).contains(&served), "{served} were served");
    wait_for_log(&broker, "the limit on open files");
    write_all(&mut connection);
    let positions: Vec<_> = (0..5000).map(|index| (index, 0)).collect();
    let read = connection.call(12, &fetch("wide", &positions)).responses.remove(0).partitions;
    assert_eq!(read.iter().flat_map(values).count(), 10_000);
    let idle = load(&broker);
    assert!(idle < 0.05, "it uses {idle} of a core while idle");

    drop(connections);
    wait_for("the descriptors", || descriptors(&broker), with_files);
    assert_eq!(connection.call(5, &delete_topic("wide")).responses[0].error_code, 0);
    wait_for("the descriptors", || descriptors(&broker), at_first);
    println!(
        "{served} connections were served; descriptors went {at_first}, {with_files}, {at_first}"
    );
}

#[test]
fn with_syncs_of_two_seconds_no_member_is_evicted_and_queues_are_bounded() {
    const FLOODERS: i32 = 40;
    const FLOOD_TIME: Duration = Duration::from_secs(40);
    let builder = Broker::builder().durable().topic("t", 6).topic("flood", FLOODERS);
    let builder = builder.set("group.consumer.min.session.timeout.ms", "10000");
    let broker = builder.set("group.consumer.session.timeout.ms", "10000").start();
    let join = |protocol| {
        let member = Member::builder(broker.address(), protocol).set("group.protocol", protocol);
        let member = member.set("auto.commit.interval.ms", "500");
        let timeouts: &[_] =
            if protocol == "classic" { &[("session.timeout.ms", "10000")] } else { &[] };
        member.set_all(timeouts).subscribe(&["t"])
    };
    let mut groups = ["classic", "consumer"].map(|protocol| vec![join(protocol), join(protocol)]);
    groups.iter().for_each(|it| wait_for_shares(&[(&it[0], 3), (&it[1], 3)]));
    let mut connection = Connection::open(broker.address());
    (0..6).for_each(|index| assert_eq!(connection.append("t", index, &["first"]).error_code, 0));
    (0..FLOODERS)
        .for_each(|index| assert_eq!(connection.append("flood", index, &["first"]).error_code, 0));

    let mut strace = Command::new("strace");
    strace.args(["-f", "-o", "/dev/null", "-e", "trace=fsync,fdatasync"]);
    strace.args(["-e", "inject=fsync,fdatasync:delay_exit=2s", "-p"]);
    let _slow_syncs = Process::spawn("strace", strace.arg(broker.process().id().to_string()));
    wait_until("strace to attach", || status(&broker, "TracerPid"), |pid| *pid > 0);

    let (is_over, sent) = (AtomicBool::new(false), AtomicUsize::new(0));
    let (started, mut written, mut slowest) = (Instant::now(), 0, Duration::ZERO);
    thread::scope(|scope| {
        for index in 0..FLOODERS {
            let (mut connection, is_over, sent) =
                (Connection::open(broker.address()), &is_over, &sent);
            // Half of the producers send requests that are too small to wait for the memory budget.
            let value = "x".repeat(if index % 2 == 0 { 1_000_000 } else { 10_000 });
            let request =
                encode_request(9, &produce("flood", index, batch(&[&value])).with_acks(0));
            scope.spawn(move || {
                while !is_over.load(Relaxed) && started.elapsed() < 2 * FLOOD_TIME {
                    connection.send_bytes(&request);
                    sent.fetch_add(request.len(), Relaxed);
                }
            });
        }
        groups[0].push(join("classic"));
        groups[1].push(join("consumer"));
        while started.elapsed() < FLOOD_TIME {
            let asked = Instant::now();
            assert_eq!(connection.append("t", written % 6, &["slow"]).error_code, 0);
            (written, slowest) = (written + 1, slowest.max(asked.elapsed()));
        }
        is_over.store(true, Relaxed);
    });
    assert!(slowest >= Duration::from_secs(2), "the syncs were not slow");

    for members in &groups {
        wait_for_shares(&[(&members[0], 2), (&members[1], 2), (&members[2], 2)]);
        let mut callbacks = members.iter().flat_map(GroupMember::callbacks);
        assert!(!callbacks.any(|it| matches!(it, Callback::Lost(_))));
    }
    for group in ["classic", "consumer"] {
        let history = broker.http().json(&format!("GET /api/groups/{group}/rebalances"), "");
        let causes =
            history.as_array().unwrap().iter().map(|it| it["cause"]["kind"].as_str().unwrap());
        let causes: Vec<_> = causes.collect();
        assert!(
            causes.iter().all(|kind| ["member-joined", "member-rejoined"].contains(kind)),
            "{causes:?}"
        );
    }
    let (peak, sent) = (peak_memory_mb(&broker), sent.into_inner() / 1_000_000);
    println!("peak {peak} MB while {sent} MB were sent; the slowest write took {slowest:.1?}");
    assert!(peak < 256 && sent > 2 * peak);
}
