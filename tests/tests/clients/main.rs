//! Real clients against the real binary. This is one test program, so it is linked only once.

#[macro_use]
mod each_client;

mod admin;
#[cfg(feature = "stock-tools")]
mod applications;
mod browsing;
mod cleanup;
mod cluster;
mod command_line;
mod commands;
mod commits;
mod crash;
mod damage;
mod drill;
mod embedded;
mod environments;
mod faults;
mod fetching;
mod fixture;
mod group_actions;
mod groups;
mod http;
mod insight;
mod killable_member;
mod login;
#[cfg(target_os = "linux")]
mod memory;
mod producing;
mod protocols;
mod quotas;
mod rebalances;
mod restart;
mod schema_registry;
#[cfg(feature = "stock-tools")]
mod stock_tools;
#[cfg(feature = "stock-tools")]
mod stored;
mod surface;
mod transactions;
