//! Lets a browser name the groups and subjects `.` and `..`.
//!
//! A browser removes those segments from a path, even if they are percent-encoded. So it sends `-`
//! in the segment's place, and `name=.` or `name=..` in the query.

use axum::http::Uri;

/// Returns the address that `uri` stands for, or `None` if it stands for itself.
pub(crate) fn restore(uri: &Uri) -> Option<Uri> {
    let mut pairs = Vec::from_iter(uri.query()?.split('&'));
    let place = pairs.iter().position(|it| matches!(*it, "name=." | "name=.."))?;
    let mut segments = Vec::from_iter(uri.path().split('/'));
    *segments.iter_mut().find(|it| **it == "-")? = pairs.remove(place).strip_prefix("name=")?;
    let separator = if pairs.is_empty() { "" } else { "?" };
    format!("{}{separator}{}", segments.join("/"), pairs.join("&")).parse().ok()
}
