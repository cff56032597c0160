//! The environment variables of a Kafka image, and the files that they name.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Each image's module takes out the variables that it knows. Those that remain may be settings.
pub struct Variables {
    /// An empty variable counts as unset, so it is left out, unless it turns the check of hosts off.
    pub values: BTreeMap<String, String>,
    /// These variables were taken out, and have no effect.
    pub ignored: Vec<String>,
    /// The images' fixed paths start here. Only tests use another root than `/`.
    root: PathBuf,
}

impl Variables {
    pub fn new(values: impl IntoIterator<Item = (String, String)>, root: &Path) -> Self {
        let values = values.into_iter().filter(|(name, value)| {
            !value.trim().is_empty() || name.ends_with("_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM")
        });
        let values = values.map(|(name, value)| (name, value.trim().to_owned())).collect();
        Self { values, ignored: Vec::new(), root: root.into() }
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.values.remove(name)
    }

    pub fn ignore(&mut self, is_unused: impl Fn(&str) -> bool) {
        let unused = self.values.extract_if(.., |name, _| is_unused(name));
        self.ignored.extend(unused.map(|(name, _)| name));
    }

    /// Returns the value of a setting, whose variable is `KAFKA_CFG_NAME` or `KAFKA_NAME`.
    pub fn setting(&self, name: &str) -> Option<&str> {
        let spelled = |prefix| self.values.get(&format!("{prefix}{name}"));
        spelled("KAFKA_CFG_").or(spelled("KAFKA_")).map(String::as_str)
    }

    /// Gives a setting a value, unless a variable does. The value is read as a variable's is.
    pub fn set_default(&mut self, name: &str, value: &str) {
        self.values.entry(format!("KAFKA_{name}")).or_insert_with(|| value.into());
    }

    /// Returns each listener's name and protocol, in upper case.
    pub fn listeners(&self) -> Vec<(String, String)> {
        let list = self.setting("LISTENERS").or(self.setting("ADVERTISED_LISTENERS"));
        let map = self.setting("LISTENER_SECURITY_PROTOCOL_MAP");
        let [list, map] = [list, map].map(|it| it.unwrap_or_default().to_ascii_uppercase());
        let names = list.split(',').filter_map(|it| Some(it.split_once("://")?.0.trim()));
        let listeners = names.map(|name| {
            let mut entries = map.rsplit(',').filter_map(|it| it.split_once(':'));
            let protocol = entries.find(|it| it.0.trim() == name).map_or(name, |it| it.1.trim());
            (name.to_owned(), protocol.to_owned())
        });
        listeners.collect()
    }

    pub fn has_tls_listener(&self) -> bool {
        self.listeners().iter().any(|(_, protocol)| protocol.ends_with("SSL"))
    }

    pub fn has_sasl_listener(&self) -> bool {
        self.listeners().iter().any(|(_, protocol)| protocol.starts_with("SASL"))
    }

    /// Returns where one of the images' absolute paths is.
    pub fn fixed_path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }
}

/// Returns the text of the file that `variable` names, without a byte order mark.
pub fn read_file(path: &Path, variable: &str) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        .with_context(|| format!("{variable}: cannot read {path:?}"))?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// Writes a path so that [`unescape`] gives it back.
pub fn escape(path: &Path) -> String {
    path.to_string_lossy().replace('\\', r"\\")
}

/// Reads a value as Java does after an image has pasted it into a properties file. Unlike there, a
/// line end without a backslash does not cut the value short.
pub fn unescape(value: &str) -> anyhow::Result<String> {
    let (mut units, mut rest) = (Vec::new(), value);
    while let Some((plain, escaped)) = rest.split_once('\\') {
        units.extend(plain.encode_utf16());
        let mut after = escaped.chars();
        let first = after.next();
        rest = after.as_str();
        match first {
            Some('n') => units.push(b'\n'.into()),
            Some('r') => units.push(b'\r'.into()),
            Some('t') => units.push(b'\t'.into()),
            Some('f') => units.push(0x0c),
            Some('u') => {
                let digits = rest.get(..4).filter(|it| !it.starts_with('+'));
                let unit = digits.and_then(|it| u16::from_str_radix(it, 16).ok());
                units.push(unit.context(r"\u needs four hex digits; write a backslash as \\")?);
                rest = &rest[4..];
            }
            Some('\r' | '\n') => rest = rest.trim_start(),
            Some(other) => units.extend(other.encode_utf16(&mut [0; 2]).iter()),
            None => {}
        }
    }
    Ok(String::from_utf16_lossy(&units) + rest)
}
