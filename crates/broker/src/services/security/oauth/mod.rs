//! OAuth: checks the bearer tokens of SASL/OAUTHBEARER and of HTTP. No message quotes a token.

mod download;
mod first_message;
mod key_set;
mod keys;
mod ring_provider;
mod token;

use std::sync::Arc;

use clattering_metadata::{KeySetSettings, OAuthSettings};

pub(super) use self::first_message::FirstMessage;
use self::key_set::KeySet;
use self::token::TokenError;
pub(super) use self::token::VerifiedToken;
use crate::runtime::Environment;

/// A token with hundreds of groups still fits.
const MAX_TOKEN_BYTES: usize = 64 * 1024;

/// Checks tokens for all listeners. Without OAuth it is empty, and runs no task.
pub(crate) struct TokenValidator {
    /// Listeners with the same settings share a key set.
    key_sets: Vec<(KeySetSettings, Arc<KeySet>)>,
}

impl TokenValidator {
    /// Starts to read each key set in the background, so a slow issuer does not delay the start.
    pub(super) fn start(env: &Environment) -> Self {
        let mut key_sets: Vec<(KeySetSettings, _)> = Vec::new();
        for listener in &env.settings.listeners {
            let Some(oauth) = &listener.sasl.oauth else { continue };
            let Some(settings) = &oauth.key_set else {
                let name = &listener.name;
                tracing::warn!(
                    "listener {name} accepts unsigned tokens, so anyone can be any user"
                );
                continue;
            };
            if key_sets.iter().all(|(known, _)| known != settings) {
                ring_provider::install();
                let key_set = Arc::new(KeySet::default());
                env.tasks.spawn_background(key_set.clone().keep_fresh(settings.clone()));
                key_sets.push((settings.clone(), key_set));
            }
        }
        Self { key_sets }
    }

    /// Waits only if the token's key is unknown, and then for a few seconds at most.
    pub(crate) async fn validate(
        &self,
        settings: &OAuthSettings,
        token: &str,
    ) -> Result<VerifiedToken, TokenError> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(TokenError::TooLong);
        }
        let Some(wanted) = &settings.key_set else {
            return token::check_unsigned(settings, token);
        };
        let header = token::signed_header(token)?;
        let found = self.key_sets.iter().find(|(known, _)| known == wanted);
        let (_, key_set) = found.ok_or(TokenError::UnknownKey)?;
        let keys = key_set.keys_for(&header).await;
        token::check_signed(settings, token, &header, &keys)
    }
}
