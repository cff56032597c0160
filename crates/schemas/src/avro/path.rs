//! A path names a place in a schema or in a value, such as `Order.lines[2].price`. It is a list on
//! the stack, so it costs nothing until a message prints it.

use std::fmt;

/// A longer path loses its beginning.
const MAX_PATH_BYTES: usize = 300;

#[derive(Clone, Copy)]
pub(super) enum Path<'a> {
    Root(&'a str),
    Field(&'a Path<'a>, &'a str),
    /// Every item of an array, or every value of a map.
    Items(&'a Path<'a>),
    Index(&'a Path<'a>, usize),
    Key(&'a Path<'a>, &'a str),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        let mut path = self;
        while text.len() < MAX_PATH_BYTES {
            let (parent, step) = match path {
                Self::Root(name) => return write!(f, "{name}{text}"),
                Self::Field(parent, name) => (parent, format!(".{name}")),
                Self::Items(parent) => (parent, "[]".to_owned()),
                Self::Index(parent, index) => (parent, format!("[{index}]")),
                Self::Key(parent, key) => (parent, format!("[{}]", super::document::quote(key))),
            };
            text.insert_str(0, &step);
            path = parent;
        }
        write!(f, "...{}", text.trim_start_matches('.'))
    }
}
