//! A [`Control`] that acts for someone, under the ACLs.

use std::sync::Arc;

use clattering_metadata::{Operation, Refusal, Resource};
use clattering_protocol::Quoted;

use super::{Control, HttpClient, HttpLogin, HttpLoginError, HttpSecurity};
use crate::api::error_for;

impl Control {
    /// Returns the broker as an HTTP client with this login may see it.
    pub async fn visit(
        &self,
        security: &HttpSecurity,
        client: &HttpClient,
        login: Option<HttpLogin<'_>>,
    ) -> Result<Self, HttpLoginError> {
        let principal = security.identify(&self.services, client, login).await?;
        let authorizer = self.services.env.settings.authorizer.as_ref();
        let viewer = authorizer.and_then(|it| it.subject(principal.as_str(), client.address()));
        Ok(Self { viewer: viewer.map(Arc::new), principal, ..self.clone() })
    }

    /// Returns this broker as the user of `other` may see it.
    pub fn as_user_of(self, other: &Self) -> Self {
        Self { viewer: other.viewer.clone(), principal: other.principal.clone(), ..self }
    }

    /// Returns the user for whom this acts, such as `User:alice`. A relay does not pass it on.
    pub fn principal(&self) -> &str {
        self.principal.as_str()
    }

    pub fn may(&self, operation: Operation, resource: Resource<'_>) -> bool {
        let acls_allow =
            |who| self.services.catalog.topics().image.acls().allow(who, operation, resource);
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
