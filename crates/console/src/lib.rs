//! The broker's HTTP interface. An implementation detail of `clattering`.
//!
//! A request goes from `server` through `guard` and `login` to its route in `api`, which sees the broker only
//! as a [`Control`](clattering_broker::Control).

mod api;
mod doctor;
mod guard;
mod login;
mod metrics;
mod page;
mod server;
mod story;
mod words;

pub use api::{Access, answer_peer};
pub use guard::AllowedHosts;
pub use server::Console;
