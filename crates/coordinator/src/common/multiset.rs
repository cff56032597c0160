//! A multiset counts the members that have some property, so that a request need not visit them
//! all.

use std::collections::BTreeMap;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Multiset<T>(BTreeMap<T, usize>);

impl<T> Default for Multiset<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Clone> Multiset<T> {
    pub fn count(&self, item: &T) -> usize {
        self.0.get(item).copied().unwrap_or(0)
    }

    /// Returns each distinct item in order, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (&T, usize)> {
        self.0.iter().map(|(item, count)| (item, *count))
    }

    pub fn add(&mut self, item: &T) {
        *self.0.entry(item.clone()).or_default() += 1;
    }

    pub fn subtract(&mut self, item: &T) {
        match self.0.get_mut(item) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.0.remove(item)),
        }
    }
}
