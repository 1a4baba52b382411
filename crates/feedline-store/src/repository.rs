//! The name of a repository on the Hugging Face Hub, as an `hf://` URL spells it.

/// The first parts of a name that say what kind of repository it is. A model needs none.
const KINDS: [&str; 3] = ["datasets", "models", "spaces"];

#[derive(Debug, PartialEq)]
pub(crate) struct Repository<'a> {
    pub kind: &'a str,
    pub owner: &'a str,
    pub name: &'a str,
    /// A branch, a tag or a commit, which may be percent-encoded.
    pub revision: &'a str,
}

fn is_name(text: &str) -> bool {
    text.bytes().any(|letter| letter != b'.')
        && text.bytes().all(|letter| letter.is_ascii_alphanumeric() || b"-._".contains(&letter))
}

pub(crate) fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|letter| letter.is_ascii_hexdigit())
}

impl<'a> Repository<'a> {
    /// Parses `[KIND/]OWNER/NAME[@REVISION]` at the start of `text`. Also returns its length.
    pub fn parse(text: &'a str) -> Option<(Self, usize)> {
        let (kind, rest) =
            text.split_once('/').filter(|(kind, _)| KINDS.contains(kind)).unwrap_or(("models", text));
        let (owner, rest) = rest.split_once('/')?;
        let (name, mut rest) = rest.split_at(rest.find(['/', '@']).unwrap_or(rest.len()));
        let mut revision = "main";
        if let Some(after) = rest.strip_prefix('@') {
            // Only these two kinds of revision may have slashes that are not written as %2F.
            let start = ["refs/convert/", "refs/pr/"].into_iter().find(|start| after.starts_with(start));
            let start = start.map_or(0, str::len);
            (revision, rest) =
                after.split_at(after[start..].find('/').map_or(after.len(), |end| start + end));
        }
        let is_valid = is_name(owner) && is_name(name) && !revision.is_empty() && !revision.ends_with('/');
        is_valid.then_some((Self { kind, owner, name, revision }, text.len() - rest.len()))
    }

    /// The name without its revision.
    pub fn id(&self) -> String {
        format!("{}/{}/{}", self.kind, self.owner, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::Repository;

    #[test]
    fn a_name_ends_where_the_path_begins() {
        for (text, id, revision, path) in [
            ("datasets/o/n", "datasets/o/n", "main", ""),
            ("o/n/a@b/c", "models/o/n", "main", "/a@b/c"),
            ("models/o/n@v1.0/a", "models/o/n", "v1.0", "/a"),
            ("datasets/o/n@refs/convert/parquet/a/b", "datasets/o/n", "refs/convert/parquet", "/a/b"),
            ("datasets/o/n@refs/pr/12", "datasets/o/n", "refs/pr/12", ""),
            ("datasets/o/n@me%2Ffix/a", "datasets/o/n", "me%2Ffix", "/a"),
        ] {
            let (found, len) = Repository::parse(text).unwrap();
            assert_eq!((&found.id()[..], found.revision, &text[len..]), (id, revision, path));
        }
        for text in ["", "gpt2", "datasets/o", "datasets/o/", "o/n@", "o/n@refs/pr/", "../n", "o/*"] {
            assert_eq!(Repository::parse(text), None, "{text}");
        }
    }
}
