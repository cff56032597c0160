//! This module collects the reasons for a refusal. A path starts at the value that was being
//! checked, so that one answer serves every field that has the same pair of schemas.

use std::rc::Rc;

use crate::compatibility::Incompatibility;

/// A few definitions that refer to each other can lead to one fault along millions of paths.
const MAX_FINDINGS: usize = 25;
const MAX_PATH_BYTES: usize = 300;

#[derive(Clone, PartialEq)]
struct Finding {
    path: Rc<str>,
    rule: &'static str,
    message: Rc<str>,
}

#[derive(Clone, Default)]
pub(super) struct Findings(Vec<Finding>);

impl Findings {
    pub fn one(rule: &'static str, message: String) -> Self {
        Self(vec![Finding { path: "".into(), rule, message: message.into() }])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() == MAX_FINDINGS
    }

    pub fn add(&mut self, rule: &'static str, message: String) {
        self.extend(Self::one(rule, message));
    }

    pub fn extend(&mut self, more: Self) {
        for finding in more.0 {
            if !self.is_full() && !self.0.contains(&finding) {
                self.0.push(finding);
            }
        }
    }

    /// Puts a step before each path. A path that is too long loses its start.
    pub fn under(mut self, step: &str) -> Self {
        for Finding { path, .. } in &mut self.0 {
            if !path.starts_with('…') {
                let step = if path.len() > MAX_PATH_BYTES { "…" } else { step };
                *path = format!("{step}{path}").into();
            }
        }
        self
    }

    pub fn into_incompatibilities(self) -> Vec<Incompatibility> {
        let convert = |Finding { path, rule, message }| Incompatibility {
            path: format!("${path}"),
            rule,
            message: message.to_string(),
        };
        self.0.into_iter().map(convert).collect()
    }
}
