//! A saved [`LogState`], which spares recovery from reading the batches that it covers.
//!
//! It covers only synced bytes, and no file that it names is removed or replaced until a newer
//! checkpoint or the log start says so durably. So any checkpoint that is whole is true, and an old
//! one merely leaves more to read. That is why there is no clean-shutdown marker.

use std::path::Path;
use std::sync::Arc;

use clattering_records::{LeaderEpoch, Offset};

use crate::error::During;
use crate::fs::checksummed_file::{self, Decoder, Encoder};
use crate::fs::write_whole;
use crate::log_state::LogState;
use crate::producers::Producers;
use crate::producers::forgotten::ForgottenProducers;
use crate::producers::transactions::Transactions;
use crate::segment::Segment;
use crate::segment::index::Index;
use crate::{Fs, StorageError};

pub(crate) const FILE: &str = "checkpoint";
const TAG: &[u8; 8] = b"CLTCKP03";

pub(crate) fn encode(log: &LogState) -> Vec<u8> {
    let mut out = Encoder::new(TAG);
    out.put_list(log.segments.iter(), |out, segment| segment.encode(out));
    log.segments.last().and_then(|last| last.index.clone()).unwrap_or_default().encode(&mut out);
    out.put_list(log.epochs.iter(), |out, (epoch, start)| out.put([epoch.0.into(), start.0]));
    log.producers.encode(&mut out);
    log.transactions.encode(&mut out);
    out.put([log.clean_end.0]);
    log.forgotten.encode(&mut out);
    out.finish()
}

/// Replaces the checkpoint. Without `sync`, a power loss may destroy it, which only makes recovery
/// longer.
pub(crate) fn save(
    fs: &dyn Fs,
    dir: &Path,
    encoded: &[u8],
    sync: bool,
) -> Result<(), StorageError> {
    let path = dir.join(FILE);
    let temporary = path.with_extension("tmp");
    let file = write_whole(fs, &temporary, encoded)?;
    if sync {
        file.sync().during("sync", &temporary)?;
    }
    fs.rename(&temporary, &path).during("rename", &temporary)
}

pub(crate) fn load(fs: &dyn Fs, dir: &Path) -> Result<Option<LogState>, StorageError> {
    checksummed_file::load(fs, &dir.join(FILE), TAG, decode)
}

fn decode(input: &mut Decoder<'_>) -> Option<LogState> {
    let mut segments: Vec<Segment> = input.take_list(Segment::decode)?;
    segments.last_mut()?.index = Some(Arc::new(Index::decode(input)?));
    let epochs = input.take_list(|input| {
        let [epoch, start] = input.take()?;
        Some((LeaderEpoch(epoch.try_into().ok()?), Offset(start)))
    })?;
    Some(LogState {
        segments,
        epochs,
        producers: Producers::decode(input)?,
        transactions: Transactions::decode(input)?,
        clean_end: input.take().map(|[end]| Offset(end))?,
        forgotten: ForgottenProducers::decode(input),
        start: Offset(0),
    })
}
