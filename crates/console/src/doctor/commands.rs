//! The commands that remedies suggest. Each is safe to paste into a POSIX shell.

use clattering_protocol::is_hidden;

/// Returns `clattering groups VERB GROUP FLAGS`, in backticks.
pub(super) fn groups(verb: &str, group: &str, flags: &str) -> String {
    let id = argument(group);
    let words = match group.starts_with('-') {
        true => [verb, flags, "--", &id],
        false => [verb, &id, flags, ""],
    };
    let words: Vec<_> = words.into_iter().filter(|it| !it.is_empty()).collect();
    format!("`clattering groups {}`", words.join(" "))
}

/// Quotes a group's id. A placeholder stands for an id that cannot be shown as it is, or that would
/// seem to end the command.
fn argument(id: &str) -> String {
    if id.chars().any(|it| is_hidden(it) || "`\\".contains(it)) {
        "GROUP".into()
    } else if !id.is_empty()
        && id.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
    {
        id.into()
    } else {
        format!("'{}'", id.replace('\'', r"'\''"))
    }
}
