//! Reads the profiles in `~/.aws/credentials` and `~/.aws/config`.

use std::collections::HashMap;
use std::path::PathBuf;

use feedline_core::{ErrorKind, Result};
use ini::{Ini, ParseOption};

use super::environment::Environment;
use crate::options::Credentials;

const KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];

/// One profile's settings, by their names in lower case.
///
/// A setting that is nested, or that comes from the profile's `services` section, is named like `s3.endpoint_url`.
#[derive(Default)]
pub(crate) struct Profile(HashMap<String, String>);

/// Renames each indented setting below a line such as `s3 =` to `s3.name`, since INI parsers know no nesting.
pub(crate) fn flatten(text: &str) -> String {
    let (mut flat, mut parent) = (String::new(), None);
    for line in text.lines() {
        let (setting, indent) = (line.trim(), line.len() - line.trim_start().len());
        if !setting.is_empty() && !setting.starts_with(['#', ';']) {
            parent = parent.filter(|&(_, outer)| indent > outer && !setting.starts_with('['));
            match parent {
                Some((name, _)) => flat.extend([name, "."]),
                None => {
                    let empty = setting.split_once('=').filter(|(_, value)| value.is_empty());
                    parent = empty.map(|(name, _)| (name.trim_end(), indent));
                }
            }
        }
        flat.extend([setting, "\n"]);
    }
    flat
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Ini, ini::ParseError> {
    let options = ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
    Ini::load_from_str_opt(&flatten(&encoding_rs::UTF_8.decode(bytes).0), options)
}

/// Strips the quotes around a whole value. A command keeps them, since they group its words.
fn unquoted<'a>(name: &str, value: &'a str) -> &'a str {
    let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    within('"').or(within('\'')).filter(|_| name != "credential_process").unwrap_or(value)
}

impl Profile {
    /// Reads the profile called `name`, if either file has it. Nothing is cached, since tools write renewed keys there.
    pub fn read(name: &str, environment: &Environment) -> Result<Option<Self>> {
        let mut found = None::<Self>;
        for (variable, file) in
            [("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")]
        {
            let default_path = || Some(std::env::home_dir()?.join(".aws").join(file));
            let Some(path) = environment.get(variable).map(PathBuf::from).or_else(default_path) else {
                continue;
            };
            let Ok(bytes) = std::fs::read(&path) else { continue };
            let ini = parse(&bytes).map_err(|error| {
                ErrorKind::Argument.error(format!(
                    "{} is not valid at line {}. Mend it",
                    path.display(),
                    error.line
                ))
            })?;
            if let Some(section) = ini.section(Some(format!("profile {name}"))).or(ini.section(Some(name))) {
                found.get_or_insert_default().add(section);
            }
            if let Some(profile) = &mut found
                && let Some(services) = profile.get("services")
                && file == "config"
            {
                profile.add(ini.section(Some(format!("services {services}"))).ok_or_else(|| {
                    let problem =
                        format!("it has no section [services {services}], which {name:?} names. Add it");
                    ErrorKind::Argument.at(path.display(), problem)
                })?);
            }
        }
        Ok(found)
    }

    /// Adds the settings of `section` that the profile lacks. Keys from two sections are never mixed.
    pub fn add(&mut self, section: &ini::Properties) {
        let has_keys = self.has_keys();
        for (name, value) in section.iter().filter(|(_, value)| !value.is_empty()) {
            let name = name.to_ascii_lowercase();
            let value = unquoted(&name, value).into();
            if !(has_keys && KEYS.contains(&&name[..])) {
                self.0.entry(name).or_insert(value);
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub fn has_keys(&self) -> bool {
        KEYS[..2].iter().any(|name| self.0.contains_key(*name))
    }

    pub fn keys(&self) -> Credentials {
        let [key, secret, token] = KEYS.map(|name| self.get(name).unwrap_or_default());
        Credentials { key, secret, token }
    }

    /// The endpoint for `service`, such as `s3` or `sts`, or else the profile's general one.
    pub fn endpoint(&self, service: &str) -> Option<String> {
        self.get(&format!("{service}.endpoint_url")).or_else(|| self.get("endpoint_url"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        /// The parser's errors give line numbers, so flattening must keep every line and change only its name.
        #[test]
        fn flattening_keeps_every_line_and_its_ending(text in "([ \t\u{3000}]{0,3}[ab名#=\\[\\] ]{0,6}\n){0,12}") {
            let flat = super::flatten(&text);
            prop_assert_eq!(flat.lines().count(), text.lines().count());
            for (before, after) in text.lines().zip(flat.lines()) {
                prop_assert!(after.ends_with(before.trim()));
            }
        }
    }
}
