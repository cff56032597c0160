//! Kafka's config providers (KIP-421), which replace `${PROVIDER:PATH:KEY}` in a setting's value.
//!
//! Kafka leaves a placeholder that it cannot resolve in place, where its text may become a password.
//! Here that stops the start. No message quotes a provided value, or text that may be a password.
//!
//! The library and the binary both include this module.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use clattering_protocol::{Printable, Quoted};
use java_properties::PropertiesIter;
use regex::{Regex, bytes};

const PROVIDERS: &str = "config.providers";
const PACKAGE: &str = "org.apache.kafka.common.config.provider.";
const MAX_FILE_BYTES: u64 = 1 << 20;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}]*)\}").expect("the pattern is valid"));

#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", Printable::of(setting))]
pub struct ProviderError {
    setting: String,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(
        "the provider cannot be loaded; there are only FileConfigProvider, DirectoryConfigProvider \
         and EnvVarConfigProvider of {PACKAGE}*"
    )]
    UnknownClass,
    #[error("the provider has no parameter of this name")]
    UnknownParameter,
    #[error("it is not a valid regular expression")]
    BadPattern,
    #[error("a placeholder names a provider that is not in {PROVIDERS}")]
    UnknownProvider,
    #[error("a placeholder is not ${{PROVIDER:KEY}} or ${{PROVIDER:PATH:KEY}}")]
    Malformed,
    #[error("a placeholder needs a path, as in ${{PROVIDER:PATH:KEY}}")]
    MissingPath,
    #[error("cannot read {0:?}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("{0:?} is outside the provider's allowed.paths")]
    ForbiddenPath(PathBuf),
    #[error("{path:?} has no {}", Quoted(key))]
    MissingKey { path: PathBuf, key: String },
    #[error("{} is not the name of a file", Quoted(.0))]
    BadFileName(String),
    #[error("the variable {} is not set", Quoted(.0))]
    MissingVariable(String),
    #[error("the variable {} does not match the provider's allowlist.pattern", Quoted(.0))]
    ForbiddenVariable(String),
}

enum Provider {
    /// Reads a key of a properties file.
    File(AllowedPaths),
    /// Reads a whole file in a directory.
    Directory(AllowedPaths),
    /// Reads a variable, whose name must match the pattern if there is one.
    Env(Option<bytes::Regex>),
}

/// The directories that a provider may read. An empty list allows every path.
struct AllowedPaths(Vec<PathBuf>);

/// Lends out settings in the form that [`resolve`] takes.
pub fn values_mut(settings: &mut [(String, String)]) -> impl Iterator<Item = (&str, &mut String)> {
    settings.iter_mut().map(|(name, value)| (name.as_str(), value))
}

/// Replaces the placeholders in all values. If a provider's setting is given twice, the later value
/// counts.
pub fn resolve<'a>(
    settings: impl Iterator<Item = (&'a str, &'a mut String)>,
) -> Result<(), ProviderError> {
    let settings =
        Vec::from_iter(settings.map(|(name, it)| (name.trim().to_ascii_lowercase(), it)));
    let latest = BTreeMap::from_iter(settings.iter().map(|(name, value)| (&**name, value.trim())));
    let names = latest.get(PROVIDERS).copied().unwrap_or_default().to_ascii_lowercase();
    let mut providers = BTreeMap::new();
    for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        providers.insert(name, Provider::new(name, &latest)?);
    }
    for (setting, value) in settings.into_iter().filter(|(_, value)| value.contains("${")) {
        let is_secret = setting.ends_with("sasl.jaas.config") || setting.ends_with(".secret");
        *value = substitute(value, &providers, is_secret)
            .map_err(|fault| ProviderError { setting, fault })?;
    }
    Ok(())
}

/// As in Kafka, a provided value is not searched for further placeholders.
fn substitute(
    text: &str,
    providers: &BTreeMap<&str, Provider>,
    is_secret: bool,
) -> Result<String, Fault> {
    let (mut resolved, mut copied) = (String::new(), 0);
    for placeholder in PLACEHOLDER.find_iter(text) {
        let inside = &text[placeholder.start() + "${".len()..placeholder.end() - "}".len()];
        let (name, path, key) = match Vec::from_iter(inside.splitn(3, ':'))[..] {
            [name, key] => (name, "", key),
            [name, path, key] => (name, path, key),
            // In a secret, this text is a variable that no shell replaced. In other settings it may
            // be a regular expression's group.
            _ if is_secret => return Err(Fault::Malformed),
            _ => continue,
        };
        let provider = providers.get(&*name.to_ascii_lowercase()).ok_or(Fault::UnknownProvider)?;
        resolved += &text[copied..placeholder.start()];
        resolved += provider.get(path, key)?.trim();
        copied = placeholder.end();
    }
    Ok(resolved + &text[copied..])
}

impl Provider {
    /// A provider that is named `file`, `directory` or `env` needs no class.
    fn new(name: &str, settings: &BTreeMap<&str, &str>) -> Result<Self, ProviderError> {
        let full_name = |suffix: &str| format!("{PROVIDERS}.{name}.{suffix}");
        let text =
            |suffix: &str| settings.get(&*full_name(suffix)).copied().filter(|it| !it.is_empty());
        let error = |suffix: &str, fault| ProviderError { setting: full_name(suffix), fault };
        let (paths, pattern) = ("param.allowed.paths", "param.allowlist.pattern");
        let allowed_paths = || {
            let list = text(paths).into_iter().flat_map(|list| list.split(','));
            let list = list.map(|path| real_path(Path::new(path.trim()))).collect::<Result<_, _>>();
            list.map(AllowedPaths).map_err(|fault| error(paths, fault))
        };
        let (provider, parameter) = match (text("class").map(|it| it.strip_prefix(PACKAGE)), name) {
            (Some(Some("FileConfigProvider")), _) | (None, "file") => {
                (Self::File(allowed_paths()?), paths)
            }
            (Some(Some("DirectoryConfigProvider")), _) | (None, "directory") => {
                (Self::Directory(allowed_paths()?), paths)
            }
            (Some(Some("EnvVarConfigProvider")), _) | (None, "env") => {
                let whole = text(pattern)
                    .map(|it| bytes::Regex::new(&format!("(?-u)^(?:{it})$")))
                    .transpose();
                (Self::Env(whole.map_err(|_| error(pattern, Fault::BadPattern))?), pattern)
            }
            _ => return Err(error("class", Fault::UnknownClass)),
        };
        // A misspelled parameter would otherwise lift a restriction.
        let prefix = full_name("");
        let mut given = settings.keys().filter_map(|it| it.strip_prefix(&prefix));
        match given.find(|it| ![parameter, "class"].contains(it)) {
            Some(unknown) => Err(error(unknown, Fault::UnknownParameter)),
            None => Ok(provider),
        }
    }

    fn get(&self, path: &str, key: &str) -> Result<String, Fault> {
        match self {
            Self::File(_) | Self::Directory(_) if path.is_empty() => Err(Fault::MissingPath),
            Self::File(allowed) => {
                let (text, mut found) = (allowed.read(Path::new(path))?, None);
                PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
                    .read_into(|name, value| {
                        found = (name == key).then_some(value).or(found.take())
                    })
                    .map_err(|_| {
                        Fault::Unreadable(
                            path.into(),
                            io::Error::other("it is not a properties file"),
                        )
                    })?;
                found.ok_or_else(|| Fault::MissingKey { path: path.into(), key: key.into() })
            }
            Self::Directory(_) if Path::new(key).file_name() != Some(key.as_ref()) => {
                Err(Fault::BadFileName(key.into()))
            }
            Self::Directory(allowed) => allowed.read(&Path::new(path).join(key)),
            Self::Env(_) if !path.is_empty() => Err(Fault::Malformed),
            Self::Env(Some(pattern)) if !pattern.is_match(key.as_bytes()) => {
                Err(Fault::ForbiddenVariable(key.into()))
            }
            Self::Env(_) => std::env::var(key).map_err(|_| Fault::MissingVariable(key.into())),
        }
    }
}

impl AllowedPaths {
    /// Returns the file's text, without a byte order mark.
    fn read(&self, path: &Path) -> Result<String, Fault> {
        if !self.0.is_empty() {
            let real = real_path(path)?;
            if !self.0.iter().any(|allowed| real.starts_with(allowed)) {
                return Err(Fault::ForbiddenPath(path.into()));
            }
        }
        let read = || {
            let text = io::read_to_string(File::open(path)?.take(MAX_FILE_BYTES + 1))?;
            if text.len() as u64 > MAX_FILE_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            Ok(text.trim_start_matches('\u{feff}').to_owned())
        };
        read().map_err(|cause| Fault::Unreadable(path.into(), cause))
    }
}

fn real_path(path: &Path) -> Result<PathBuf, Fault> {
    path.canonicalize().map_err(|cause| Fault::Unreadable(path.into(), cause))
}
