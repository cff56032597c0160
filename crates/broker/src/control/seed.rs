//! The topics and records that a broker starts with.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use clattering_log::Fs;
use clattering_metadata::Refusal;

use super::{Control, NewRecord, NewTopic};

const MARK_NAME: &str = "seeding";

/// The entries of a seed file, each with the number of its line.
#[derive(Default)]
pub struct Seed(pub Vec<(usize, SeedEntry)>);

pub enum SeedEntry {
    Topic(NewTopic),
    /// A record for the topic with this name.
    Record(String, NewRecord),
}

#[derive(Debug, thiserror::Error)]
pub enum SeedError {
    #[error("line {0} of the seed file: {1}")]
    Line(usize, Refusal),
    #[error("cannot write the records of the seed file: {0}")]
    Write(Refusal),
    #[error("an earlier start wrote only part of the seed to {0:?}; empty that directory")]
    Incomplete(PathBuf),
    #[error("cannot seed the data directory: {0}")]
    Io(#[from] io::Error),
}

/// An empty file that is in the data directory while the seed is applied. It lets the next start
/// tell part of a seed from a whole one. Its methods block.
#[derive(Clone)]
pub(crate) struct SeedMark {
    pub fs: Arc<dyn Fs>,
    pub directory: PathBuf,
}

impl SeedMark {
    pub(crate) fn set(&self) -> Result<(), SeedError> {
        self.fs.create(&self.directory.join(MARK_NAME))?;
        Ok(self.fs.sync_dir(&self.directory)?)
    }

    pub(crate) fn clear(&self) -> Result<(), SeedError> {
        self.fs.remove_file(&self.directory.join(MARK_NAME))?;
        Ok(self.fs.sync_dir(&self.directory)?)
    }

    /// Fails if the mark is set.
    pub(crate) fn check(&self) -> Result<(), SeedError> {
        if self.fs.list(&self.directory)?.iter().any(|name| name == MARK_NAME) {
            return Err(SeedError::Incomplete(self.directory.clone()));
        }
        tracing::info!("the data directory is not new, so the seed file is not applied");
        Ok(())
    }
}

impl Control {
    /// Creates the topics and checks the records, in the file's order. Then it writes the records.
    pub(crate) async fn apply_seed(&self, seed: &Seed) -> Result<(), SeedError> {
        let mut by_topic = BTreeMap::<&str, Vec<NewRecord>>::new();
        for (line, entry) in &seed.0 {
            let outcome = match entry {
                SeedEntry::Topic(topic) => self.create_topic_with(topic).await,
                SeedEntry::Record(topic, record) => {
                    by_topic.entry(topic).or_default().push(record.clone());
                    self.check_record(topic, record).await
                }
            };
            outcome.map_err(|refusal| SeedError::Line(*line, refusal))?;
        }
        for (topic, records) in by_topic {
            self.append(topic, records).await.map_err(SeedError::Write)?;
        }
        Ok(())
    }
}
