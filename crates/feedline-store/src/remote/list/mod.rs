//! Lists the keys of a bucket, or the buckets of a store.

mod page;
mod paging;
mod protocol;

pub(super) use self::page::Page;
