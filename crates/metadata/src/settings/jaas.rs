//! This module reads the options in a `sasl.jaas.config`. No error message quotes that setting,
//! since it has passwords.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::SettingError;
use crate::Users;

/// This matches a comment, an option with its value, or a quotation mark that belongs to neither.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let comment = r"/\*.*?(?:\*/|$)|//[^\n]*";
    let value = r#""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+)"#;
    let pattern = format!(r#"(?s-u){comment}|([^\s=/"']+)\s*=\s*(?:{value})|(?<stray>["'])"#);
    Regex::new(&pattern).expect("the pattern is valid")
});
static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s-u)\\(.)").expect("the pattern is valid"));

/// Reads the options `user_NAME="PASSWORD"` of Kafka's `PlainLoginModule`.
pub(super) fn users(config: &str) -> Result<Users, SettingError> {
    let mut users = Users::default();
    for (key, password) in options(config)? {
        if let Some(name) = key.strip_prefix("user_") {
            users.add(name, &password);
        }
    }
    Ok(users)
}

/// Returns each `KEY=VALUE`, in the order given.
pub(super) fn options(config: &str) -> Result<Vec<(String, String)>, SettingError> {
    let mut options = Vec::new();
    for token in TOKEN.captures_iter(config.as_bytes()) {
        // The part of a password before an unescaped quotation mark must not become the password.
        if token.name("stray").is_some() {
            let problem =
                "sasl.jaas.config has a stray quotation mark; write one in a password as \\\"";
            return Err(SettingError::Invalid(problem.into()));
        }
        let mut parts = token.iter().skip(1).flatten().map(|part| part.as_bytes());
        if let (Some(key), Some(value)) = (parts.next(), parts.next()) {
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            options.push((text(key), text(&ESCAPE.replace_all(value, b"$1"))));
        }
    }
    Ok(options)
}
