//! The data directory. Only one process may use it at a time, and only as the node that it belongs
//! to.

pub(crate) mod directories;
pub(crate) mod layout;
mod permissions;
pub(crate) mod reserve;

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::During;
use crate::fs::{read_whole, replace_durably};
use crate::{Fs, StorageError};

/// This version writes data of this format, and reads that of every format up to it.
pub const FORMAT_VERSION: u32 = 2;
const IDENTITY_FILE: &str = "clattering.properties";
const LOCK_FILE: &str = ".lock";

/// Says whether a node runs alone or in a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Single,
    Cluster,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Single => "single",
            Self::Cluster => "cluster",
        })
    }
}

/// Identifies the node that opens a directory.
#[derive(Clone, Debug)]
pub struct Identity {
    pub mode: Mode,
    pub node_id: i32,
    /// `None` accepts whichever id the directory has.
    pub cluster_id: Option<String>,
}

/// Why a directory cannot be used. Each message is one line for the operator.
#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error("the data directory {0:?} is in use by another process")]
    Locked(PathBuf),
    #[error(
        "the data directory {path:?} has format {found}, and this version reads up to format \
         {FORMAT_VERSION}: run a newer Clattering"
    )]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("the data directory {path:?} was made with {setting} {found:?}, not {wanted:?}")]
    Mismatch { path: PathBuf, setting: &'static str, found: String, wanted: String },
    #[error("the data directory {path:?} was made with mode \"{found}\": {}", match found {
        Mode::Single => "`clattering cluster seed` makes it the start of a cluster",
        Mode::Cluster => "start this node with --peers",
    })]
    OtherMode { path: PathBuf, found: Mode },
    #[error(
        "the data directory {0:?} holds partitions but no {IDENTITY_FILE}, so it may be Apache \
         Kafka's: choose another directory"
    )]
    Foreign(PathBuf),
    #[error("{0:?} is no data directory: it has no {IDENTITY_FILE}")]
    Unmarked(PathBuf),
    #[error("the cluster id {0:?} is empty, or has spaces or control characters")]
    BadClusterId(String),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// A data directory, locked until this is dropped.
pub struct DataDir {
    pub(crate) fs: Arc<dyn Fs>,
    path: PathBuf,
    mode: Mode,
    node_id: i32,
    cluster_id: String,
    _lock: Box<dyn Send + Sync>,
}

impl DataDir {
    /// Locks the directory and checks that it belongs to `identity`. A new directory gets an
    /// identity file, with an id from `new_cluster_id` unless the identity has one. A directory of
    /// an earlier format is raised to this one. Other users lose their rights to it. This call blocks.
    pub fn open(
        fs: Arc<dyn Fs>,
        path: &Path,
        identity: &Identity,
        new_cluster_id: impl FnOnce() -> String,
    ) -> Result<Self, DataDirError> {
        create_dirs(&*fs, path)?;
        let lock = lock(&*fs, path)?;
        let cluster_id = match read_whole(&*fs, &path.join(IDENTITY_FILE))? {
            Some(text) => {
                let found = verify(path, &String::from_utf8_lossy(&text), Some(identity))?;
                if found.format < FORMAT_VERSION {
                    write_identity(&*fs, path, found.mode, found.node_id, &found.cluster_id)?;
                }
                found.cluster_id
            }
            None => {
                let cluster_id = identity.cluster_id.clone().unwrap_or_else(new_cluster_id);
                mark(&*fs, path, identity, &cluster_id)?;
                cluster_id
            }
        };
        if let Err(cause) = permissions::restrict(&*fs, path, IDENTITY_FILE) {
            tracing::warn!("other users may still be able to read files in {path:?}: {cause}");
        }
        let Identity { mode, node_id, .. } = *identity;
        Ok(Self { fs, path: path.into(), mode, node_id, cluster_id, _lock: lock })
    }

    /// Locks an existing directory, whichever node it belongs to. This call blocks.
    pub fn open_existing(fs: Arc<dyn Fs>, path: &Path) -> Result<Self, DataDirError> {
        let text = read_whole(&*fs, &path.join(IDENTITY_FILE))?;
        let text = text.ok_or_else(|| DataDirError::Unmarked(path.into()))?;
        let StoredIdentity { mode, node_id, cluster_id, .. } =
            verify(path, &String::from_utf8_lossy(&text), None)?;
        Ok(Self { _lock: lock(&*fs, path)?, fs, path: path.into(), mode, node_id, cluster_id })
    }

    /// Permanently marks the directory as that of a cluster's node. This call blocks.
    pub fn convert_for_cluster(self) -> Result<(), StorageError> {
        write_identity(&*self.fs, &self.path, Mode::Cluster, self.node_id, &self.cluster_id)
    }

    /// Returns whether the file system takes names that differ only in letter case for the same.
    /// This call blocks.
    pub(crate) fn ignores_case(&self) -> Result<bool, StorageError> {
        let path = self.path.join(IDENTITY_FILE.to_ascii_uppercase());
        Ok(crate::fs::if_present(self.fs.open(&path)).during("open", &path)?.is_some())
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn node_id(&self) -> i32 {
        self.node_id
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn cluster_id(&self) -> &str {
        &self.cluster_id
    }
}

fn lock(fs: &dyn Fs, dir: &Path) -> Result<Box<dyn Send + Sync>, DataDirError> {
    let path = dir.join(LOCK_FILE);
    match fs.lock(&path) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            Err(DataDirError::Locked(dir.into()))
        }
        other => Ok(other.during("lock", &path)?),
    }
}

/// Creates a directory and its missing parents durably. This call blocks.
pub fn create_dirs(fs: &dyn Fs, path: &Path) -> Result<(), StorageError> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let mut outcome = fs.create_dir(path);
    if let Some(parent) = parent
        && outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    {
        create_dirs(fs, parent)?;
        outcome = fs.create_dir(path);
    }
    if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
        return Ok(());
    }
    outcome.during("create the directory", path)?;
    let parent = parent.unwrap_or(Path::new("."));
    fs.sync_dir(parent).during("sync", parent)
}

fn mark(
    fs: &dyn Fs,
    dir: &Path,
    identity: &Identity,
    cluster_id: &str,
) -> Result<(), DataDirError> {
    if cluster_id.is_empty() || cluster_id.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err(DataDirError::BadClusterId(cluster_id.into()));
    }
    for name in fs.list(dir).during("list", dir)? {
        if layout::is_partition_name(&name) && layout::owner(fs, &dir.join(name))?.is_some() {
            return Err(DataDirError::Foreign(dir.into()));
        }
    }
    Ok(write_identity(fs, dir, identity.mode, identity.node_id, cluster_id)?)
}

fn write_identity(
    fs: &dyn Fs,
    dir: &Path,
    mode: Mode,
    node_id: i32,
    cluster_id: &str,
) -> Result<(), StorageError> {
    let text = format!(
        "format.version={FORMAT_VERSION}\nmode={mode}\ncluster.id={cluster_id}\nnode.id={node_id}\n"
    );
    replace_durably(fs, &dir.join(IDENTITY_FILE), text.as_bytes())
}

/// This is what an identity file says.
struct StoredIdentity {
    format: u32,
    mode: Mode,
    node_id: i32,
    cluster_id: String,
}

fn verify(
    dir: &Path,
    text: &str,
    identity: Option<&Identity>,
) -> Result<StoredIdentity, DataDirError> {
    let missing = |key| StorageError::damaged(&dir.join(IDENTITY_FILE), format!("no valid {key}"));
    let value = |key: &'static str| layout::field(text, '=', key).ok_or_else(|| missing(key));
    let found = value("format.version")?.parse().map_err(|_| missing("format.version"))?;
    if found > FORMAT_VERSION {
        return Err(DataDirError::NewerFormat { path: dir.into(), found });
    }
    let cluster_id = value("cluster.id")?.to_owned();
    let node_id = value("node.id")?.parse().map_err(|_| missing("node.id"))?;
    let named = value("mode")?;
    let mode = [Mode::Single, Mode::Cluster].into_iter().find(|mode| mode.to_string() == named);
    let mode = mode.ok_or_else(|| missing("mode"))?;
    let stored = StoredIdentity { format: found, mode, node_id, cluster_id };
    let Some(identity) = identity else { return Ok(stored) };
    if mode != identity.mode {
        return Err(DataDirError::OtherMode { path: dir.into(), found: mode });
    }
    for (setting, wanted) in [
        ("node.id", identity.node_id.to_string()),
        ("cluster.id", identity.cluster_id.as_ref().unwrap_or(&stored.cluster_id).clone()),
    ] {
        let found = value(setting)?.to_owned();
        if found != wanted {
            return Err(DataDirError::Mismatch { path: dir.into(), setting, found, wanted });
        }
    }
    Ok(stored)
}
