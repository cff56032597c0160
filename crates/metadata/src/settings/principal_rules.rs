//! `ssl.principal.mapping.rules` maps a certificate's subject to a user's name (KIP-371).

use std::str::FromStr;
use std::sync::LazyLock;

use clattering_protocol::Quoted;
use regex::bytes::{Regex, RegexBuilder};

static RULE: LazyLock<Regex> = LazyLock::new(|| {
    let part = r"((?:\\.|[^\\/])*)";
    Regex::new(&format!(r"(?s-u)^\s*(?:DEFAULT|RULE:{part}/{part}/([LU]?))\s*(?:,|$)"))
        .expect("the pattern is valid")
});
/// Java reads `$1x` as group 1 and an `x`.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s-u)\\(.)|\$(\d+)").expect("the pattern is valid"));

#[derive(Clone, Debug)]
pub struct PrincipalRules(Vec<Rule>);

#[derive(Clone, Debug)]
enum Rule {
    Default,
    Replace { pattern: Regex, replacement: Vec<u8>, case: Option<u8> },
}

/// This error names the first rule that cannot be parsed.
#[derive(Debug, thiserror::Error)]
#[error("ssl.principal.mapping.rules: {problem} at {}", Quoted(rest))]
pub struct PrincipalRulesError {
    problem: &'static str,
    rest: String,
}

impl PrincipalRules {
    /// Returns the name that the first matching rule makes of `subject`.
    pub fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| {
            let Rule::Replace { pattern, replacement, case } = rule else {
                return Some(subject.to_owned());
            };
            let mut name = Vec::new();
            pattern.captures(subject.as_bytes())?.expand(replacement, &mut name);
            let name = String::from_utf8_lossy(&name);
            Some(match case {
                Some(b'L') => name.to_lowercase(),
                Some(_) => name.to_uppercase(),
                None => name.into_owned(),
            })
        })
    }
}

impl FromStr for PrincipalRules {
    type Err = PrincipalRulesError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut rest, mut rules) = (text.trim(), Vec::new());
        while !rest.is_empty() {
            let problem = |problem| PrincipalRulesError { problem, rest: rest.to_owned() };
            let found = RULE
                .captures(rest.as_bytes())
                .ok_or_else(|| problem("expected DEFAULT or RULE:PATTERN/REPLACEMENT/"))?;
            rules.push(match found.get(1).map(|it| String::from_utf8_lossy(it.as_bytes())) {
                None => Rule::Default,
                Some(pattern) => Rule::Replace {
                    pattern: RegexBuilder::new(&format!("^(?:{pattern})$"))
                        .unicode(false)
                        .build()
                        .map_err(|_| problem("the pattern is not in RE2's syntax"))?,
                    replacement: convert_replacement(&found[2]),
                    case: found[3].first().copied(),
                },
            });
            rest = &rest[found[0].len()..];
        }
        Ok(Self(if rules.is_empty() { vec![Rule::Default] } else { rules }))
    }
}

fn convert_replacement(replacement: &[u8]) -> Vec<u8> {
    let respelled =
        REFERENCE.replace_all(replacement, |found: &regex::bytes::Captures| {
            match found.get(1).map(|escaped| escaped.as_bytes()) {
                Some(b"$") => b"$$".to_vec(),
                Some(escaped) => escaped.to_vec(),
                None => [b"${", &found[2], b"}"].concat(),
            }
        });
    respelled.into_owned()
}
