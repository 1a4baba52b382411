//! Chooses a source of credentials when no keys are given, and wraps it as a caching provider.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use feedline_core::{Result, lock};

use super::source::Temporary;
use super::{aws, azure, context, google};
use crate::location::Scheme;
use crate::options::{CredentialsProvider, StorageOptions};
use crate::remote::settings::Environment;

/// Returns a provider for the source that the settings choose, or `None` if they choose none.
pub(super) fn find(
    vendor: Scheme,
    options: &StorageOptions,
    region: &str,
    environment: &Environment,
) -> Result<Option<CredentialsProvider>> {
    let source = match ((aws::Finder { options, region, environment }).find(vendor)?, vendor) {
        (None, Scheme::Gs) => google::find(options, environment)?,
        (None, Scheme::Az) => azure::find(options, environment)?,
        (source, _) => source,
    };
    let Some(source) = source else { return Ok(None) };
    let (context, cached) = (context::context(options, environment), Mutex::new(None::<Temporary>));
    Ok(Some(Arc::new(move || {
        if let Some(fresh) = lock(&cached).as_ref().filter(|cached| SystemTime::now() < cached.renew_at) {
            return Ok(fresh.keys.clone());
        }
        // A provider is called on a thread of its own, which has entered the I/O runtime.
        let obtained = tokio::runtime::Handle::current().block_on(source.obtain(&context))?;
        Ok(lock(&cached).insert(obtained).keys.clone())
    })))
}
