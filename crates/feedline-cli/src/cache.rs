//! The `cache` command, which shows and prunes the cache folder.

use std::time::{Duration, SystemTime};

use feedline::printable;
use feedline::tools::{CacheContents, CacheKind};
use indicatif::HumanBytes;
use serde_json::json;

use crate::arguments::Cache;
use crate::report::{Report, counted};

pub fn run(Cache { folder, prune, older_than }: &Cache) -> Report {
    let folder = folder.clone().unwrap_or_else(feedline_store::cache_folder);
    let (mut contents, shown) = (CacheContents::of(&folder, &CacheKind::ALL), folder.to_string_lossy());
    let since = older_than.and_then(|days| SystemTime::now().checked_sub(Duration::from_secs(86_400) * days));
    let freed = contents.prune(prune.unwrap_or(u64::MAX), since.unwrap_or(SystemTime::UNIX_EPOCH));
    let (mut lines, mut facts) = (vec![printable(&*shown)], json!({ "folder": shown, "freed": freed }));
    for kind in CacheKind::ALL {
        let ((items, bytes), name) = (contents.usage(kind), format!("{kind:?}").to_lowercase());
        lines.push(format!("  {name:8} {:>11}  {}", HumanBytes(bytes).to_string(), counted(items, "item")));
        facts[name] = json!({ "items": items, "bytes": bytes });
    }
    lines.extend((prune.is_some() || older_than.is_some()).then(|| format!("{} removed", HumanBytes(freed))));
    Report::new(lines.join("\n"), &facts, &[])
}
