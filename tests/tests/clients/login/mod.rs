//! Real clients, the command line and HTTP, with TLS and SASL.
