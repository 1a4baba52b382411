//! From the names that a user gives to opened shards.

mod description;
mod list_root;
mod missed;
mod open;
mod recognise;
mod saved_table;
mod tables;

pub use description::Source;
pub use open::{Opened, open_all};
pub use recognise::{Recognised, recognise};
pub use saved_table::Reuse;
pub(crate) use saved_table::SavedTable;
