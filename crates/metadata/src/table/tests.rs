//! The tables hold together.
