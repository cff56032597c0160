//! Deleting topics, using their names again, and sweeping up after them.

use std::path::Path;
use std::sync::{Arc, Mutex};

use clattering_log::*;
use clattering_records::{Offset, TopicId};
use tokio::sync::Notify;

use crate::rig::*;

const SUCCESSOR: TopicId = topic_id(2);

fn write(store: &Store, name: &str, topic: TopicId, value: &str) -> Result<(), WriteError> {
    store.open_partition(name, topic, 0, Role::Data).submit(append(batch(value), 1)).unwrap().wait()
}

#[tokio::test]
async fn deleting_during_a_sync_fails_writes_as_deleted_and_wakes_watchers() {
    let rig = Arc::new(Rig::new());
    let waker = Arc::new(Notify::new());
    let _watch = rig.partition.watch(&waker);
    let gate = SyncGate::on(&rig.fs);
    let syncing = rig.submit(batch("a")).unwrap();
    gate.arrival();
    let queued = rig.submit(batch("b")).unwrap();
    let deleter = rig.clone();
    let deleting = std::thread::spawn(move || deleter.store.delete_topic(TOPIC));

    waker.notified().await;
    assert!(matches!(syncing.durable().await, Err(WriteError::Deleted)));
    assert!(matches!(queued.durable().await, Err(WriteError::Deleted)));
    assert!(matches!(rig.submit(batch("c")), Err(Rejection::Deleted)));
    assert!(matches!(rig.partition.locate(Offset(0), EVERYTHING), Err(ReadError::Deleted)));
    drop(gate);
    deleting.join().unwrap().unwrap();
    assert_eq!(names(&rig.fs, "/data"), ["clattering.properties", "reserve"]);
    assert!(rig.store.partition(TOPIC, 0).is_none());
}

#[test]
fn the_longest_name_can_be_deleted_and_used_again_on_real_files() {
    let temp = tempfile::tempdir().unwrap();
    let dir = DataDir::open(Arc::new(DiskFs::NEVER_SYNCED), temp.path(), &SINGLE, || "id".into());
    let store = Store::open(dir.unwrap(), StoreOptions::default()).unwrap();
    let name = "n".repeat(249);
    for topic in [TOPIC, SUCCESSOR] {
        let partition = store.open_partition(&name, topic, 99_999, Role::Data);
        partition.submit(append(batch("v"), 1)).unwrap().wait().unwrap();
        assert_eq!(values(&partition), ["v"]);
        let owner = temp.path().join(format!("{name}-99999/partition.metadata"));
        assert_eq!(
            std::fs::read_to_string(owner).unwrap(),
            format!("version: 0\ntopic_id: {topic}")
        );
        store.delete_topic(topic).unwrap();
    }
    assert_eq!(
        temp.path().read_dir().unwrap().count(),
        3,
        "the identity, the lock and the reserve"
    );
}

#[test]
fn a_crash_at_any_point_of_a_deletion_leaves_nothing_for_the_next_topic() {
    let rig = Rig::new();
    rig.write(batch("old"));
    let images = Arc::new(Mutex::new(Vec::new()));
    let (fs, taken) = (rig.fs.clone(), images.clone());
    rig.fs.set_hook(move |_, _| {
        taken.lock().unwrap().extend([fs.after_kill(), fs.after_power_loss(|_| 0)]);
        Ok(())
    });
    rig.store.delete_topic(TOPIC).unwrap();
    rig.fs.clear_hook();
    assert!(images.lock().unwrap().len() >= 6);
    for image in images.lock().unwrap().iter() {
        for sweep_first in [true, false] {
            let fs = image.after_kill();
            let store = open_store(&fs, StoreOptions::default());
            let successor = store.open_partition("t", SUCCESSOR, 0, Role::Data);
            assert!(values(&successor).is_empty());
            store.sweep(|topic| sweep_first && topic == TOPIC).unwrap();
            write(&store, "t", SUCCESSOR, "new").unwrap();
            store.sweep(|topic| topic == TOPIC).unwrap();
            assert_eq!(values(&successor), ["new"]);
            assert_eq!(names(&fs, "/data"), ["clattering.properties", "reserve", "t-0"]);
        }
    }
}

#[test]
fn a_name_can_be_used_again_after_a_deletion_that_failed() {
    let rig = Rig::new();
    rig.write(batch("old"));
    fail(&rig.fs, &[Operation::Rename]);
    assert!(rig.store.delete_topic(TOPIC).is_err());
    rig.fs.clear_hook();
    write(&rig.store, "t", SUCCESSOR, "new").unwrap();
    assert_eq!(values(&rig.store.partition(SUCCESSOR, 0).unwrap()), ["new"]);
}

#[test]
fn a_sweep_removes_only_what_is_known_to_be_deleted() {
    let rig = Rig::new();
    rig.write(batch("open"));
    write(&rig.store, "deleted", topic_id(2), "v").unwrap();
    write(&rig.store, "unknown", topic_id(3), "v").unwrap();
    let fs = rig.stop();
    for dir in ["lost+found", "photos-2024", "mine.0.deleted"] {
        fs.create_dir(&Path::new("/data").join(dir)).unwrap();
    }
    write_file(&fs, "/data/notes-1", b"a file");
    let mut expected = names(&fs, "/data");
    expected.retain(|name| name != "deleted-0");
    Rig::on(fs.clone()).store.sweep(|topic| topic != topic_id(3)).unwrap();
    assert_eq!(names(&fs, "/data"), expected);
}

/// As when `T` and `t` meet on a file system that ignores case.
#[test]
fn a_live_topics_directory_is_never_taken_or_removed_by_another() {
    let rig = Rig::new();
    rig.write(batch("mine"));
    assert!(matches!(write(&rig.store, "t", SUCCESSOR, "theirs"), Err(WriteError::Storage(_))));
    rig.store.delete_topic(SUCCESSOR).unwrap();
    assert_eq!(rig.after_power_loss().values(), ["mine"]);
}

#[test]
fn a_name_that_is_a_path_is_never_written() {
    let rig = Rig::new();
    let partition = rig.store.open_partition("../t", SUCCESSOR, 0, Role::Data);
    assert!(matches!(partition.submit(append(batch("v"), 1)), Err(Rejection::Storage(_))));
}

#[test]
fn a_name_can_be_used_again_before_the_old_files_are_removed() {
    let rig = Rig::new();
    rig.write(batch("old"));
    write(&rig.store, "left", topic_id(3), "v").unwrap();
    rig.store.mark_deleted(TOPIC);
    rig.store.mark_deleted(topic_id(3));
    write(&rig.store, "t", SUCCESSOR, "new").unwrap();
    assert_eq!(names(&rig.fs, "/data"), ["clattering.properties", "left-0", "reserve", "t-0"]);

    let fs = rig.stop();
    assert_eq!(names(&fs, "/data"), ["clattering.properties", "reserve", "t-0"]);
    let store = open_store(&fs, StoreOptions::default());
    assert_eq!(values(&store.open_partition("t", SUCCESSOR, 0, Role::Data)), ["new"]);
}

#[test]
fn the_store_finds_out_whether_its_file_system_ignores_case() {
    let ignores_case = |fs| Rig::on(fs).store.ignores_case();
    assert!(!ignores_case(MemoryFs::default()));
    assert!(ignores_case(MemoryFs::default().ignoring_case()));
}
