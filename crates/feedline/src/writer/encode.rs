//! Encodes samples as tar members.

use feedline_core::{memory, printable};
use feedline_formats::names::split_name;
use feedline_formats::tar::{PackNote, TAR_BLOCK};
use serde::Deserialize;

/// The owner, mode and time in every member's header. The defaults are fixed, so that the same samples give the same
/// bytes.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Owner {
    pub user: String,
    pub group: String,
    pub mode: u32,
    /// Seconds since 1970.
    pub mtime: u64,
}

impl Default for Owner {
    fn default() -> Self {
        Self { user: String::new(), group: String::new(), mode: 0o644, mtime: 0 }
    }
}

impl Owner {
    pub(super) fn header(&self) -> Result<tar::Header, String> {
        let mut header = tar::Header::new_gnu();
        header.set_mode(self.mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.mtime);
        header.set_entry_type(tar::EntryType::Regular);
        let named = header.set_username(&self.user).and_then(|()| header.set_groupname(&self.group));
        named.map(|()| header).map_err(|_| "user and group must each have at most 32 bytes".into())
    }
}

/// Replaces the content of `out` with the sample's members, sorted by name.
pub(crate) fn encode(
    key: &str,
    members: &[(&str, &[u8])],
    owner: &Owner,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    if members.is_empty() {
        return Err("it has no member. Add one, such as \"jpg\" or \"cls\"".into());
    }
    if key.contains('\0') || key.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err("a key must be a relative path with no empty, \".\" or \"..\" part".into());
    }
    let mut members: Vec<_> = members.iter().map(|&(name, content)| (name.to_lowercase(), content)).collect();
    members.sort_by(|a, b| a.0.cmp(&b.0));
    if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(format!("it has two members called {:?}, since case is ignored. Rename one", pair[0].0));
    }
    out.clear();
    // The constant allows for a member's headers and padding.
    let size = members.iter().map(|(name, content)| content.len() + key.len() + name.len() + 2048).sum();
    memory::reserve(out, size)?;
    let mut tar = tar::Builder::new(std::mem::take(out));
    for (name, content) in members {
        let path = format!("{key}.{name}");
        if name.is_empty() || split_name(path.as_bytes()) != Some((key.as_bytes(), name.as_bytes())) {
            return Err(format!(
                "{} would not be read back as that key and member. A key ends at the first dot of the file's name, \
                 a member's name has no slash, and hidden files and READMEs are ignored. Rename it",
                printable(path)
            ));
        }
        let mut header = owner.header()?;
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, &path, content)
            .map_err(|error| format!("{}: {error}", printable(path)))?;
    }
    *out = std::mem::take(tar.get_mut());
    Ok(())
}

/// Encodes `note` as a pax global header, which other tar readers skip.
pub(crate) fn encode_note(note: &PackNote) -> Vec<u8> {
    let (mut header, record) = (tar::Header::new_ustar(), note.to_record());
    header.set_entry_type(tar::EntryType::XGlobalHeader);
    header.set_path("pax_global_header").expect("the name is short and plain");
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(record.len() as u64);
    header.set_cksum();
    let mut bytes = [&header.as_bytes()[..], &record].concat();
    bytes.resize(bytes.len().next_multiple_of(TAR_BLOCK as usize), 0);
    bytes
}
