//! Keeps a data directory, which holds records and password verifiers, from the machine's other users.
//!
//! New files and directories are private from the start. This module restricts those that an
//! earlier release, a restored backup or the user has left open.

use std::io;
use std::path::Path;

use crate::Fs;
use crate::data_dir::layout;
use crate::fs::if_present;

/// Makes the broker's files in `root` private, and `root` too unless it also holds somebody else's.
/// `identity_file` is made private last, so a start that finds it and `root` private has nothing to
/// do.
pub(crate) fn restrict(fs: &dyn Fs, root: &Path, identity_file: &str) -> io::Result<()> {
    let identity = root.join(identity_file);
    if fs.is_private(root)? && fs.is_private(&identity)? {
        return Ok(());
    }
    let (mut outcome, mut is_shared) = (Ok(()), false);
    for name in fs.list(root)?.iter().filter(|name| *name != identity_file) {
        let path = root.join(name);
        if is_brokers_name(name) || matches!(layout::owner(fs, &path), Ok(Some(_))) {
            outcome = outcome.and(restrict_entry(fs, &path));
        } else {
            is_shared |= name != "lost+found";
        }
    }
    if !is_shared {
        // A mounted volume often belongs to another user. Only names show through it then.
        let _ = fs.make_private(root);
    }
    outcome.and(fs.make_private(&identity))
}

/// Returns whether the broker creates `name` in a data directory. Partitions are not included.
fn is_brokers_name(name: &str) -> bool {
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    match Vec::from_iter(name.split('.'))[..] {
        ["", "lock"] | ["reserve" | "member"] | ["member" | "clattering", "tmp"] => true,
        ["shard", number] | [number, _, "journal" | layout::REMOVED] => is_number(number),
        _ => false,
    }
}

/// Makes a file private, or a directory and its files. The directories in a data directory are not
/// nested.
fn restrict_entry(fs: &dyn Fs, path: &Path) -> io::Result<()> {
    if fs.is_private(path)? {
        return Ok(());
    }
    let names = if_present(fs.list(path))?.unwrap_or_default();
    let inside = names.iter().try_for_each(|name| fs.make_private(&path.join(name)));
    inside.and(fs.make_private(path))
}
