//! This module reads PEM text. Line ends do not matter, because a properties file joins the lines
//! of a value. Text outside the blocks is ignored.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::pki_types::PrivateKeyDer;

use crate::Error;
use crate::contents::{Contents, Key, KeyEntry};

pub(crate) const BEGIN: &str = "-----BEGIN ";

pub(crate) fn read(text: &str) -> Result<Contents, Error> {
    let (mut keys, mut certificates) = (Vec::new(), Vec::new());
    for block in text.split(BEGIN).skip(1) {
        let (label, rest) = block.split_once("-----").ok_or(Error::Damaged)?;
        let (body, _) = rest.split_once("-----END ").ok_or(Error::Damaged)?;
        match (label, body.split_once("DEK-Info:")) {
            ("CERTIFICATE", _) => certificates.push(decode(body)?.into()),
            ("ENCRYPTED PRIVATE KEY", _) => keys.push(Key::Encrypted(decode(body)?)),
            (_, Some((_, rest))) => {
                let (cipher, body) =
                    rest.trim_start().split_once(char::is_whitespace).ok_or(Error::Damaged)?;
                keys.push(Key::OpenSsl { cipher: cipher.into(), data: decode(body)? });
            }
            _ if label.ends_with("PRIVATE KEY") => {
                let key = PrivateKeyDer::try_from(decode(body)?);
                keys.push(Key::Plain(key.map_err(|_| Error::UnsupportedKey)?));
            }
            _ => {}
        }
    }
    let entries = keys.into_iter().map(|key| KeyEntry { key, chain: certificates.clone() });
    Ok(Contents { entries: entries.collect(), certificates })
}

fn decode(body: &str) -> Result<Vec<u8>, Error> {
    BASE64_STANDARD.decode(String::from_iter(body.split_whitespace())).map_err(|_| Error::Damaged)
}
