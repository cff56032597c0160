//! The broker's HTTP interface. An implementation detail of `clattering`.
//!
//! `server` accepts a connection. A request passes `api::guard` and `api::login` on the way to its
//! route in `api`, which sees the broker only as a [`Control`](clattering_broker::Control).
//!
//! The routes draw on `doctor` for a group's problems, `explain` for its rebalances, `metrics` for
//! Prometheus, and `page` for the web page. `words` formats the values in their sentences.
//! `record_json` is the form of a record that the routes and `seed_file` share.
//!
//! `server` gives the schema registry's paths to `api::registry`, which makes the same checks and
//! then calls `registry`.

mod api;
mod doctor;
mod dot_names;
mod error;
mod explain;
mod metrics;
mod page;
mod record_json;
#[cfg(feature = "registry")]
mod registry;
mod seed_file;
mod server;
mod words;

pub use api::guard::AllowedHosts;
pub use api::{Access, answer_peer};
pub use seed_file::parse_seed;
pub use server::{Console, MIN_CONNECTIONS};
