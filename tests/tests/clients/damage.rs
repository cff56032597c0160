//! Damaged files, `clattering check`, backup and restore.
