//! Listeners, connections and request handlers.
