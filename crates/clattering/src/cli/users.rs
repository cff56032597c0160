//! `clattering users`: the users whose SCRAM credentials the broker stores.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use clattering_protocol::Quoted;
use clattering_protocol::scram::Scram;
use serde_json::{Value, json};

use super::output::{Format, Report, table};
use super::server::Server;

#[derive(Args)]
pub struct UsersArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Action {
    /// List the users, with their SCRAM mechanisms
    List,
    /// Store a user, who can then log in with either SCRAM mechanism or with PLAIN
    Create {
        name: String,
        #[command(flatten)]
        password: Password,
        /// Succeed, and keep the password, if the user exists
        #[arg(long)]
        if_not_exists: bool,
    },
    /// Change a stored user's password
    SetPassword {
        name: String,
        #[command(flatten)]
        password: Password,
    },
    /// Delete a stored user, and close its connections
    Delete {
        name: String,
        /// Succeed if there is no such user
        #[arg(long)]
        if_exists: bool,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Password {
    /// The password; other users of this machine can read it here
    #[arg(long, value_name = "PASSWORD", value_parser = NonEmptyStringValueParser::new())]
    password: Option<String>,
    /// The file that has the password, or - for standard input
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

impl Password {
    /// Spaces and blank lines around the password in a file are left out, as in `--user-file`.
    fn read(self) -> anyhow::Result<String> {
        let Some(path) = self.password_file else { return Ok(self.password.unwrap_or_default()) };
        let is_input = path.as_os_str() == "-";
        let text =
            if is_input { io::read_to_string(io::stdin()) } else { fs::read_to_string(&path) };
        let text = text.with_context(|| format!("cannot read {path:?}"))?;
        let password = text.trim_start_matches('\u{feff}').trim();
        let is_one_line = !password.is_empty() && !password.contains(char::is_control);
        ensure!(is_one_line, "{path:?} must have the password on one line, and nothing else");
        Ok(password.to_owned())
    }
}

pub fn run(UsersArgs { action, server, format }: UsersArgs) -> anyhow::Result<()> {
    let mut client = server.connect()?;
    let users = client.users()?;
    let report = |name: &str, has_changed: bool, words: &str| Report {
        text: format!("User {} {words}.\n", Quoted(name)),
        json: json!({ "user": name, "changed": has_changed }),
    };
    format.show(&match action {
        Action::List => {
            let users = Value::from_iter(users.iter().map(|(name, mechanisms)| {
                let mechanisms = Value::from_iter(mechanisms.iter().map(|it| it.name()));
                json!({ "user": name, "mechanisms": mechanisms })
            }));
            Report { text: table(&users, &["user", "mechanisms"]), json: json!({ "users": users }) }
        }
        Action::Create { name, if_not_exists, .. } if users.contains_key(&name) => {
            ensure!(if_not_exists, "user {} exists; see `users set-password`", Quoted(&name));
            report(&name, false, "exists already")
        }
        Action::Create { name, password, .. } => {
            let password = password.read()?;
            Scram::ALL.into_iter().try_for_each(|it| client.set_password(&name, it, &password))?;
            report(&name, true, "was created")
        }
        Action::Delete { name, if_exists: true } if !users.contains_key(&name) => {
            report(&name, false, "does not exist")
        }
        Action::SetPassword { name, .. } | Action::Delete { name, .. }
            if !users.contains_key(&name) =>
        {
            bail!("user {} does not exist", Quoted(&name))
        }
        // Every credential is replaced, so that the old password works with no mechanism.
        Action::SetPassword { name, password } => {
            let password = password.read()?;
            users[&name].iter().try_for_each(|it| client.set_password(&name, *it, &password))?;
            report(&name, true, "has the new password")
        }
        Action::Delete { name, .. } => {
            // The broker closes the connections of a deleted credential, so that of this login goes last.
            let mut mechanisms = users[&name].clone();
            mechanisms.sort_by_key(|it| Some(*it) == server.scram());
            mechanisms.into_iter().try_for_each(|it| client.delete_credential(&name, it))?;
            report(&name, true, "was deleted")
        }
    })
}
