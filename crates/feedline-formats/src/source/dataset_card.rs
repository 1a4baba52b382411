//! Chooses the files of one config and split of a Hugging Face dataset, by its card (`README.md`) or by its layout.

use feedline_core::path::has_ending;
use feedline_core::{Error, ErrorKind, Result, option, printable};
use feedline_store::{Entry, Listing, Location, Object, OpenFiles, Store};

use super::card_choice::{choose_config, choose_split};
use super::card_files::{RepositoryFiles, is_match, start_of};
use super::card_yaml::{self, CardConfig};
use super::hub_layout::Layout;
use crate::catalogue::{Catalogue, Given};
use crate::format::FileRole;
use crate::options::OpenOptions;
use crate::read::without_compression;
use crate::splits::Split;

/// The front matter of a card with thousands of configs is far shorter.
const MAX_CARD_BYTES: u64 = 16 << 20;

/// The files that `folder` holds for the `config` option and `split`, or `None` if the rules for any folder apply.
pub(super) fn dataset_files(
    (store, catalogue, options): (&Store, &Catalogue, &OpenOptions),
    (folder, top): (&Location, &Listing),
    split: Option<Split>,
    warnings: &mut Vec<String>,
) -> Result<Option<Vec<Object>>> {
    let files = RepositoryFiles { store, folder, top, cancel: &options.cancel };
    let (dataset, config) = (HubDataset { files, catalogue, split }, options.config.as_deref());
    let is_any_folder = !folder.is_on_hub() && config.is_none();
    let configs = match dataset.read_card() {
        // Away from the Hub, a README may be anything.
        Err(error) if is_any_folder && error.kind() != ErrorKind::Unavailable => Vec::new(),
        configs => configs?,
    };
    let is_plain_folder = catalogue.given == Some(Given::Folder) && config.is_none();
    let found = if is_plain_folder || (is_any_folder && !dataset.is_of_tables(&configs)?) {
        None
    } else if configs.is_empty() {
        dataset.by_layout("", config, warnings)?
    } else {
        dataset.by_card(&configs, config, warnings)?
    };
    match found {
        Some(files) => files.iter().map(|file| file.object(folder)).collect::<Result<_>>().map(Some),
        None if config.is_some() => Err(has_no_configs(folder)),
        None => Ok(None),
    }
}

/// The error for a `config` option that does not apply to the source at `place`.
pub(super) fn has_no_configs(place: impl std::fmt::Display) -> Error {
    let problem = format!(
        "it has no configs. Name the folder that holds the dataset's README.md, or leave {} out",
        option("config")
    );
    ErrorKind::Argument.at(place, problem)
}

struct HubDataset<'a> {
    files: RepositoryFiles<'a>,
    catalogue: &'a Catalogue<'a>,
    split: Option<Split<'a>>,
}

impl HubDataset<'_> {
    fn bad_card(&self, problem: String) -> Error {
        let problem =
            format!("its configs cannot be read: {}. Name the files with a glob", printable(problem));
        ErrorKind::Data.at(self.files.folder.child(b"README.md"), problem)
    }

    fn read_card(&self) -> Result<Vec<CardConfig>> {
        let RepositoryFiles { store, folder, top, cancel } = self.files;
        let Some(card) = top.files.iter().find(|file| file.path == b"README.md") else {
            return Ok(Vec::new());
        };
        let card = card.object(folder)?;
        let mut bytes = vec![0; card.size.min(MAX_CARD_BYTES) as usize];
        store.read(&card, 0, &mut bytes, &OpenFiles::default(), cancel)?;
        card_yaml::configs(&String::from_utf8_lossy(&bytes)).map_err(|problem| self.bad_card(problem))
    }

    /// Whether the card lists only tables, in a folder that is not one of shards, or of samples with their label lists.
    ///
    /// Any other folder on a disk or in a bucket has a meaning without its card, which it keeps.
    fn is_of_tables(&self, configs: &[CardConfig]) -> Result<bool> {
        let is_columnar = |file: &Entry| has_ending(&file.path, &["parquet", "arrow"]);
        let is_lines = |file: &Entry| has_ending(without_compression(&file.path), &["jsonl", "ndjson"]);
        let role =
            |file: &Entry| self.catalogue.role(&file.path).filter(|_| !is_columnar(file) && !is_lines(file));
        let mut patterns = Vec::new();
        for config in configs {
            let (start, splits) = (start_of(config.data_dir.as_deref()), config.splits().unwrap_or_default());
            let all = splits.is_empty().then_some("**");
            let texts = splits.iter().flat_map(|(_, texts)| texts).map(String::as_str).chain(all);
            patterns.extend(texts.filter_map(|text| Some(self.files.compile(&start, text).ok()?.1)));
        }
        if patterns.is_empty() || self.files.top.files.iter().filter_map(role).any(FileRole::contains_samples)
        {
            return Ok(false);
        }
        let (listed, others): (Vec<_>, Vec<_>) = (self.files.below(b"", true)?.into_iter())
            .partition(|file| patterns.iter().any(|pattern| is_match(pattern, file)));
        let samples = others.iter().filter(|file| role(file) == Some(FileRole::Sample)).count();
        let reads_lines = self.catalogue.given.is_some() || samples <= listed.len();
        Ok(!listed.is_empty()
            && listed.iter().all(|file| is_columnar(file) || (is_lines(file) && reads_lines)))
    }

    fn by_card(
        &self,
        configs: &[CardConfig],
        wanted: Option<&str>,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Vec<Entry>>> {
        let marked = configs.iter().find(|config| config.default).map(|config| config.config_name.as_str());
        let named = configs.iter().map(|config| (config.config_name.clone(), config)).collect();
        let config = choose_config(self.files.folder, named, wanted.or(marked))?;
        let (start, splits) = (start_of(config.data_dir.as_deref()), config.splits());
        let splits = splits.map_err(|problem| self.bad_card(problem))?;
        if splits.iter().all(|(_, patterns)| patterns.is_empty()) {
            return match self.by_layout(&start, None, warnings)? {
                None if !start.is_empty() => {
                    let problem =
                        "it is the config's folder, and has no shards of this split. Name it as the source";
                    Err(ErrorKind::NotFound.at(self.files.folder.child(start.as_bytes()), problem))
                }
                found => Ok(found),
            };
        }
        let files = self.files.matching(&start, &choose_split(self.files.folder, splits, self.split)?)?;
        match files.is_empty() {
            true => Err(self.bad_card("the split has no path".into())),
            false => Ok(Some(files)),
        }
    }

    /// Goes by the paths of the shards and tables below `start`. A repository of single samples has none that matter.
    fn by_layout(
        &self,
        start: &str,
        config: Option<&str>,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Vec<Entry>>> {
        let (catalogue, mut files) = (self.catalogue, self.files.below(start.as_bytes(), true)?);
        let samples =
            files.iter().filter(|file| catalogue.role(&file.path) == Some(FileRole::Sample)).count();
        files.retain(|file| match catalogue.given {
            Some(Given::Rank(rank)) => {
                catalogue.formats[rank].name() != "list" && catalogue.formats[rank].matches_name(&file.path)
            }
            _ => matches!(catalogue.role(&file.path), Some(FileRole::Shard | FileRole::Table)),
        });
        if files.is_empty() || (samples > files.len() && catalogue.given.is_none()) {
            return Ok(None);
        }
        let Layout { configs, without_split } = Layout::of(files);
        if configs.is_empty() {
            // The Hub calls the whole of a dataset that has no splits its training split.
            let is_whole = !start.is_empty() || self.files.folder.path().is_empty();
            let fits = self.split.is_none_or(|split| is_whole && split.is(b"train"));
            return Ok((fits && config.is_none()).then_some(without_split));
        }
        if let Some(first) = without_split.first() {
            let (count, example) = (without_split.len(), printable(&first.path));
            warnings.push(format!(
                "{}: {count} of its data files, such as {example}, belong to no split and are not read. To read them, \
                 name them with a glob",
                self.files.folder
            ));
        }
        let splits = choose_config(self.files.folder, configs.into_iter().collect(), config)?;
        choose_split(self.files.folder, splits.into_iter().collect(), self.split).map(Some)
    }
}
