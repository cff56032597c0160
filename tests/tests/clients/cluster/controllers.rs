//! Brokers that find one another through separate controllers.

use std::path::Path;

use clattering_tests::{Admin, Process, Producer, clattering, free_address};

fn spawn(dir: &Path, id: usize, voters: &str, settings: &[String]) -> Process {
    let mut command = clattering();
    command.args(["--http", "off", "--node-id", &id.to_string(), "--data-dir"]);
    command.arg(dir.join(id.to_string()));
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
