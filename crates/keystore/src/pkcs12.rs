//! This module reads a PKCS12 store (RFC 7292). The store holds *bags* of keys and certificates in
//! any order, and an attribute pairs each key with its certificate.

use hmac::{KeyInit, Mac, SimpleHmac};
use pkcs12::cms::content_info::ContentInfo;
use pkcs12::cms::encrypted_data::EncryptedData;
use pkcs12::kdf::Pkcs12KeyType;
use pkcs12::safe_bag::SafeContents;
use pkcs12::{AuthenticatedSafe, CertBag, MacData, SafeBag};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha1::digest::FixedOutputReset;
use sha1::digest::block_api::BlockSizeUser;
use sha1::{Digest, Sha1};
use sha2::{Sha224, Sha256, Sha384, Sha512};
use x509_cert::Certificate;
use x509_cert::der::asn1::{Any, AnyRef, ObjectIdentifier};
use x509_cert::der::oid::db::{rfc5911, rfc5912};
use x509_cert::der::{Decode, Encode};

use crate::Error;
use crate::contents::{Contents, Key, KeyEntry};
use crate::encryption::{decrypt, pkcs12_key};

const LOCAL_KEY_ID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.21");
/// keytool marks a trusted certificate with this attribute.
const TRUSTED: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.113894.746875.1.1");

struct CertificateBag<'a> {
    der: CertificateDer<'static>,
    key_id: Option<&'a Any>,
    is_trusted: bool,
}

/// Returns true if `file` starts as a store does: with a sequence, and then the version 3.
pub(crate) fn is_store(file: &[u8]) -> bool {
    file.starts_with(&[0x30]) && file.windows(3).take(7).any(|it| it == [2, 1, 3])
}

pub(crate) fn read(file: &[u8], password: Option<&str>) -> Result<Contents, Error> {
    let bags = match (bags(file, password.unwrap_or_default()), password) {
        (Err(Error::WrongStorePassword), None) => Err(Error::NoStorePassword),
        (other, _) => other,
    }?;
    let (mut keys, mut certificates) = (Vec::new(), Vec::new());
    for bag in &bags {
        let (value, key_id) =
            (AnyRef::from_der(&bag.bag_value)?.value(), attribute(bag, LOCAL_KEY_ID));
        match bag.bag_id {
            pkcs12::PKCS_12_KEY_BAG_OID => {
                keys.push((Key::Plain(PrivateKeyDer::Pkcs8(value.to_vec().into())), key_id));
            }
            pkcs12::PKCS_12_PKCS8_KEY_BAG_OID => keys.push((Key::Encrypted(value.into()), key_id)),
            pkcs12::PKCS_12_CERT_BAG_OID => certificates.push(CertificateBag {
                der: CertBag::from_der(value)?.cert_value.as_bytes().to_vec().into(),
                key_id,
                is_trusted: attribute(bag, TRUSTED).is_some(),
            }),
            _ => {}
        }
    }
    // The other certificates only complete a key's chain, so Java does not trust them. A store
    // that openssl made from certificates alone has no marks, and can only be meant for trust.
    let is_all_trusted = keys.is_empty() && !certificates.iter().any(|it| it.is_trusted);
    let trusted = certificates.iter().filter(|it| it.is_trusted || is_all_trusted);
    let entries =
        keys.into_iter().map(|(key, id)| KeyEntry { key, chain: chain(&certificates, id) });
    Ok(Contents {
        entries: entries.collect(),
        certificates: trusted.map(|it| it.der.clone()).collect(),
    })
}

fn bags(file: &[u8], password: &str) -> Result<Vec<SafeBag>, Error> {
    let store = pkcs12::Pfx::from_der(file)?;
    let parts = store.auth_safe.content.value();
    if let Some(mac) = &store.mac_data {
        match mac.mac.algorithm.oid {
            rfc5912::ID_SHA_1 => verify::<Sha1>(mac, password, parts),
            rfc5912::ID_SHA_224 => verify::<Sha224>(mac, password, parts),
            rfc5912::ID_SHA_256 => verify::<Sha256>(mac, password, parts),
            rfc5912::ID_SHA_384 => verify::<Sha384>(mac, password, parts),
            rfc5912::ID_SHA_512 => verify::<Sha512>(mac, password, parts),
            other => Err(Error::unsupported(other)),
        }?;
    }
    let mut bags = Vec::new();
    for ContentInfo { content_type, content } in AuthenticatedSafe::from_der(parts)? {
        bags.extend(match content_type {
            rfc5911::ID_DATA => SafeContents::from_der(content.value())?,
            rfc5911::ID_ENCRYPTED_DATA => {
                let part = EncryptedData::from_der(&content.to_der()?)?.enc_content_info;
                let data = part.encrypted_content.ok_or(Error::Damaged)?;
                let plain = decrypt(&part.content_enc_alg, data.as_bytes(), password)?;
                let bags = plain.and_then(|it| SafeContents::from_der(&it).ok());
                bags.ok_or(Error::WrongStorePassword)?
            }
            other => return Err(Error::unsupported(other)),
        });
    }
    Ok(bags)
}

fn verify<D>(mac: &MacData, password: &str, data: &[u8]) -> Result<(), Error>
where
    D: Digest + FixedOutputReset + BlockSizeUser,
{
    let (salt, size) = (mac.mac_salt.as_bytes(), <D as Digest>::output_size());
    let key = pkcs12_key::<D>(password, salt, mac.iterations, Pkcs12KeyType::Mac, size)?;
    let hmac = SimpleHmac::<D>::new_from_slice(&key).map_err(|_| Error::Damaged)?;
    let outcome = hmac.chain_update(data).verify_slice(mac.mac.digest.as_bytes());
    outcome.map_err(|_| Error::WrongStorePassword)
}

fn attribute(bag: &SafeBag, name: ObjectIdentifier) -> Option<&Any> {
    bag.bag_attributes.as_ref()?.iter().find(|it| it.oid == name)?.values.iter().next()
}

/// Returns the certificate of the key `key_id`, followed by its issuer, and so on.
fn chain(bags: &[CertificateBag], key_id: Option<&Any>) -> Vec<CertificateDer<'static>> {
    let parsed = |bag: &CertificateBag| Certificate::from_der(&bag.der).ok();
    let mut next = bags.iter().find(|it| it.key_id == key_id);
    let mut chain = Vec::new();
    while let Some(bag) = next.filter(|it| !chain.contains(&it.der)) {
        chain.push(bag.der.clone());
        let Some(certificate) = parsed(bag) else { break };
        let own = certificate.tbs_certificate();
        let is_issuer = |it: Certificate| it.tbs_certificate().subject() == own.issuer();
        next = bags.iter().find(|it| it.der != bag.der && parsed(it).is_some_and(is_issuer));
        next = next.filter(|_| own.issuer() != own.subject());
    }
    chain
}
