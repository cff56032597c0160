//! What a handler knows besides its request.

use std::sync::Arc;

use clattering_metadata::AclSubject;
use clattering_protocol::StrBytes;

use super::Client;
use crate::runtime::Environment;
use crate::services::Services;
use crate::services::groups::Lookup;
use crate::storage::Topics;

#[derive(Clone)]
pub(crate) struct Call<'a> {
    pub env: &'a Environment,
    pub services: &'a Arc<Services>,
    pub client: &'a Client,
    pub client_id: StrBytes,
    pub version: i16,
}

impl Call<'_> {
    /// Returns the current snapshot of the topics.
    pub(crate) fn topics(&self) -> Arc<Topics> {
        self.services.catalog.topics()
    }

    /// Returns the client as ACLs see it, or `None` if it may do everything.
    pub(crate) fn subject(&self) -> Option<AclSubject> {
        let authorizer = self.env.settings.authorizer.as_ref()?;
        authorizer.subject(self.client.login.principal().as_str(), self.client.peer.ip())
    }

    /// Describes this call as a search for the group or the topic `name`.
    pub(crate) fn lookup_of(&self, name: &str) -> Lookup {
        Lookup {
            name: name.into(),
            client_id: self.client_id.to_string(),
            peer: self.client.peer,
            closing: self.client.closing.clone(),
            at: self.env.clock.monotonic(),
        }
    }
}
