//! Listeners, connections and request handlers. An implementation detail of `clattering`.
//!
//! A request goes from `listener` through `connection` to its file in `api`, which translates it
//! for a partition, the `catalog` of topics or the `groups`. Those two drive the metadata and
//! coordinator crates: they give them the time, and make their records durable.

mod api;
mod broker;
mod catalog;
mod client;
mod clock;
mod connection;
mod groups;
mod listener;
mod node;
mod state_log;
mod topics;

pub use broker::{Broker, InitialTopic, Options, StartError};
pub use clock::Clock;
pub use listener::Listener;
pub use state_log::LoadError;
