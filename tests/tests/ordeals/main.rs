//! Long runs under kills, full disks and overload. `scripts/ordeals` runs them.
