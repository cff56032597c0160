//! Writes samples straight into Prometheus's text format.
//!
//! A scrape can have a million samples. The registry of the `prometheus` crate would keep each as an
//! object with its own labels, which takes about twenty times the memory of the text.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::mem;
use std::rc::Rc;

/// The text is kept in pieces of about this size, so that it is never copied as it grows.
const PIECE_BYTES: usize = 64 << 10;

/// This holds the metrics of one scrape, by name.
#[derive(Default)]
pub(super) struct Exposition(RefCell<BTreeMap<&'static str, Rc<RefCell<Family>>>>);

/// These are the samples of one metric, which must stand together in the text.
struct Family {
    header: String,
    full_pieces: Vec<String>,
    last_piece: String,
}

impl Exposition {
    /// Returns a function that adds a sample, given the values of `labels`. No two samples of a metric
    /// may have the same values.
    pub fn gauge(
        &self,
        name: &'static str,
        help: &str,
        labels: &[&'static str],
    ) -> impl Fn(&[&str], f64) + use<> {
        self.family(name, "gauge", help, labels)
    }

    /// Works like [`gauge`](Self::gauge).
    pub fn counter(
        &self,
        name: &'static str,
        help: &str,
        labels: &[&'static str],
    ) -> impl Fn(&[&str], f64) + use<> {
        self.family(name, "counter", help, labels)
    }

    fn family(
        &self,
        name: &'static str,
        kind: &str,
        help: &str,
        labels: &[&'static str],
    ) -> impl Fn(&[&str], f64) + use<> {
        let header = format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        let family = Family { header, full_pieces: Vec::new(), last_piece: String::new() };
        let family = Rc::new(RefCell::new(family));
        self.0.borrow_mut().insert(name, family.clone());
        // The text has the labels in alphabetical order.
        let mut labels = Vec::from_iter(labels.iter().copied().zip(0..));
        labels.sort_unstable();
        move |values, value| {
            let labels = labels.iter().map(|&(label, place): &(_, usize)| (label, values[place]));
            family.borrow_mut().add(name, labels, value);
        }
    }

    /// Returns the text in pieces. It leaves out the metrics that have no sample.
    pub fn finish(self) -> Vec<String> {
        let mut pieces = Vec::new();
        for family in self.0.into_inner().values() {
            let Family { header, full_pieces, last_piece } = &mut *family.borrow_mut();
            if !last_piece.is_empty() {
                pieces.push(mem::take(header));
                pieces.append(full_pieces);
                pieces.push(mem::take(last_piece));
            }
        }
        pieces
    }
}

impl Family {
    fn add<'a>(
        &mut self,
        name: &str,
        labels: impl Iterator<Item = (&'a str, &'a str)>,
        value: f64,
    ) {
        // An ordinary line fits in what is left of the piece.
        if self.last_piece.len() > PIECE_BYTES - 1024 {
            let next = String::with_capacity(PIECE_BYTES);
            self.full_pieces.push(mem::replace(&mut self.last_piece, next));
        }
        let (text, mut separator) = (&mut self.last_piece, '{');
        text.push_str(name);
        for (label, value) in labels {
            text.push(mem::replace(&mut separator, ','));
            text.push_str(label);
            text.push_str("=\"");
            push_escaped(text, value);
            text.push('"');
        }
        text.push_str(if separator == ',' { "} " } else { " " });
        // Nearly all values are whole numbers, which are much quicker to write.
        let whole = value as i64;
        _ = if whole as f64 == value {
            writeln!(text, "{whole}")
        } else {
            writeln!(text, "{value}")
        };
    }
}

fn push_escaped(text: &mut String, value: &str) {
    if value.bytes().any(|byte| matches!(byte, b'\\' | b'"' | b'\n')) {
        text.push_str(&value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    } else {
        text.push_str(value);
    }
}

#[cfg(test)]
mod tests {
    use prometheus::{GaugeVec, Opts, Registry, TextEncoder};

    use super::*;

    #[test]
    fn the_text_equals_that_of_the_prometheus_crate() {
        let (exposition, registry) = (Exposition::default(), Registry::new());
        let mut names = Vec::from_iter((0..5000).map(|number| format!("group-{number:04}")));
        names.extend(["z \"quoted\" \\n \n é".to_owned(), "z".repeat(2 * PIECE_BYTES)]);
        for (metric, labels, count) in
            [("a", &["topic", "group"][..], names.len()), ("b", &[], 1), ("c", &["topic"], 0)]
        {
            let ours = exposition.gauge(metric, "Help.", labels);
            let theirs = GaugeVec::new(Opts::new(metric, "Help."), labels).unwrap();
            registry.register(Box::new(theirs.clone())).unwrap();
            for (number, name) in names[..count].iter().enumerate() {
                let (values, value) = (&["t", name][..labels.len()], number as f64 / 4.0 - 1.0);
                ours(values, value);
                theirs.with_label_values(values).set(value);
            }
        }
        let expected = TextEncoder::new().encode_to_string(&registry.gather()).unwrap();
        assert!(exposition.finish().concat() == expected);
    }
}
