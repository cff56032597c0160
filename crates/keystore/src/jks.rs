//! This module reads Java's JKS format: a list of entries, and then a SHA-1 digest of the password
//! and that list.

use bytes::Buf;
use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};

use crate::Error;
use crate::contents::{Contents, Key, KeyEntry};
use crate::encryption::utf16;

pub(crate) const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const KEY_ENTRY: u32 = 1;
const CERTIFICATE_ENTRY: u32 = 2;
/// The format puts these words between the password and the entries.
const DIGEST_SALT: &[u8] = b"Mighty Aphrodite";

/// As in Java, the digest is not checked if there is no password.
pub(crate) fn read(file: &[u8], password: Option<&str>) -> Result<Contents, Error> {
    let mut rest = file;
    let (_magic, version) = (rest.try_get_u32()?, rest.try_get_u32()?);
    let mut contents = Contents::default();
    for _ in 0..rest.try_get_u32()? {
        let kind = rest.try_get_u32()?;
        let (_alias, _created) = (string(&mut rest)?, rest.try_get_u64()?);
        match kind {
            KEY_ENTRY => {
                let key = Key::Encrypted(bytes(&mut rest)?);
                let chain = (0..rest.try_get_u32()?).map(|_| certificate(&mut rest, version));
                contents.entries.push(KeyEntry { key, chain: chain.collect::<Result<_, _>>()? });
            }
            CERTIFICATE_ENTRY => contents.certificates.push(certificate(&mut rest, version)?),
            _ => return Err(Error::Damaged),
        }
    }
    let entries = &file[..file.len() - rest.len()];
    let stored = rest.get(..Sha1::output_size()).ok_or(Error::Damaged)?;
    let digest = |password| Sha1::digest([&utf16(password), DIGEST_SALT, entries].concat());
    match password {
        Some(password) if digest(password)[..] != *stored => Err(Error::WrongStorePassword),
        _ => Ok(contents),
    }
}

fn certificate(rest: &mut &[u8], version: u32) -> Result<CertificateDer<'static>, Error> {
    if version > 1 {
        let _certificate_type = string(rest)?;
    }
    Ok(bytes(rest)?.into())
}

fn string<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], Error> {
    let length = usize::from(rest.try_get_u16()?);
    rest.split_off(..length).ok_or(Error::Damaged)
}

fn bytes(rest: &mut &[u8]) -> Result<Vec<u8>, Error> {
    let length = rest.try_get_u32()? as usize;
    rest.split_off(..length).map(<[u8]>::to_vec).ok_or(Error::Damaged)
}
