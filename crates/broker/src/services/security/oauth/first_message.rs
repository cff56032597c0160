//! The first message of an OAUTHBEARER client (RFC 7628, section 3.1).

const SEPARATOR: char = '\x01';

pub(crate) struct FirstMessage<'a> {
    /// This is the user that the client asks to act as, if it names one.
    pub identity: Option<String>,
    pub token: &'a str,
}

impl<'a> FirstMessage<'a> {
    /// Reads `n,[a=IDENTITY],^Aauth=Bearer TOKEN^A^A`. Further `KEY=VALUE^A` pairs are SASL
    /// extensions (KIP-342), which Kafka's own validators accept and do not use either.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (identity, pairs) = text.strip_prefix("n,")?.split_once(',')?;
        let identity = match identity {
            "" => None,
            named => Some(named.strip_prefix("a=")?.replace("=2C", ",").replace("=3D", "=")),
        };
        let pairs = pairs.strip_prefix(SEPARATOR)?.strip_suffix("\x01\x01")?;
        let mut auth = None;
        for pair in pairs.split(SEPARATOR) {
            let (key, value) = pair.split_once('=')?;
            if key == "auth" && auth.replace(value).is_some() {
                return None;
            }
        }
        let (scheme, token) = auth?.split_once(' ')?;
        let token = token.trim_start_matches(' ');
        scheme.eq_ignore_ascii_case("bearer").then_some(Self { identity, token })
    }
}
