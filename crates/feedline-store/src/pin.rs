//! Ties locations on the Hugging Face Hub to the commit that their branch is at.

use feedline_core::{Cancel, Result};

use crate::location::Location;
use crate::runtime::block_on;
use crate::store::Store;

impl Store {
    /// Returns `location` with its commit if it is on the Hub, and else unchanged.
    ///
    /// A store asks for each revision's commit once. Whatever is found from the result keeps that commit, in a pickle too.
    pub fn pin(&self, mut location: Location, cancel: &Cancel) -> Result<Location> {
        if location.is_on_hub() && !location.is_pinned() {
            let (bucket, _) = self.bucket(&location)?;
            if let (Some(hub), Location::Remote { origin, .. }) = (&bucket.hub, &mut location) {
                origin.commit = Some(block_on(cancel, bucket.hub_commit(hub))?.into());
            }
        }
        Ok(location)
    }
}
