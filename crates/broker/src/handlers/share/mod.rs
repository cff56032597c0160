//! The APIs by which the members of share groups get records, and say what has become of them.

mod acknowledgements;
mod common;
mod error_form;
mod injected_errors;
mod share_acknowledge;
mod share_fetch;
