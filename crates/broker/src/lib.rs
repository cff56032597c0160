//! Listeners, connections and request handlers. An implementation detail of `clattering`.
//!
//! The modules are layers, and each imports only from those below it.
//!
//! | Module | Job |
//! |---|---|
//! | `local` | Restarts and resets the brokers of this process, and moves their clock and leaders |
//! | `broker` | Starts and stops a broker |
//! | `network` | Listens, reads requests and writes replies |
//! | `control` | Gives HTTP and the embedding API a way in that needs no connection |
//! | `pipeline` | Takes each request through the login check, ACLs, faults and its handler |
//! | `handlers` | Has one file for each of Kafka's APIs |
//! | `api` | Defines what those files implement, and what a handler is given |
//! | `services` | Runs the coordinators, changes the metadata, checks logins and reaches other brokers |
//! | `storage` | Holds the snapshot of the topics and their open partitions |
//! | `runtime` | Provides the settings, the clock, chance, tasks and metrics |

mod api;
mod broker;
mod control;
mod handlers;
mod local;
mod network;
mod pipeline;
mod runtime;
mod services;
mod storage;

pub use broker::{Broker, InitialTopic, Options, StartError};
pub use clattering_coordinator::{ControlError, PartitionChange, Pause, Scope};
pub use clattering_log::View;
pub use clattering_metadata::{Operation, Resource};
pub use control::{
    ActionError, ActionOptions, ActionReport, AppendError, Backlog, ClientLibrary, Control,
    GivenUp, Goal, GroupMember, GroupReport, HttpClient, HttpLogin, HttpLoginError, HttpSecurity,
    HttpSecurityError, LogReport, NewRecord, NewTopic, NodeReport, PartitionReport, ProgressReport,
    Relay, ResetTarget, Search, SearchCursor, SearchStep, Seed, SeedEntry, SeedError, ShareReport,
    Skip, SkippedRecord, StateTopic, TopicReport, WaitTimedOut, client_settings,
};
pub use handlers::APIS;
pub use local::{ClusterLink, LocalError, LocalNode, LocalNodes, Role, TEST_SETTINGS};
pub use network::{BindError, Listeners, listen_on_host, reachable, reusable_socket};
pub use runtime::{Clock, TlsTransport};
pub use services::faults::{
    Activity, Decision, ErrorName, FaultError, FaultSpec, FaultStatus, Faults, Observation,
    OffsetCommit, RecordRange, ShareActivity, When,
};
pub use services::groups::{DisconnectedMember, ProgressSample, ReadStart};
pub use services::peers::NoMajority;
pub use services::peers::queries::LogState;
pub use services::quotas::{MeterKey, QuotaUsage, ThrottledFetcher};
pub use services::security::tls::peer_tls;
pub use storage::state_log::LoadError;
