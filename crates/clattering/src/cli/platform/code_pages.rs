//! Takes the code that only the start needs out of the resident set, on Linux.
//!
//! Linux maps at least 64 KiB of the executable around each page that a process touches. The start
//! runs 1.5 MB of code that is spread over the whole file, and so maps several times as much.
//! Unmapped pages stay in the page cache until the system needs the memory, and code that runs
//! again is mapped again.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::ptr;
use std::time::Duration;

use nix::libc::{MADV_DONTNEED, madvise};

/// A client that has waited for the ready line gets its first replies before the code is unmapped.
const DELAY: Duration = Duration::from_millis(100);

/// Call this once the broker is ready.
pub fn unmap_code_pages_soon() {
    tokio::spawn(async {
        tokio::time::sleep(DELAY).await;
        if let Err(cause) = unmap_code_pages() {
            tracing::debug!("cannot unmap the code of the start: {cause}");
        }
    });
}

/// Unmaps the pages of the executable's code, and of the read-only tables that precede it.
fn unmap_code_pages() -> io::Result<()> {
    // The file has no size. A buffer that grew in steps would leave each step with the allocator.
    let mut smaps = Vec::with_capacity(128 << 10);
    File::open("/proc/self/smaps")?.read_to_end(&mut smaps)?;
    let code = (unmap_code_pages as *const ()).addr();
    for range in unmodified_ranges(&String::from_utf8_lossy(&smaps), code) {
        let start = ptr::without_provenance_mut(range.start);
        // SAFETY: The range is a read-only mapping of the executable, and none of its pages differs
        // from the file. So the next access finds the same bytes at the same address.
        #[allow(unsafe_code, reason = "no crate wraps this call safely")]
        if unsafe { madvise(start, range.len(), MADV_DONTNEED) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

struct Mapping<'a> {
    range: Range<usize>,
    permissions: &'a str,
    /// This is the device and the inode, which is 0 if no file is mapped.
    file: [&'a str; 2],
    /// This is false if a page is a private copy, as it is after a debugger has set a breakpoint.
    is_unmodified: bool,
}

/// Returns the ranges that hold nothing but bytes of the file whose code is at the address `code`.
///
/// It leaves out all that follows the code. The loader writes addresses there before it makes the
/// pages read-only, and emulators such as gVisor do not report those pages as modified.
fn unmodified_ranges(smaps: &str, code: usize) -> Vec<Range<usize>> {
    let mut mappings = Vec::new();
    for line in smaps.lines() {
        if let Some(mapping) = parse_mapping(line) {
            mappings.push(mapping);
        } else if let Some(mapping) = mappings.last_mut() {
            mapping.is_unmodified |= line.split_whitespace().eq(["Anonymous:", "0", "kB"]);
        }
    }
    let executable = mappings.iter().find(|it| it.range.contains(&code)).map(|it| it.file);
    mappings.retain(|it| Some(it.file) == executable && it.file[1] != "0");
    mappings.retain(|it| it.range.start <= code && it.is_unmodified);
    mappings.retain(|it| matches!(it.permissions, "r--p" | "r-xp"));
    mappings.into_iter().map(|it| it.range).collect()
}

fn parse_mapping(line: &str) -> Option<Mapping<'_>> {
    let mut fields = line.split_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let address = |hex| usize::from_str_radix(hex, 16).ok();
    let (permissions, _offset) = (fields.next()?, fields.next()?);
    let file = [fields.next()?, fields.next()?];
    Some(Mapping { range: address(start)?..address(end)?, permissions, file, is_unmodified: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMAPS: &str = "\
1000-2000 r--p 00000000 fe:00 7 /lib/another file
Anonymous:             0 kB
2000-3000 r--p 00000000 fe:00 42 /bin/clattering (deleted)
Anonymous:             0 kB
3000-8000 r-xp 00001000 fe:00 42 /bin/clattering (deleted)
Rss:                   0 kB
Anonymous:             0 kB
8000-9000 r--p 00006000 fe:00 42 /bin/clattering (deleted)
Anonymous:             0 kB
9000-a000 r-xp 00000000 00:00 0
Anonymous:             0 kB
";

    fn starts(smaps: &str, code: usize) -> Vec<usize> {
        unmodified_ranges(smaps, code).iter().map(|it| it.start).collect()
    }

    #[test]
    fn only_the_executable_is_unmapped_and_only_up_to_the_end_of_its_code() {
        assert_eq!(unmodified_ranges(SMAPS, 0x4000), [0x2000..0x3000, 0x3000..0x8000]);
    }

    #[test]
    fn pages_that_may_differ_from_the_file_stay() {
        let breakpoint = SMAPS.replace("kB\nAnonymous:             0", "kB\nAnonymous: 4");
        assert_eq!(starts(&breakpoint, 0x4000), [0x2000]);
        assert_eq!(starts(&SMAPS.replace("r-xp", "rwxp"), 0x4000), [0x2000]);
        assert!(starts(&SMAPS.replace("Anonymous", "Other"), 0x4000).is_empty());
        assert!(starts(SMAPS, 0x9000).is_empty(), "code without a file cannot be mapped again");
    }
}
