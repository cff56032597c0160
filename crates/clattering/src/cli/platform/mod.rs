//! What the command line needs from the operating system. `unix` and `windows` have the same functions.

#[cfg(target_os = "linux")]
mod code_pages;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use self::code_pages::unmap_code_pages_soon;
#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;
