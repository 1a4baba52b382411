//! Reads the `configs` in the YAML front matter of a Hugging Face dataset's README.

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct FrontMatter {
    configs: Option<Vec<CardConfig>>,
}

/// One subset of a dataset, such as a language.
#[derive(Deserialize)]
pub(super) struct CardConfig {
    #[serde(default = "default_name")]
    pub config_name: String,
    #[serde(default)]
    pub default: bool,
    /// The folder that the patterns start from.
    pub data_dir: Option<String>,
    data_files: Option<Value>,
}

pub(super) fn default_name() -> String {
    "default".into()
}

/// The configs of `readme`. One with no front matter has none.
pub(super) fn configs(readme: &str) -> Result<Vec<CardConfig>, String> {
    let mut lines = readme.trim_start_matches('\u{feff}').trim_start().lines();
    let is_fence = |line: &str| line.trim_end() == "---";
    if !lines.next().is_some_and(is_fence) || !lines.clone().any(is_fence) {
        return Ok(Vec::new());
    }
    // The empty line stands for the fence, so that an error gives the README's own line number.
    let yaml: Vec<_> = [""].into_iter().chain(lines.take_while(|line| !is_fence(line))).collect();
    // Only `true` and `false` are booleans, since `no` is Norwegian.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let parsed = serde_saphyr::from_str_with_options::<Option<FrontMatter>>(&yaml.join("\n"), options);
    Ok(parsed.map_err(|error| error.to_string())?.and_then(|matter| matter.configs).unwrap_or_default())
}

/// One pattern, or a list of them.
fn patterns(value: &Value) -> Option<Vec<String>> {
    let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    all.iter().map(|pattern| Some(pattern.as_str()?.into())).collect()
}

impl CardConfig {
    /// Each split's name and patterns. There are none if the config leaves them to the names of the files.
    pub fn splits(&self) -> Result<Vec<(String, Vec<String>)>, String> {
        let Some(files) = &self.data_files else { return Ok(Vec::new()) };
        let split = |item: &Value| {
            let name = item.get("split")?;
            Some((name.as_str().map_or_else(|| name.to_string(), Into::into), patterns(item.get("path")?)?))
        };
        let splits = match (patterns(files), files) {
            (Some(patterns), _) => Some(vec![("train".into(), patterns)]),
            (_, Value::Array(items)) => items.iter().map(split).collect(),
            (_, Value::Object(map)) => {
                map.iter().map(|(name, paths)| Some((name.clone(), patterns(paths)?))).collect()
            }
            _ => None,
        };
        splits.ok_or_else(|| {
            format!(
                "the data_files of {:?} are neither patterns nor pairs of split and path",
                self.config_name
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::configs;

    #[test]
    fn data_files_have_several_spellings() {
        for (files, expected) in [
            ("a.tar", r#"[("train", ["a.tar"])]"#),
            ("[a, b]", r#"[("train", ["a", "b"])]"#),
            ("[{split: no, path: a}, {split: 2020, path: [b]}]", r#"[("no", ["a"]), ("2020", ["b"])]"#),
            ("{test: a}", r#"[("test", ["a"])]"#),
        ] {
            let readme =
                format!("---\r\nconfigs:\r\n- config_name: 1.10\r\n  data_files: {files}\r\n---\r\n# A");
            let config = configs(&readme).unwrap().remove(0);
            assert_eq!(config.config_name, "1.10");
            assert_eq!(format!("{:?}", config.splits().unwrap()), expected);
        }
    }

    #[test]
    fn a_readme_may_have_no_configs() {
        for readme in ["", "# Title\n---\n", "---\n---\n", "---\nlicense: mit\n---\n", "---\nconfigs: ["] {
            assert!(configs(readme).unwrap().is_empty(), "{readme}");
        }
    }
}
