//! SASL, and what a client can do before it has logged in.
