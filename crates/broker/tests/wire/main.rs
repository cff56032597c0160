//! Raw requests against a broker in this process. Expected values are Apache Kafka's answers.

mod access;
mod budget;
mod cleanup;
mod clock;
mod connections;
mod disk_faults;
mod faults;
mod fetch;
mod group_actions;
mod groups;
mod history;
mod large_replies;
mod limits;
mod login;
mod metadata;
mod mutations;
mod pitfalls;
mod power_loss;
mod produce;
mod samples;
mod sessions;
mod share_admin;
mod share_delivery;
mod support;
mod transactions;
mod versions;
