//! Reads the settings of a store from environment variables and AWS profiles.

mod complete;
mod environment;
mod hub;
pub(super) mod profile;
mod variables;

pub(super) use self::complete::{complete, has_keys};
pub(crate) use self::environment::Environment;
pub(super) use self::profile::Profile;
pub(super) use self::variables::{Variables, key_variables};
