//! This module decides who is in each group, and which partitions each member owns.
//!
//! | Module | Job |
//! |---|---|
//! | `groups` | Holds the groups of every kind in one map |
//! | `classic` | Implements the classic protocol: JoinGroup, SyncGroup, Heartbeat and LeaveGroup |
//! | `classic_dispatch` | Passes those four requests to a group of either kind |
//! | `consumer`, `assignor` | Implement the consumer protocol (KIP-848) |
//! | `share` | Implements the membership of share groups (KIP-932), on top of `consumer` |
//! | `admin` | Describes and lists groups, evicts members and forces rebalances |
//! | `withholding` | Knows which partitions are paused, or held for a move of their offsets |
//! | `capacity` | Enforces `max.groups` and `max.coordinator.bytes` |
//! | `context` | Gives each group the time, the settings, the timers and a way to write records |
//! | `store` | Holds the state that the records add up to |
//! | `first_commit_times` | Remembers how long each committed offset has stood still |
//! | `api`, `config`, `member`, `rebalance`, `timer` | Define the types that all kinds of group use |

pub mod admin;
pub mod api;
pub mod assignor;
pub mod capacity;
pub mod classic;
mod classic_dispatch;
pub mod config;
pub mod consumer;
pub mod context;
pub mod first_commit_times;
pub mod groups;
pub mod member;
pub mod rebalance;
pub mod share;
pub mod store;
pub mod timer;
pub mod withholding;
