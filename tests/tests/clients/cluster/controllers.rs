//! Brokers that find one another through controllers.

use std::net::TcpStream;
use std::path::Path;

use clattering_tests::{Admin, Process, Producer, clattering, free_address};

fn spawn(dir: &Path, id: usize, voters: &str, settings: &[String]) -> Process {
    let mut command = clattering();
    command.args(["--http", "off", "--node-id", &id.to_string(), "--data-dir"]);
    command.arg(dir.join(id.to_string()).join("data"));
    command.args(["--set", &format!("controller.quorum.voters={voters}")]);
    command.args(["--set", "controller.listener.names=CONTROLLER"]);
    settings.iter().for_each(|setting| _ = command.args(["--set", setting]));
    Process::spawn(&format!("node {id}"), &mut command)
}

#[test]
fn brokers_form_one_cluster_and_found_no_other_after_the_founder_and_the_controllers_are_wiped() {
    let dir = tempfile::tempdir().unwrap();
    let controllers = [(); 2].map(|()| free_address());
    // The brokers derive their ports for peers, so they get a host that no other test binds.
    let brokers = [(); 3].map(|()| free_address().replace("127.0.0.1", "127.0.0.5"));
    let voters = format!("1@{},2@{}", controllers[0], controllers[1]);
    let controller = |index: usize| {
        let listeners = format!("listeners=CONTROLLER://{}", controllers[index]);
        spawn(dir.path(), 1 + index, &voters, &["process.roles=controller".into(), listeners])
    };
    let broker = |index: usize| {
        let listeners = format!("listeners=PLAINTEXT://{}", brokers[index]);
        let factor = "offsets.topic.replication.factor=3".into();
        spawn(dir.path(), 4 + index, &voters, &["process.roles=broker".into(), listeners, factor])
    };

    let mut running = [0, 1, 2].map(broker);
    let mut registries = [0, 1].map(controller);
    running.iter_mut().for_each(|it| _ = it.wait_for_line("ready "));
    Producer::at(&brokers[0], &[("enable.idempotence", "true")]).fill("t", 0, 0..10);

    registries.iter_mut().for_each(Process::kill);
    let wipe = |id: usize| std::fs::remove_dir_all(dir.path().join(id.to_string())).unwrap();
    [1, 2].into_iter().for_each(wipe);
    let has_founded = |it: &Process| it.stderr().iter().any(|line| line.contains("founding"));
    let founders = Vec::from_iter((0..3).filter(|&index| has_founded(&running[index])));
    let [founder] = founders[..] else { panic!("the founders are {founders:?}") };
    running[founder].kill();
    wipe(4 + founder);
    running[founder] = broker(founder);
    let _registries = [0, 1].map(controller);
    running[founder].wait_for_line("ready ");
    assert!(!has_founded(&running[founder]));
    assert_eq!(Admin::at(&brokers[founder]).read_all("t").len(), 10);
}

/// Node 1 is both a broker and the only controller.
struct OneVoter {
    dir: tempfile::TempDir,
    controller: String,
    brokers: [String; 3],
}

impl OneVoter {
    /// The brokers derive their ports for peers, so `host` must be one that no other test binds.
    fn new(host: &str) -> Self {
        let address = || free_address().replace("127.0.0.1", host);
        let dir = tempfile::tempdir().unwrap();
        Self { dir, controller: address(), brokers: [(); 3].map(|()| address()) }
    }

    fn start(&self, id: usize, secret: &str) -> Process {
        let Self { dir, controller, brokers } = self;
        let (roles, more) = match id {
            1 => ("broker,controller", format!(",CONTROLLER://{controller}")),
            _ => ("broker", String::new()),
        };
        let settings = [
            format!("process.roles={roles}"),
            format!("listeners=PLAINTEXT://{}{more}", brokers[id - 1]),
            format!("cluster.secret={secret}"),
        ];
        let process = spawn(dir.path(), id, &format!("1@{controller}"), &settings);
        process.wait_for_line("ready ");
        process
    }
}

#[test]
fn brokers_join_a_broker_that_is_the_only_controller_and_keep_its_data_when_it_is_wiped() {
    let nodes = OneVoter::new("127.0.0.6");
    let mut running = [1, 2, 3].map(|id| nodes.start(id, "s"));
    Producer::at(&nodes.brokers[2], &[("enable.idempotence", "true")]).fill("t", 0, 0..10);

    running[0].kill();
    std::fs::remove_dir_all(nodes.dir.path().join("1")).unwrap();
    running[0] = nodes.start(1, "s");
    assert_eq!(Admin::at(&nodes.brokers[0]).read_all("t").len(), 10);
}

#[test]
fn a_single_broker_that_gains_a_secret_lets_others_join_only_once_its_data_is_a_seed() {
    let nodes = OneVoter::new("127.0.0.7");
    let mut first = nodes.start(1, "");
    Producer::at(&nodes.brokers[0], &[]).fill("t", 0, 0..10);
    first.terminate();

    first = nodes.start(1, "s");
    assert!(TcpStream::connect(&nodes.controller).is_err());
    first.terminate();
    assert!(first.stderr().iter().any(|line| line.contains("`clattering cluster seed`")));

    let mut seed = clattering();
    seed.args(["cluster", "seed", "--data-dir"]).arg(nodes.dir.path().join("1/data"));
    assert!(seed.output().unwrap().status.success());
    let _running = [1, 2].map(|id| nodes.start(id, "s"));
    assert_eq!(Admin::at(&nodes.brokers[1]).read_all("t").len(), 10);
}

#[test]
fn the_only_controller_runs_alone_if_no_other_broker_could_reach_it() {
    let (dir, controller) = (tempfile::tempdir().unwrap(), free_address());
    let listeners = format!("listeners=PLAINTEXT://127.0.0.1:0,CONTROLLER://{controller}");
    let settings = ["process.roles=broker,controller".into(), "cluster.secret=s".into(), listeners];
    let mut broker = spawn(dir.path(), 1, &format!("1@{controller}"), &settings);
    broker.wait_for_line("ready ");
    broker.terminate();
    assert!(broker.stderr().iter().any(|line| line.contains("this broker runs alone")));
}
