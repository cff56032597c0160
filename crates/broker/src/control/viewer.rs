//! A [`Control`] that acts for someone, under the ACLs.

use std::net::IpAddr;
use std::sync::Arc;

use clattering_metadata::{Operation, Refusal, Resource};
use clattering_protocol::Quoted;

use super::Control;
use crate::access::error_for;
use crate::login::{FAILURE_DELAY, Principal, check_password};

impl Control {
    /// The same broker, as a client at `host` with this name and password sees it. `None` if the
    /// broker's clients must log in, and this one has not.
    pub async fn visit(&self, login: Option<(&str, &str)>, host: IpAddr) -> Option<Self> {
        let settings = &self.node.settings;
        let principal = if settings.listeners.iter().any(|it| it.requires_login()) {
            let (user, password) = login?;
            let listed = settings.listeners.iter().map(|it| &it.sasl.plain_users);
            if !check_password(&self.node, listed, user, password).await {
                tokio::time::sleep(FAILURE_DELAY).await;
                return None;
            }
            Principal::user(user)
        } else {
            Principal::anonymous()
        };
        let viewer =
            settings.authorizer.as_ref().and_then(|it| it.subject(principal.as_str(), host));
        Some(Self { node: self.node.clone(), viewer: viewer.map(Arc::new) })
    }

    pub(super) fn may(&self, operation: Operation, resource: Resource<'_>) -> bool {
        let acls_allow =
            |who| self.node.catalog.topics().image.acls().allow(who, operation, resource);
        self.viewer.as_deref().is_none_or(acls_allow)
    }

    pub fn require(&self, operation: Operation, resource: Resource<'_>) -> Result<(), Refusal> {
        if self.may(operation, resource) {
            return Ok(());
        }
        let (kind, name) = resource.parts();
        let message =
            format!("the ACLs do not allow you {operation:?} on {kind:?} {}", Quoted(name));
        Err(Refusal::new(error_for(resource), message))
    }
}
