//! A coordinator first loads, then serves, and is at last unloaded.

use clattering_protocol::ErrorCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Loading,
    Active,
    Unloaded,
}

impl Status {
    /// Fails unless the coordinator can serve requests. Clients retry after either error.
    pub fn check(self) -> Result<(), ErrorCode> {
        match self {
            Self::Loading => Err(ErrorCode::CoordinatorLoadInProgress),
            Self::Active => Ok(()),
            Self::Unloaded => Err(ErrorCode::NotCoordinator),
        }
    }
}
