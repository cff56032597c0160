//! This module rewrites JSON without white space. Unlike `serde_json::Value`, it keeps the order
//! of keys and the digits of numbers. Its input must be valid JSON within the nesting limit.

use std::collections::HashMap;
use std::iter::{self, Peekable};

use serde_json::Value;

/// Writes the text compactly, and escapes in strings only what must be escaped. So one schema
/// has one text, whether or not a client's JSON library escapes letters such as `é`.
pub(super) fn compact(json: &str) -> String {
    rewrite(&mut tokens(json).peekable(), false)
}

/// Does the same as `compact`, and sorts the keys of every object.
pub(super) fn sorted(json: &str) -> String {
    rewrite(&mut tokens(json).peekable(), true)
}

/// Splits the text into punctuation, strings, numbers and words.
pub(super) fn tokens(json: &str) -> impl Iterator<Item = &str> {
    const PUNCTUATION: &[u8] = b"{}[]:,";
    let mut rest = json;
    iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let bytes = rest.as_bytes();
        let length = match bytes.first()? {
            b'"' => string_length(bytes),
            first if PUNCTUATION.contains(first) => 1,
            _ => bytes
                .iter()
                .position(|byte| PUNCTUATION.contains(byte) || byte.is_ascii_whitespace())
                .unwrap_or(bytes.len()),
        };
        let (token, after) = rest.split_at_checked(length)?;
        rest = after;
        Some(token)
    })
}

fn string_length(bytes: &[u8]) -> usize {
    let mut end = 1;
    while let Some(&byte) = bytes.get(end).filter(|&&byte| byte != b'"') {
        end += if byte == b'\\' { 2 } else { 1 };
    }
    end + 1
}

fn rewrite<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, sort: bool) -> String {
    match tokens.next().unwrap_or_default() {
        "[" => {
            let mut items = Vec::new();
            while has_more(tokens) {
                items.push(rewrite(tokens, sort));
            }
            format!("[{}]", items.join(","))
        }
        "{" => rewrite_object(tokens, sort),
        token if token.contains('\\') => serde_json::from_str::<Value>(token)
            .map_or_else(|_| token.to_owned(), |string| string.to_string()),
        token => token.to_owned(),
    }
}

/// A repeated key keeps its first place and its last value, as in Java, Python and JavaScript.
fn rewrite_object<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, sort: bool) -> String {
    let mut members: Vec<(String, String)> = Vec::new();
    let mut places = HashMap::new();
    while has_more(tokens) {
        let key = rewrite(tokens, sort);
        tokens.next_if_eq(&":");
        let value = rewrite(tokens, sort);
        let place = *places.entry(key.clone()).or_insert(members.len());
        match members.get_mut(place) {
            Some(member) => member.1 = value,
            None => members.push((key, value)),
        }
    }
    if sort {
        members.sort_by_cached_key(|(key, _)| serde_json::from_str::<String>(key).ok());
    }
    let members: Vec<_> = members.iter().map(|(key, value)| format!("{key}:{value}")).collect();
    format!("{{{}}}", members.join(","))
}

/// Skips a comma or a closing bracket, and tells whether the array or the object goes on.
fn has_more<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> bool {
    tokens.next_if_eq(&",");
    tokens.next_if(|token| matches!(*token, "]" | "}")).is_none() && tokens.peek().is_some()
}
