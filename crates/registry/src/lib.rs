//! The rules of a schema registry with Confluent's REST API. This crate does no I/O.
//!
//! The state changes only by replaying the records of the topic `_schemas`. A request is answered
//! from one state. If it changes something, its answer comes with records, and holds only once those
//! have been appended directly after the records of that state.
//!
//! | Module | Its job |
//! |---|---|
//! | `routes` | Answers each request. |
//! | `request` | Finds the route of a method and a path, and reads the query and the body. |
//! | `registry` | Shows the state under one user's rights. |
//! | `parser` | Resolves references, and keeps recently parsed schemas. |
//! | `state` | Holds the versions and the settings, with their indexes. |
//! | `record` | Reads and writes the records of `_schemas`. |
//! | `subject`, `content`, `document`, `settings` | Define what the records hold. |

mod content;
mod document;
mod error;
pub mod limits;
mod parser;
mod record;
mod registry;
mod request;
mod routes;
mod settings;
mod state;
mod subject;

pub use error::{Code, Error};
pub use parser::Parser;
pub use record::RawRecord;
pub use registry::{Action, Found, Registry, Rights};
pub use request::{Kind, Request, is_registry_path};
pub use routes::Answer;
pub use state::State;

/// The topic that holds the registry's state.
pub const TOPIC: &str = "_schemas";
