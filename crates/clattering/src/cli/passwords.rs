//! Reads `NAME:PASSWORD` from a flag or a file. No message here quotes the input.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use clattering_protocol::Quoted;

pub struct User {
    pub name: String,
    pub password: String,
}

/// Returns the users of `--user` and `--user-file`.
pub fn given(flags: &[String], file: Option<&Path>) -> anyhow::Result<Vec<User>> {
    let mut users = Vec::new();
    for text in flags {
        users.extend(parse(text).context("--user")?);
    }
    if let Some(path) = file {
        let read = || parse(fs::read_to_string(path)?.trim_start_matches('\u{feff}'));
        users.extend(read().with_context(|| format!("cannot read {path:?}"))?);
    }
    let mut passwords = HashMap::new();
    for User { name, password } in &users {
        let is_consistent = *passwords.entry(name).or_insert(password) == password;
        ensure!(is_consistent, "the user {} is given with two passwords", Quoted(name));
    }
    Ok(users)
}

/// The text must hold at least one user, because an empty secret would otherwise leave the broker
/// open.
fn parse(text: &str) -> anyhow::Result<Vec<User>> {
    let lines = (1..).zip(text.split('\n').map(str::trim));
    let users = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(
        |(number, line)| {
            let parts = line.split_once(':').map(|(name, password)| (name.trim(), password.trim()));
            let parts = parts.filter(|(name, password)| !name.is_empty() && !password.is_empty());
            let (name, password) = parts
                .filter(|_| !line.contains(char::is_control))
                .with_context(|| format!("line {number} is not NAME:PASSWORD"))?;
            Ok(User { name: name.to_owned(), password: password.to_owned() })
        },
    );
    let users: Vec<_> = users.collect::<anyhow::Result<_>>()?;
    ensure!(!users.is_empty(), "it names no user");
    Ok(users)
}
