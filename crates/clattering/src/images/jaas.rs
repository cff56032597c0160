//! This module reads the users in a JAAS file. No message quotes a value, since it may be a
//! password.
//!
//! The file is a list of `SECTION { MODULE FLAG KEY=VALUE ...; ... };`.

use std::collections::BTreeMap;
use std::iter::Peekable;

use anyhow::{Context, bail, ensure};
use clattering_protocol::Quoted;
use regex::Regex;

const DEFAULT_SECTION: &str = "KafkaServer";
const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
const SCRAM_MODULE: &str = "org.apache.kafka.common.security.scram.ScramLoginModule";
const OAUTH_MODULE: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";
const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

pub struct JaasFile {
    sections: BTreeMap<String, Vec<Module>>,
}

struct Module {
    class: String,
    options: BTreeMap<String, String>,
}

struct Token {
    line: usize,
    /// A word or a string has a text, and a mark such as `=` has none.
    text: Option<String>,
    mark: Option<char>,
}

struct Parser(Peekable<std::vec::IntoIter<Token>>);

impl JaasFile {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let mut parser = Parser(tokens(text).into_iter().peekable());
        let mut sections = BTreeMap::new();
        while parser.0.peek().is_some() {
            let name = parser.text("a section's name")?;
            parser.expect('{')?;
            let mut modules = Vec::new();
            while !parser.skip('}') {
                modules.push(parser.module()?);
            }
            parser.skip(';');
            ensure!(!sections.contains_key(&name), "it has the section {} twice", Quoted(&name));
            sections.insert(name, modules);
        }
        Ok(Self { sections })
    }

    /// Returns the PLAIN users of a listener, by name. As in Kafka, the listener's own section
    /// replaces `KafkaServer`, and of two modules that define a user the first counts.
    /// `properties` are the JVM's, which replace each `${NAME}` in a password.
    pub fn plain_users(
        &self,
        listener: &str,
        properties: &BTreeMap<String, String>,
    ) -> anyhow::Result<BTreeMap<String, String>> {
        let modules = self.section(listener)?;
        let is_built_in = |it: &Module| [PLAIN_MODULE, SCRAM_MODULE].contains(&&*it.class);
        if let Some(Module { class, .. }) =
            modules.first().filter(|_| !modules.iter().any(is_built_in))
        {
            let cause = match class {
                _ if class.contains("Krb5") => "Kerberos is not supported",
                _ if class.contains("OAuthBearer") => "that module has no users for PLAIN",
                _ => "Clattering cannot run a Java plug-in",
            };
            bail!(
                "listener {listener} needs {}, and {cause}. Define the users in {PLAIN_MODULE} \
                 instead",
                Quoted(class)
            );
        }
        let options = modules.iter().rev().filter(|it| it.class == PLAIN_MODULE);
        let users = options.flat_map(|it| &it.options).filter_map(|(key, password)| {
            let name = key.strip_prefix("user_")?;
            Some(expand_option(key, password, properties).map(|it| (name.to_owned(), it)))
        });
        users.collect()
    }

    /// Returns the name and the password with which Kafka's brokers would log in by SCRAM.
    pub fn scram_login(
        &self,
        listener: &str,
        properties: &BTreeMap<String, String>,
    ) -> Option<(String, String)> {
        let module = self.section(listener).ok()?.iter().find(|it| it.class == SCRAM_MODULE)?;
        let option = |key| expand(module.options.get(key)?, properties);
        option("username").zip(option("password"))
    }

    /// Returns the options of a listener's module for OAUTHBEARER. Without one, there are none.
    pub fn oauth_options(
        &self,
        listener: &str,
        properties: &BTreeMap<String, String>,
    ) -> anyhow::Result<BTreeMap<String, String>> {
        let modules = self.section(listener).into_iter().flatten();
        let options = modules.filter(|it| it.class == OAUTH_MODULE).take(1);
        let options = options.flat_map(|it| &it.options);
        options
            .map(|(key, value)| Ok((key.clone(), expand_option(key, value, properties)?)))
            .collect()
    }

    fn section(&self, listener: &str) -> anyhow::Result<&Vec<Module>> {
        let own = format!("{}.{DEFAULT_SECTION}", listener.to_ascii_lowercase());
        let modules = self.sections.get(&own).or(self.sections.get(DEFAULT_SECTION));
        modules.with_context(|| format!("it has no section {DEFAULT_SECTION} or {own}"))
    }
}

impl Parser {
    fn module(&mut self) -> anyhow::Result<Module> {
        let class = self.text("a login module's class, or }")?;
        let line = self.place();
        let flag = self.text("required")?.to_ascii_lowercase();
        ensure!(FLAGS.contains(&&*flag), "expected required {line}");
        let mut options = BTreeMap::new();
        while !self.skip(';') {
            let key = self.text("KEY=\"VALUE\" or ;")?;
            self.expect('=')?;
            options.insert(key, self.text("a value in quotation marks")?);
        }
        Ok(Module { class, options })
    }

    fn text(&mut self, wanted: &str) -> anyhow::Result<String> {
        let token = self.0.next_if(|it| it.text.is_some());
        token.and_then(|it| it.text).with_context(|| format!("expected {wanted} {}", self.place()))
    }

    fn skip(&mut self, mark: char) -> bool {
        self.0.next_if(|it| it.mark == Some(mark)).is_some()
    }

    fn expect(&mut self, mark: char) -> anyhow::Result<()> {
        ensure!(self.skip(mark), "expected {mark} {}", self.place());
        Ok(())
    }

    fn place(&mut self) -> String {
        self.0.peek().map_or("at the end".into(), |it| format!("on line {}", it.line))
    }
}

/// A quotation mark without its partner on the same line becomes a mark that no rule accepts.
fn tokens(text: &str) -> Vec<Token> {
    let pattern = concat!(
        r"/\*[^*]*\*+(?:[^/*][^*]*\*+)*/|//[^\n]*",
        r#"|"((?:[^"\\\r\n]|\\.)*)"|'((?:[^'\\\r\n]|\\.)*)'"#,
        r#"|(?<word>[^ \t\r\n{};="'/]+)|(?<mark>[^ \t\r\n])"#,
    );
    let pattern = Regex::new(pattern).expect("the pattern is valid");
    let (mut line, mut counted) = (1, 0);
    let tokens = pattern.captures_iter(text).filter_map(|token| {
        let part = token.iter().skip(1).flatten().next()?;
        line += text[counted..part.start()].matches('\n').count();
        counted = part.start();
        let mark = token.name("mark").and_then(|it| it.as_str().chars().next());
        Some(Token { line, text: mark.is_none().then(|| unescape(part.as_str())), mark })
    });
    tokens.collect()
}

/// Reads the escapes of a JAAS string, which are those of C.
pub fn unescape(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text.chars().peekable());
    while let Some(next) = rest.next() {
        let escaped = if next == '\\' { rest.next() } else { None };
        plain.push(match escaped {
            None => next,
            Some('a') => '\x07',
            Some('b') => '\x08',
            Some('f') => '\x0c',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('v') => '\x0b',
            Some(first @ '0'..='7') => {
                let more = std::iter::from_fn(|| rest.next_if(|it| it.is_digit(8)));
                let digits = [first].into_iter().chain(more.take(if first <= '3' { 2 } else { 1 }));
                digits.fold(0, |code, digit| code * 8 + (digit as u8 - b'0')).into()
            }
            Some(other) => other,
        });
    }
    plain
}

fn expand_option(
    key: &str,
    value: &str,
    properties: &BTreeMap<String, String>,
) -> anyhow::Result<String> {
    expand(value, properties)
        .with_context(|| format!("{} has a ${{NAME}} that no -DNAME=VALUE defines", Quoted(key)))
}

/// Returns `None` if a property is missing. Its placeholder must not become the password.
fn expand(text: &str, properties: &BTreeMap<String, String>) -> Option<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, (name, after))) =
        rest.split_once("${").and_then(|(before, it)| Some((before, it.split_once('}')?)))
    {
        expanded = expanded + before + properties.get(name)?;
        rest = after;
    }
    Some(expanded + rest)
}
