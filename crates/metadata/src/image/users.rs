//! Users can log in with a password. Only SCRAM verifiers are kept, and never the password.

use std::sync::Arc;

use clattering_protocol::scram::{Scram, Verifier};
use rpds::RedBlackTreeMapSync;

/// Each user has at most one verifier for each mechanism.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Users(RedBlackTreeMapSync<(Arc<str>, Scram), Verifier>);

impl Users {
    /// This call takes milliseconds, because it hashes the password.
    pub fn add(&mut self, name: &str, password: &str) {
        for scram in Scram::ALL {
            self.set(name.into(), scram, Some(Verifier::of_password(scram, password)));
        }
    }

    pub(crate) fn set(&mut self, name: Arc<str>, scram: Scram, verifier: Option<Verifier>) {
        match verifier {
            Some(verifier) => self.0.insert_mut((name, scram), verifier),
            None => _ = self.0.remove_mut(&(name, scram)),
        }
    }

    pub fn verifiers<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Verifier> + use<'a> {
        let name = Arc::<str>::from(name);
        Scram::ALL.into_iter().filter_map(move |scram| self.0.get(&(name.clone(), scram)))
    }

    pub fn has(&self, name: &str) -> bool {
        self.verifiers(name).next().is_some()
    }

    /// A name comes once for each of its verifiers.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|(name, _)| &**name)
    }

    pub(crate) fn verifier_count(&self) -> usize {
        self.0.size()
    }
}
