//! From the names that a user gives to opened shards.

mod card_choice;
mod card_files;
mod card_yaml;
mod coco_root;
mod dataset_card;
mod description;
mod file_choice;
mod folder_choice;
mod hub_layout;
mod list_root;
mod manifests;
mod missed;
mod open;
mod recognise;
mod saved_table;
mod tables;

pub use description::Source;
pub(crate) use manifests::{Manifests, places_of};
pub use open::{Opened, open_all};
pub use recognise::{Recognised, recognise};
pub use saved_table::Reuse;
pub(crate) use saved_table::SavedTable;
