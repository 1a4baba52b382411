//! Exposes private parsers to the fuzzer. Each probe returns whether its input was accepted, and panics on a wrong
//! result.

use super::settings::profile::{Profile, flatten, parse};
use crate::redact::redact;

/// Parses `bytes` as a file in `~/.aws`.
pub fn profile(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let flat = flatten(&text);
    assert_eq!(flat.lines().count(), text.lines().count());
    assert!(text.lines().zip(flat.lines()).all(|(before, after)| after.ends_with(before.trim())));
    let Ok(ini) = parse(bytes) else { return false };
    let mut profile = Profile::default();
    ini.iter().for_each(|(_, section)| profile.add(section));
    profile.has_keys() || profile.endpoint("s3").is_some()
}

/// Redacts `text` with a known secret inserted in its middle. Its first line serves as a second secret.
pub fn redaction(text: &str) -> bool {
    const SECRET: &str = "wxyzWXYZ";
    let (start, end) =
        text.split_at(text.char_indices().nth(text.chars().count() / 2).map_or(0, |(at, _)| at));
    let shown = redact(&format!("{start}{SECRET}{end}"), &[SECRET, text.lines().next().unwrap_or_default()]);
    assert!(!shown.contains(SECRET) && !shown.contains(char::is_control), "{shown}");
    true
}
