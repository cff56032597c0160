//! Apache Kafka's own tools, unmodified. Each run starts a JVM, so these tests wait with
//! librdkafka, and run a tool only when its answer is settled.

mod consumers;
mod dump_log;
mod topics;
