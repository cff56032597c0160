//! This module decrypts with a password, by the schemes that keytool and openssl use or once used.
//!
//! A function returns `None` if the password does not fit. Its caller knows which password that is.

use aes::{Aes128, Aes192, Aes256};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, InnerIvInit, KeyInit};
use des::{Des, TdesEde2, TdesEde3};
use md5::Md5;
use pkcs5::pbes1::{PBE_WITH_MD5_AND_DES_CBC_OID, PBE_WITH_SHA1_AND_DES_CBC_OID};
use pkcs5::pbes2::{self, PBES2_OID};
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use pkcs12::pbe_params::{EncryptedPrivateKeyInfo, Pkcs12PbeParams};
use rc2::Rc2;
use rustls::pki_types::PrivateKeyDer;
use sha1::digest::FixedOutputReset;
use sha1::digest::block_api::BlockSizeUser;
use sha1::{Digest, Sha1};
use x509_cert::der::asn1::{AnyRef, ObjectIdentifier};
use x509_cert::der::{Decode, Encode};
use x509_cert::spki::AlgorithmIdentifierOwned;

use crate::Error;
use crate::contents::Key;

const JKS_KEY_PROTECTOR: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.42.2.17.1.1");
/// Java has this limit too. A damaged count must not keep a thread busy for hours.
const MAX_ITERATIONS: u32 = 5_000_000;

type Cipher = fn(&[u8], &[u8], &[u8]) -> Option<Vec<u8>>;

impl Key {
    pub(crate) fn open(&self, password: Option<&str>) -> Result<PrivateKeyDer<'static>, Error> {
        let text = password.unwrap_or_default();
        let plain = match self {
            Self::Plain(key) => return Ok(key.clone_key()),
            Self::Encrypted(der) => {
                let key = EncryptedPrivateKeyInfo::from_der(der)?;
                decrypt(&key.encryption_algorithm, key.encrypted_data.as_bytes(), text)?
            }
            Self::OpenSsl { cipher, data } => decrypt_openssl(cipher, data, text)?,
        };
        // One wrong password in 256 gives valid padding, so the result must also be valid DER.
        let plain = plain.filter(|it| AnyRef::from_der(it).is_ok());
        let refusal = password.map_or(Error::NoKeyPassword, |_| Error::WrongKeyPassword);
        plain.ok_or(refusal)?.try_into().map_err(|_| Error::UnsupportedKey)
    }
}

pub(crate) fn decrypt(
    algorithm: &AlgorithmIdentifierOwned,
    data: &[u8],
    password: &str,
) -> Result<Option<Vec<u8>>, Error> {
    let parameters = algorithm.parameters.to_der()?;
    let (key_size, cipher): (usize, Cipher) = match algorithm.oid {
        JKS_KEY_PROTECTOR => return decrypt_jks(data, password),
        PBES2_OID => return decrypt_pbes2(&parameters, data, password),
        PBE_WITH_MD5_AND_DES_CBC_OID => return decrypt_pbes1::<Md5>(&parameters, data, password),
        PBE_WITH_SHA1_AND_DES_CBC_OID => return decrypt_pbes1::<Sha1>(&parameters, data, password),
        pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC => (24, cbc::<TdesEde3>),
        pkcs12::PKCS_12_PBE_WITH_SHAAND2_KEY_TRIPLE_DES_CBC => (16, cbc::<TdesEde2>),
        pkcs12::PKCS_12_PBE_WITH_SHAAND128_BIT_RC2_CBC => (16, cbc::<Rc2>),
        pkcs12::PKCS_12_PBEWITH_SHAAND40_BIT_RC2_CBC => (5, cbc::<Rc2>),
        other => return Err(Error::unsupported(other)),
    };
    let Pkcs12PbeParams { salt, iterations } = Pkcs12PbeParams::from_der(&parameters)?;
    let derive = |kind, size| pkcs12_key::<Sha1>(password, salt.as_bytes(), iterations, kind, size);
    let key = derive(Pkcs12KeyType::EncryptionKey, key_size)?;
    Ok(cipher(&key, &derive(Pkcs12KeyType::Iv, 8)?, data))
}

pub(crate) fn pkcs12_key<D: Digest + FixedOutputReset + BlockSizeUser>(
    password: &str,
    salt: &[u8],
    iterations: i32,
    kind: Pkcs12KeyType,
    size: usize,
) -> Result<Vec<u8>, Error> {
    check_iterations(iterations.unsigned_abs())?;
    Ok(derive_key::<D>(&utf16(&format!("{password}\0")), salt, kind, iterations, size)?)
}

pub(crate) fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn check_iterations(count: u32) -> Result<(), Error> {
    if count > MAX_ITERATIONS { Err(Error::Damaged) } else { Ok(()) }
}

fn cbc<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    let cipher = cbc::Decryptor::inner_iv_slice_init(C::new_from_slice(key).ok()?, iv).ok()?;
    cipher.decrypt_padded_vec::<Pkcs7>(data).ok()
}

/// PBES2 (RFC 8018) is the default of today's tools. Java reads it only with PBKDF2, and so do we.
fn decrypt_pbes2(parameters: &[u8], data: &[u8], password: &str) -> Result<Option<Vec<u8>>, Error> {
    let unsupported = || Error::UnsupportedAlgorithm("PBES2 with this cipher or hash".into());
    let parameters = pbes2::Parameters::from_der(parameters).map_err(|_| unsupported())?;
    check_iterations(parameters.kdf.pbkdf2().ok_or_else(unsupported)?.iteration_count)?;
    match parameters.decrypt(password, data) {
        Err(pkcs5::Error::UnsupportedAlgorithm { oid }) => Err(Error::unsupported(oid)),
        Err(pkcs5::Error::AlgorithmParametersInvalid { .. }) => Err(Error::Damaged),
        outcome => Ok(outcome.ok()),
    }
}

/// PBES1 (RFC 8018) was the default of `openssl pkcs8` before version 1.1.
fn decrypt_pbes1<D: Digest>(
    parameters: &[u8],
    data: &[u8],
    password: &str,
) -> Result<Option<Vec<u8>>, Error> {
    let Pkcs12PbeParams { salt, iterations } = Pkcs12PbeParams::from_der(parameters)?;
    check_iterations(iterations.unsigned_abs())?;
    let first = D::digest([password.as_bytes(), salt.as_bytes()].concat());
    let derived = (1..iterations).fold(first, |digest, _| D::digest(digest));
    Ok(cbc::<Des>(&derived[..8], &derived[8..16], data))
}

/// A JKS key is a salt, the key masked with a chain of SHA-1 digests, and a digest of the key.
fn decrypt_jks(data: &[u8], password: &str) -> Result<Option<Vec<u8>>, Error> {
    let (salt, rest) = data.split_first_chunk::<20>().ok_or(Error::Damaged)?;
    let (masked, check) = rest.split_last_chunk::<20>().ok_or(Error::Damaged)?;
    let password = utf16(password);
    let digest = |bytes: &[u8]| -> [u8; 20] { Sha1::digest([&password, bytes].concat()).into() };
    let mask = std::iter::successors(Some(digest(salt)), |last| Some(digest(last))).flatten();
    let key = Vec::from_iter(masked.iter().zip(mask).map(|(byte, mask)| byte ^ mask));
    Ok((digest(&key) == *check).then_some(key))
}

/// `header` is `CIPHER,IV`. The key is a chain of MD5 digests, salted with the start of the IV.
fn decrypt_openssl(header: &str, data: &[u8], password: &str) -> Result<Option<Vec<u8>>, Error> {
    let (name, hex) = header.split_once(',').ok_or(Error::Damaged)?;
    let (key_size, cipher): (usize, Cipher) = match name {
        "AES-128-CBC" => (16, cbc::<Aes128>),
        "AES-192-CBC" => (24, cbc::<Aes192>),
        "AES-256-CBC" => (32, cbc::<Aes256>),
        "DES-EDE3-CBC" => (24, cbc::<TdesEde3>),
        "DES-CBC" => (8, cbc::<Des>),
        _ => return Err(Error::UnsupportedAlgorithm(name.escape_debug().take(32).collect())),
    };
    let iv = u128::from_str_radix(hex, 16).map_err(|_| Error::Damaged)?.to_be_bytes();
    let iv = match hex.len() {
        16 => &iv[8..],
        32 => &iv[..],
        _ => return Err(Error::Damaged),
    };
    let digest = |last: &[u8]| Md5::digest([last, password.as_bytes(), &iv[..8]].concat());
    let key = std::iter::successors(Some(digest(&[])), |last| Some(digest(last))).flatten();
    Ok(cipher(&Vec::from_iter(key.take(key_size)), iv, data))
}
