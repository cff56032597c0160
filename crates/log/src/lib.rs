//! Kafka partitions on disk.
