//! The file system of ephemeral brokers on Windows.

use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::Arc;

use clattering_log::*;

use crate::rig::*;

/// Does one random operation, and describes its result.
fn operate(
    fs: &dyn Fs,
    root: &Path,
    open: &mut Vec<Box<dyn File>>,
    random: &mut fastrand::Rng,
) -> io::Result<String> {
    let [dir, other_dir] = [(); 2].map(|()| root.join(["a", "a-1", "a.b"][random.usize(..3)]));
    let [file, other_file] = [(); 2].map(|()| dir.join(["x", "y"][random.usize(..2)]));
    let (position, bytes) = (random.u64(..20), [random.u8(..); 3]);
    let held = random.choice(&*open);
    match (random.u8(..12), held) {
        (0, _) => fs.create_dir(&dir)?,
        (1, _) => fs.remove_dir(&dir)?,
        (2, _) => fs.rename(&dir, &other_dir)?,
        (3, _) => fs.rename(&file, &other_file)?,
        (4, _) => fs.remove_file(&file)?,
        (5, _) => open.push(fs.open(&file)?),
        (6, Some(held)) => held.write_at(&mut [IoSlice::new(&bytes); 2], position)?,
        (7, Some(held)) => held.truncate(position)?,
        (8, Some(held)) => {
            let mut read = [0; 5];
            held.read_at(&mut read, position)?;
            return Ok(format!("{read:?} of {}", held.size()?));
        }
        (9, _) => {
            let mut names = [fs.list(root)?, fs.list(&dir)?];
            names.iter_mut().for_each(|names| names.sort());
            return Ok(format!("{names:?}"));
        }
        _ => open.push(fs.create(&file)?),
    }
    Ok(String::new())
}

#[test]
fn it_behaves_as_the_real_file_system_does_even_for_open_files() {
    for seed in 0..50 {
        let root = tempfile::tempdir().unwrap();
        let temporary = TemporaryFs::default();
        for dir in Vec::from_iter(root.path().ancestors()).into_iter().rev().skip(1) {
            temporary.create_dir(dir).unwrap();
        }
        let [real, temporary] = [&DiskFs::NEVER_SYNCED as &dyn Fs, &temporary].map(|fs| {
            let (mut open, mut random) = (Vec::new(), fastrand::Rng::with_seed(seed));
            let results = (0..150).map(|_| operate(fs, root.path(), &mut open, &mut random));
            Vec::from_iter(results.map(|result| result.map_err(|cause| cause.kind())))
        });
        assert_eq!(temporary, real, "seed {seed}");
    }
}

#[test]
fn a_store_finds_its_records_again_and_keeps_out_a_second_one() {
    let fs = Arc::new(TemporaryFs::default());
    let lock = || DataDir::open(fs.clone(), Path::new("/tmp/data"), &SINGLE, || "id".into());
    let topics = [("con.x", topic_id(1)), ("CON.X", topic_id(2))];

    let store = Store::open(lock().unwrap(), StoreOptions::default()).unwrap();
    for (name, topic) in topics {
        let partition = store.open_partition(name, topic, 0, Role::Data);
        partition.submit(append(batch(name), 1)).unwrap().wait().unwrap();
    }
    assert!(matches!(lock(), Err(DataDirError::Locked(_))));
    store.close().unwrap();

    let store = Store::open(lock().unwrap(), StoreOptions::default()).unwrap();
    for (name, topic) in topics {
        assert_eq!(values(&store.open_partition(name, topic, 0, Role::Data)), [name]);
    }
}
