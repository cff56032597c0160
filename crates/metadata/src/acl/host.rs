//! The host of an ACL is `*`, an address, or a range of addresses such as `10.0.0.0/8`.

use std::net::IpAddr;

use super::WILDCARD;

/// Any text without a slash is valid. If it is not an address, it matches no client.
pub(crate) fn is_valid_host(host: &str) -> bool {
    !host.contains('/') || range(host).is_some()
}

pub(super) fn includes(host: &str, client: IpAddr) -> bool {
    host == WILDCARD
        || range(host).is_some_and(|(network, free_bits)| {
            let differing = match (network, client.to_canonical()) {
                (IpAddr::V4(a), IpAddr::V4(b)) => u128::from(a.to_bits() ^ b.to_bits()),
                (IpAddr::V6(a), IpAddr::V6(b)) => a.to_bits() ^ b.to_bits(),
                _ => return false,
            };
            differing.checked_shr(free_bits).unwrap_or(0) == 0
        })
}

/// Returns an address in the range, and how many of its last bits may differ.
fn range(host: &str) -> Option<(IpAddr, u32)> {
    let Some((address, length)) = host.split_once('/') else {
        return Some((host.parse().ok()?, 0));
    };
    let address: IpAddr = address.parse().ok()?;
    let width: u32 = if address.is_ipv4() { 32 } else { 128 };
    Some((address, width.checked_sub(length.parse().ok()?)?))
}
