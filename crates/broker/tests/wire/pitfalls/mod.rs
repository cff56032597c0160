//! Mistakes that are easy to make in a broker, and that a client's retries would hide.

mod admin;
mod connections;
mod disks;
mod groups;
mod records;
mod transactions;
mod versions;
