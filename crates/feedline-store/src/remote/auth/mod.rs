//! Obtains and renews credentials, and signs requests with them.
//!
//! The libraries' default chains end at an instance metadata address, so none of them is used. The settings choose
//! exactly one source, and a source that needs such an address only if `instance_credentials` is set.

mod assume_role;
mod aws;
mod azure;
mod context;
mod google;
mod keyring;
mod provider;
mod sign;
mod source;
#[cfg(test)]
mod tests;

pub(super) use self::keyring::Keyring;
pub(super) use self::sign::sign;
