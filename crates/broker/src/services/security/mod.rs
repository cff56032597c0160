//! Who a client is. What it may do is decided in `api`, by the ACLs.

mod denial_log;
mod login;
mod oauth;
mod sasl;
pub(crate) mod tls;
mod tls_stores;

use std::collections::HashMap;
use std::sync::Arc;

use clattering_metadata::Users;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub(crate) use self::denial_log::DenialLog;
pub(crate) use self::login::{Expected, Login, LoginError, Principal};
use self::oauth::TokenValidator;
use crate::runtime::{Environment, blocking};
use crate::storage::Catalog;

const PASSWORD_CHECKS_AT_ONCE: usize = 1;
const MAX_REMEMBERED_USERS: usize = 10_000;

/// Checks passwords against the users of the settings and of the metadata, and OAuth's tokens.
pub(crate) struct Authenticator {
    env: Arc<Environment>,
    catalog: Arc<Catalog>,
    pub tokens: TokenValidator,
    /// Checking a password is slow on purpose, and anyone can ask for it, so the checks take turns.
    password_checks: Arc<Semaphore>,
    /// HTTP sends the password with every request, so this remembers each user's last correct one.
    /// It holds the password's signature under each of the user's verifiers, which a new password
    /// changes.
    accepted: Mutex<HashMap<String, Vec<Vec<u8>>>>,
}

impl Authenticator {
    pub(super) fn new(env: &Arc<Environment>, catalog: &Arc<Catalog>) -> Self {
        let password_checks = Semaphore::new(PASSWORD_CHECKS_AT_ONCE).into();
        Self {
            env: env.clone(),
            catalog: catalog.clone(),
            tokens: TokenValidator::start(env),
            password_checks,
            accepted: Mutex::default(),
        }
    }

    /// Says whether `password` is that of `user`, among `listed` users or else the broker's.
    pub(crate) async fn check_password<'a>(
        &self,
        listed: impl IntoIterator<Item = &'a Users>,
        user: &str,
        password: &str,
    ) -> bool {
        let topics = self.catalog.topics();
        let verifiers: Vec<_> = listed
            .into_iter()
            .filter_map(|users| users.verifiers(user).next().cloned())
            .chain(self.env.settings.verifiers(&topics.image, user).cloned())
            .collect();
        let signatures =
            Vec::from_iter(verifiers.iter().map(|it| it.signature(password.as_bytes())));
        if self.remembers(user, &signatures) {
            return true;
        }
        let password = password.to_owned();
        let turn = self.password_checks.clone().acquire_owned().await;
        // Another connection of the same user may have had its turn meanwhile.
        if self.remembers(user, &signatures) {
            return true;
        }
        let is_correct = blocking(move || {
            // The check goes on even if the client leaves.
            let _turn = turn;
            verifiers.iter().any(|it| it.accepts_password(password.as_bytes()))
        })
        .await;
        if is_correct {
            let mut accepted = self.accepted.lock();
            if accepted.len() >= MAX_REMEMBERED_USERS {
                accepted.clear();
            }
            accepted.insert(user.to_owned(), signatures);
        }
        is_correct
    }

    /// Another password makes it forget the user, so that guessing stays as slow as the full check.
    fn remembers(&self, user: &str, signatures: &[Vec<u8>]) -> bool {
        let mut accepted = self.accepted.lock();
        let is_same = accepted.get(user).is_some_and(|it| it == signatures);
        if !is_same {
            accepted.remove(user);
        }
        is_same
    }
}
