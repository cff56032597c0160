//! The broker's HTTP interface. An implementation detail of `clattering`.
//!
//! `server` accepts a connection. A request passes `api::guard` and `api::login` on the way to its
//! route in `api`, which sees the broker only as a [`Control`](clattering_broker::Control).
//!
//! The routes draw on `doctor` for a group's problems, `explain` for its rebalances, `metrics` for
//! Prometheus, and `page` for the web page. `words` formats the values in their sentences.

mod api;
mod doctor;
mod error;
mod explain;
mod metrics;
mod page;
mod server;
mod words;

pub use api::guard::AllowedHosts;
pub use api::{Access, answer_peer};
pub use server::Console;
