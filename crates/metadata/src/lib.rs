//! Topics, settings and producer ids.
