//! How a client command reaches its broker, and logs in.

use std::env;
use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, ValueEnum};
use clattering_client::{Client, Credentials, Login, StoreFile, Tls};
use clattering_protocol::scram::Scram;

use super::output::warn;
use super::passwords::{self, User};

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Server {
    /// The broker, or several separated by commas
    #[arg(long, short, global = true, env = "CLATTERING_BOOTSTRAP_SERVER")]
    #[arg(value_name = "HOST:PORT", default_value = "localhost:9092")]
    bootstrap_server: String,

    /// The name by which the broker knows this client
    #[arg(long, global = true, value_name = "ID", default_value = "clattering")]
    client_id: String,

    /// Log in as this user
    #[arg(
        long,
        global = true,
        env = "CLATTERING_USER",
        value_name = "NAME:PASSWORD",
        hide_env_values = true
    )]
    user: Option<String>,

    /// Log in as the first NAME:PASSWORD in this file
    #[arg(long, global = true, env = "CLATTERING_USER_FILE", value_name = "FILE")]
    user_file: Option<PathBuf>,

    /// How to log in
    #[arg(long, global = true, env = "CLATTERING_SASL_MECHANISM", value_name = "NAME")]
    #[arg(default_value = "scram-sha-256", ignore_case = true)]
    sasl_mechanism: Mechanism,

    /// Use TLS, and trust the system's authorities
    #[arg(long, global = true, env = "CLATTERING_TLS", value_parser = clap::builder::BoolishValueParser::new())]
    tls: bool,

    /// Use TLS, and trust only the authorities in this PEM, JKS or PKCS12 file
    #[arg(long, global = true, env = "CLATTERING_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// Use TLS, with the key and the certificate in this PEM, JKS or PKCS12 file
    #[arg(long, global = true, env = "CLATTERING_TLS_IDENTITY", value_name = "FILE")]
    tls_identity: Option<PathBuf>,

    /// The password of the store in --tls-ca
    #[arg(long, global = true, env = "CLATTERING_TLS_CA_PASSWORD")]
    #[arg(value_name = "PASSWORD", hide_env_values = true)]
    tls_ca_password: Option<String>,

    /// The password of the store or the key in --tls-identity
    #[arg(long, global = true, env = "CLATTERING_TLS_IDENTITY_PASSWORD")]
    #[arg(value_name = "PASSWORD", hide_env_values = true)]
    tls_identity_password: Option<String>,

    /// The password of the key in --tls-identity, if it differs from the store's
    #[arg(long, global = true, env = "CLATTERING_TLS_KEY_PASSWORD")]
    #[arg(value_name = "PASSWORD", hide_env_values = true)]
    tls_key_password: Option<String>,
}

/// These flags name the cluster that an import reads. It never gets the destination's login.
#[derive(Args)]
#[command(next_help_heading = "Source")]
pub struct SourceServer {
    /// A broker of the cluster to read, or several separated by commas
    #[arg(long, value_name = "HOST:PORT")]
    from: String,

    /// Log in to the source as this user
    #[arg(
        long,
        env = "CLATTERING_FROM_USER",
        value_name = "NAME:PASSWORD",
        hide_env_values = true
    )]
    from_user: Option<String>,

    /// Log in to the source as the first NAME:PASSWORD in this file
    #[arg(long, value_name = "FILE")]
    from_user_file: Option<PathBuf>,

    /// How to log in to the source
    #[arg(long, value_name = "NAME", default_value = "scram-sha-256", ignore_case = true)]
    from_sasl_mechanism: Mechanism,

    /// Use TLS to the source, and trust the system's authorities
    #[arg(long)]
    from_tls: bool,

    /// Use TLS to the source, and trust only the authorities in this PEM, JKS or PKCS12 file
    #[arg(long, value_name = "FILE")]
    from_tls_ca: Option<PathBuf>,

    /// Use TLS to the source, with the key and the certificate in this PEM, JKS or PKCS12 file
    #[arg(long, value_name = "FILE")]
    from_tls_identity: Option<PathBuf>,

    /// The password of the store in --from-tls-ca
    #[arg(long, env = "CLATTERING_FROM_TLS_CA_PASSWORD")]
    #[arg(value_name = "PASSWORD", hide_env_values = true)]
    from_tls_ca_password: Option<String>,

    /// The password of the store or the key in --from-tls-identity
    #[arg(long, env = "CLATTERING_FROM_TLS_IDENTITY_PASSWORD")]
    #[arg(value_name = "PASSWORD", hide_env_values = true)]
    from_tls_identity_password: Option<String>,

    /// The password of the key in --from-tls-identity, if it differs from the store's
    #[arg(long, env = "CLATTERING_FROM_TLS_KEY_PASSWORD")]
    #[arg(value_name = "PASSWORD", hide_env_values = true)]
    from_tls_key_password: Option<String>,
}

impl SourceServer {
    /// The source gets the same client id as the destination. A file of users overrules a user.
    pub fn into_server(self, destination: &Server) -> Server {
        Server {
            bootstrap_server: self.from,
            client_id: destination.client_id.clone(),
            user: self.from_user.filter(|_| self.from_user_file.is_none()),
            user_file: self.from_user_file,
            sasl_mechanism: self.from_sasl_mechanism,
            tls: self.from_tls,
            tls_ca: self.from_tls_ca,
            tls_identity: self.from_tls_identity,
            tls_ca_password: self.from_tls_ca_password,
            tls_identity_password: self.from_tls_identity_password,
            tls_key_password: self.from_tls_key_password,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Mechanism {
    Plain,
    #[value(name = "scram-sha-256")]
    Sha256,
    #[value(name = "scram-sha-512")]
    Sha512,
}

impl Server {
    pub fn connect(&self) -> anyhow::Result<Client> {
        let tls = self.tls()?;
        let scram = self.scram();
        let login =
            self.user()?.map(|User { name, password }| Login { user: name, password, scram });
        let credentials = Credentials { client_id: self.client_id.clone(), tls, login };
        Ok(Client::connect(&self.bootstrap_server, credentials)?)
    }

    /// Returns `None` for the PLAIN mechanism.
    pub fn scram(&self) -> Option<Scram> {
        match self.sasl_mechanism {
            Mechanism::Plain => None,
            Mechanism::Sha256 => Some(Scram::Sha256),
            Mechanism::Sha512 => Some(Scram::Sha512),
        }
    }

    /// Returns `None` unless a flag asks for TLS.
    pub fn tls(&self) -> anyhow::Result<Option<Tls>> {
        let [authorities, identity] = [
            (&self.tls_ca, &self.tls_ca_password),
            (&self.tls_identity, &self.tls_identity_password),
        ]
        .map(|(path, password)| {
            Some(StoreFile { path: path.as_deref()?, password: password.as_deref() })
        });
        let has_tls = self.tls || authorities.or(identity).is_some();
        let tls = || Tls::new(authorities, identity, self.tls_key_password.as_deref());
        has_tls.then(tls).transpose().context("TLS")
    }

    /// Returns the first of the bootstrap servers, as `HOST:PORT`.
    pub fn first_address(&self) -> &str {
        self.bootstrap_server.split(',').map(str::trim).find(|it| !it.is_empty()).unwrap_or("")
    }

    pub fn user(&self) -> anyhow::Result<Option<User>> {
        // A flag overrules a variable. If both come from the same kind of source, `--user`
        // overrules `--user-file`.
        let has_file_flag = self
            .user_file
            .as_deref()
            .is_some_and(|file| env::var_os("CLATTERING_USER_FILE").is_none_or(|it| it != file));
        let user = self
            .user
            .clone()
            .filter(|user| !has_file_flag || env::var("CLATTERING_USER").as_ref() != Ok(user));
        let file = self.user_file.as_deref().filter(|_| user.is_none());
        Ok(passwords::given(user.as_slice(), file)?.into_iter().next())
    }
}

/// Warns if the node that the client asks cannot confirm what it knows of its cluster.
pub fn warn_without_majority(client: &mut Client) -> anyhow::Result<()> {
    if let Some(message) = client.no_majority_warning()? {
        warn(format!("{message}, so this may be out of date"));
    }
    Ok(())
}
