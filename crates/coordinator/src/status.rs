//! The life of a coordinator.

use clattering_protocol::ErrorCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Loading,
    Active,
    Unloaded,
}

impl Status {
    /// Whether requests can be served. Clients try again after either refusal.
    pub fn check(self) -> Result<(), ErrorCode> {
        match self {
            Self::Loading => Err(ErrorCode::CoordinatorLoadInProgress),
            Self::Active => Ok(()),
            Self::Unloaded => Err(ErrorCode::NotCoordinator),
        }
    }
}
