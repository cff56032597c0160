//! Locking and identifying the data directory.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clattering_log::*;

use crate::rig::*;

const IDENTITY_FILE: &str = "/data/clattering.properties";

fn open(fs: &MemoryFs, identity: &Identity, new_id: &str) -> Result<String, String> {
    let dir = DataDir::open(Arc::new(fs.clone()), Path::new("/data"), identity, || new_id.into());
    dir.map(|dir| dir.cluster_id().to_owned()).map_err(|error| error.to_string())
}

#[test]
fn a_new_directory_keeps_its_cluster_id_through_a_power_loss() {
    let fs = MemoryFs::default();
    assert_eq!(open(&fs, &SINGLE, "first").unwrap(), "first");
    assert_eq!(open(&fs.after_power_loss(|_| 0), &SINGLE, "second").unwrap(), "first");
}

#[test]
fn a_real_directory_is_made_with_its_parents_and_has_one_user_at_a_time() {
    let temp = tempfile::tempdir().unwrap();
    let path = temp.path().join("a/b/c");
    let open = || DataDir::open(Arc::new(DiskFs::DURABLE), &path, &SINGLE, || "id".into());
    let first = open().unwrap();
    let message = open().err().unwrap().to_string();
    assert_eq!(message, format!("the data directory {path:?} is in use by another process"));
    drop(first);
    assert!(open().is_ok());
}

#[test]
fn another_node_is_told_what_differs() {
    let fs = MemoryFs::default();
    open(&fs, &SINGLE, "id").unwrap();
    for (identity, difference) in [
        (Identity { node_id: 2, ..SINGLE }, r#"node.id "1", not "2""#),
        (
            Identity { mode: Mode::Cluster, ..SINGLE },
            r#"mode "single": `clattering cluster seed` makes it the start of a cluster"#,
        ),
        (Identity { cluster_id: Some("x\n".into()), ..SINGLE }, r#"cluster.id "id", not "x\n""#),
    ] {
        let expected = format!(r#"the data directory "/data" was made with {difference}"#);
        assert_eq!(open(&fs, &identity, "new"), Err(expected));
    }
}

#[test]
fn the_identity_file_may_be_retyped_but_not_newer_or_incomplete() {
    let fs = MemoryFs::default();
    open(&fs, &SINGLE, "id").unwrap();
    let reopened_with = |text: &str| {
        write_file(&fs, IDENTITY_FILE, text.as_bytes());
        open(&fs, &SINGLE, "new")
    };
    let retyped = "# note\r\n\r\n Format.Version = 1 \r\nmode=single\r\nnode.id=1\r\ncluster.id=id";
    assert_eq!(reopened_with(retyped).unwrap(), "id");
    assert!(reopened_with("format.version=3").unwrap_err().contains("has format 3"));
    assert!(reopened_with("format.version=1").unwrap_err().contains("no valid cluster.id"));
    assert!(reopened_with("").unwrap_err().contains("no valid format.version"));
}

#[test]
fn a_directory_of_an_earlier_format_is_raised_when_it_is_opened() {
    let fs = MemoryFs::default();
    open(&fs, &SINGLE, "id").unwrap();
    let identity =
        |format| format!("format.version={format}\nmode=single\ncluster.id=id\nnode.id=1\n");
    write_file(&fs, IDENTITY_FILE, identity(1).as_bytes());
    assert_eq!(open(&fs, &SINGLE, "new").unwrap(), "id");
    assert_eq!(read_file(&fs.after_power_loss(|_| 0), IDENTITY_FILE), identity(2).as_bytes());
}

#[test]
fn a_cluster_id_that_would_not_read_back_is_refused() {
    for id in ["", "a b", "a\nnode.id=2"] {
        assert!(open(&MemoryFs::default(), &SINGLE, id).unwrap_err().starts_with("the cluster id"));
    }
}

#[test]
fn lost_and_found_is_ignored_but_partitions_of_unknown_origin_are_refused() {
    let fs = MemoryFs::default();
    ["/data", "/data/lost+found"].iter().for_each(|dir| fs.create_dir(Path::new(dir)).unwrap());
    let rig = Rig::on(fs);
    rig.write(batch("v"));
    let fs = rig.stop();
    fs.remove_file(Path::new(IDENTITY_FILE)).unwrap();
    assert!(open(&fs, &SINGLE, "new").unwrap_err().contains("may be Apache Kafka's"));
}

/// The paths in and below `dir` that the group or others have any right to.
fn shared_paths(dir: &Path) -> Vec<PathBuf> {
    let below = fs::read_dir(dir).into_iter().flatten();
    let mut paths: Vec<_> = below.flat_map(|entry| shared_paths(&entry.unwrap().path())).collect();
    paths.extend((fs::metadata(dir).unwrap().mode() & 0o077 != 0).then(|| dir.to_owned()));
    paths
}

fn share_with_all(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    let below = fs::read_dir(path).into_iter().flatten();
    below.for_each(|entry| share_with_all(&entry.unwrap().path()));
}

fn start_and_write(path: &Path) {
    let dir = DataDir::open(Arc::new(DiskFs::DURABLE), path, &SINGLE, || "id".into());
    let store = Store::open(dir.unwrap(), StoreOptions::default()).unwrap();
    let partition = store.open_partition("t", TOPIC, 0, Role::Data);
    partition.submit(append(batch("v"), 1 << 20)).unwrap().wait().unwrap();
}

#[test]
fn only_the_owner_may_read_a_new_or_an_existing_directory() {
    let temp = tempfile::tempdir().unwrap();
    let path = temp.path().join("data");
    start_and_write(&path);
    assert_eq!(shared_paths(&path), [] as [PathBuf; 0]);
    share_with_all(&path);
    start_and_write(&path);
    assert_eq!(shared_paths(&path), [] as [PathBuf; 0]);
}

#[test]
fn only_the_brokers_files_become_private_in_a_directory_that_holds_others() {
    let temp = tempfile::tempdir().unwrap();
    let (path, other) = (temp.path(), temp.path().join("photos-2024"));
    fs::create_dir(&other).unwrap();
    start_and_write(path);
    share_with_all(path);
    start_and_write(path);
    assert_eq!(shared_paths(path), [&other, path]);
}
