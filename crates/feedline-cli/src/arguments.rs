//! The commands and their flags. clap prints the doc comments of fields and variants as the help text.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use feedline::tools::Share;
use feedline::{Cancel, OpenOptions, StorageOptions, Transform};

/// Feeds training jobs from tar shards, zips, folders and label lists, on disk or in a bucket.
#[derive(Parser)]
#[command(name = "feedline", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a small net on MNIST digits, from shards made on the spot (Python package only)
    Demo(InPython),
    /// Train an image classifier, and go on from its last checkpoint if it has one (Python package only)
    Train(InPython),
    /// Name the classes of pictures, and measure a model's latency (Python package only)
    Predict(InPython),
    /// Convert weights between PyTorch, safetensors and MindSpore (Python package only)
    Convert(InPython),
    /// Show what a source holds and the code that loads it, or a run's checkpoints
    Inspect {
        #[command(flatten)]
        sources: Sources,
    },
    /// Draw some samples, as a model would get them, into one PNG
    Preview(Preview),
    /// Measure how fast a source loads, and say what limits it
    Bench(Bench),
    /// Decode everything, and list each bad sample
    Verify {
        #[command(flatten)]
        sources: Sources,
        /// By default one for each core
        #[arg(long)]
        threads: Option<NonZero<usize>>,
    },
    /// Write any source into shuffled tar shards. Run it again to go on after an interruption
    Pack(Pack),
    /// Write a source's text as Megatron's token files. Run it again to go on after an interruption
    Tokenize(Tokenize),
    /// Scan tar shards and put an index beside each, so that no reader has to scan them
    Index {
        #[command(flatten)]
        sources: Sources,
        #[command(flatten)]
        ranks: Ranks,
        /// Scan only the shards that have no valid index, and bring the folder's manifest up to date
        #[arg(long)]
        update: bool,
    },
    /// Show what the cache folder holds, or prune it
    Cache(Cache),
    /// List a folder, the matches of a pattern, or a store's buckets
    Ls(Ls),
    /// Copy files between any two places, skipping those that are there already
    Cp(Cp),
}

/// The arguments of a command that the Python package handles itself, declared so that `--help` lists it.
#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct InPython {
    #[arg(allow_hyphen_values = true, hide = true)]
    rest: Vec<OsString>,
}

#[derive(Args)]
pub struct Storage {
    /// By default from the store's usual variable, such as AWS_ENDPOINT_URL
    #[arg(long, alias = "endpoint_url", value_name = "URL")]
    endpoint_url: Option<String>,
    /// A profile in ~/.aws
    #[arg(long)]
    profile: Option<String>,
    /// Send requests unsigned, for a public bucket
    #[arg(long)]
    anon: bool,
}

impl Storage {
    /// The options that were given, by their names in `storage_options`. A flag has no value.
    pub fn given(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        let texts = [("endpoint_url", &self.endpoint_url), ("profile", &self.profile)];
        let texts = texts.into_iter().filter_map(|(name, value)| Some((name, Some(value.as_deref()?))));
        texts.chain(self.anon.then_some(("anon", None)))
    }

    pub fn options(&self) -> StorageOptions {
        let mut options = StorageOptions::default();
        (options.endpoint_url, options.profile, options.anon) =
            (self.endpoint_url.clone(), self.profile.clone(), self.anon);
        options
    }
}

#[derive(Args)]
pub struct Cache {
    /// By default FEEDLINE_CACHE, or else `feedline` in the user's cache folder
    pub folder: Option<PathBuf>,
    /// Remove what has been unused the longest, until at most this much is left, such as 10GB or 0
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| if text == "0" { Ok(0) } else { amount(text) })]
    pub prune: Option<u64>,
    /// Remove what has not been used for this many days
    #[arg(long, value_name = "DAYS")]
    pub older_than: Option<u32>,
}

#[derive(Args)]
pub struct Ls {
    /// A path, a URL, a brace pattern or a glob
    #[arg(default_value = ".")]
    pub source: String,
    /// List the files at any depth
    #[arg(short, long)]
    pub recursive: bool,
    /// Show sizes, and times in UTC
    #[arg(short, long)]
    pub long: bool,
    #[command(flatten)]
    pub storage: Storage,
}

#[derive(Args)]
pub struct Cp {
    /// Paths, URLs, brace patterns or globs
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<String>,
    /// A file or, if it ends in a slash or there are several files, a folder
    #[arg(value_name = "DEST")]
    pub destination: String,
    /// Copy what is in a folder, at any depth, into DEST
    #[arg(short, long)]
    pub recursive: bool,
    /// Copy even the files that are there already
    #[arg(long)]
    pub overwrite: bool,
    /// A profile in ~/.aws for DEST, if that is on another store or account than SOURCE
    #[arg(long, alias = "dest_profile", value_name = "PROFILE")]
    pub dest_profile: Option<String>,
    #[command(flatten)]
    pub storage: Storage,
}

#[derive(Args)]
pub struct Sources {
    /// Paths or URLs of shards, zips, folders or label lists; brace patterns and globs too
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<String>,
    /// The sources' format, if it is not recognised rightly: tar, zip, folder, list, parquet, arrow, jsonl, csv,
    /// mindrecord, tfrecord, mds, coco, yolo, voc, speech, text, paragraphs, lines, tokens, idx or cifar
    #[arg(long)]
    pub format: Option<String>,
    /// The split to read, such as train
    #[arg(long, value_name = "NAME")]
    pub split: Option<String>,
    /// The config to read of a Hugging Face dataset, such as en
    #[arg(long, value_name = "NAME")]
    pub config: Option<String>,
    /// Where a label list's paths start: a folder, a zip or a tar, absolute or from the list's folder
    #[arg(long, value_name = "PATH")]
    pub root: Option<String>,
    /// The headings of a label list that has none, with commas between
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    pub columns: Option<Vec<String>>,
    /// The names of the classes in the order of their numbers, with commas between; or "numbers", if they are those
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    pub classes: Option<Vec<String>>,
    /// The column of a label list that holds the label; or __shard__, if each shard is a class
    #[arg(long, value_name = "COLUMN")]
    pub label: Option<String>,
    /// The columns of a label list that hold a one-hot label, with commas between
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS", conflicts_with = "label")]
    pub one_hot: Option<Vec<String>>,
    /// Of a label list or of a zip's names, if it is not detected rightly
    #[arg(long)]
    pub encoding: Option<String>,
    /// Keep the table of a folder's or a list's files, and open from it the next time
    #[arg(long, alias = "saved_table")]
    pub saved_table: bool,
    #[command(flatten)]
    pub storage: Storage,
}

impl Sources {
    pub fn options(&self, cancel: &Cancel) -> OpenOptions {
        let mut options = OpenOptions::default();
        (options.storage, options.progress, options.cancel) = (self.storage.options(), true, cancel.clone());
        (options.classes, options.label, options.encoding) =
            (self.classes.clone(), self.label.clone(), self.encoding.clone());
        (options.format, options.split, options.root) =
            (self.format.clone(), self.split.clone(), self.root.clone());
        (options.columns, options.one_hot) = (self.columns.clone(), self.one_hot.clone());
        options.config = self.config.clone();
        options.saved_table = self.saved_table;
        options.numbered_classes = options.classes.take_if(|names| *names == ["numbers"]).is_some();
        options
    }
}

#[derive(Args)]
pub struct Ranks {
    /// This process's number among those that share the work. By default from torchrun or Slurm
    #[arg(long)]
    rank: Option<u64>,
    /// How many share it
    #[arg(long, alias = "world_size")]
    world_size: Option<u64>,
}

impl Ranks {
    pub fn share(&self) -> Share {
        Share { rank: self.rank, world_size: self.world_size }
    }
}

#[derive(Args)]
pub struct Tokenize {
    #[command(flatten)]
    pub sources: Sources,
    /// A folder
    #[arg(value_name = "DEST")]
    pub destination: String,
    /// A tokenizer.json, a folder with one, or a model on the Hugging Face Hub, such as gpt2
    #[arg(long, value_name = "NAME")]
    pub tokenizer: String,
    /// The member or column with the text [default: text or txt]
    #[arg(long, alias = "column", value_name = "NAME")]
    pub member: Option<String>,
    /// End each document with this token, or with the tokenizer's own if none is named
    #[arg(long, value_name = "TOKEN", num_args = 0..=1, require_equals = true)]
    pub eos: Option<Option<String>>,
    /// Leave out the tokens that the tokenizer puts round a text
    #[arg(long, alias = "no_special_tokens")]
    pub no_special_tokens: bool,
    /// How many files to write, which ranks share [default: by the source's size]
    #[arg(long)]
    pub files: Option<NonZero<u64>>,
    /// Leave out and list samples that cannot be read, rather than stopping
    #[arg(long, alias = "skip_bad")]
    pub skip_bad: bool,
    /// By default this rank's share of the cores
    #[arg(long)]
    pub threads: Option<NonZero<u64>>,
    #[command(flatten)]
    pub ranks: Ranks,
}

#[derive(Args)]
pub struct Pack {
    #[command(flatten)]
    pub sources: Sources,
    /// A folder, or a pattern such as s3://bucket/train-%06d.tar
    #[arg(value_name = "DEST")]
    pub destination: String,
    /// The most samples in a shard
    #[arg(long, default_value = "10000", value_parser = amount)]
    pub maxcount: u64,
    /// The most bytes in a shard before any resizing, such as 1e9, 500MB or 1GiB
    #[arg(long, default_value = "1GB", value_parser = amount)]
    pub maxsize: u64,
    /// Decides the shuffle
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Keep the samples in the source's order
    #[arg(long, alias = "no_shuffle", conflicts_with = "seed")]
    pub no_shuffle: bool,
    /// Shrink images whose longer side has more pixels than this
    #[arg(long, alias = "max_side", value_name = "PIXELS", value_parser = value_parser!(u32).range(1..=65535))]
    pub max_side: Option<u32>,
    /// Of the JPEGs that are shrunk
    #[arg(long, default_value_t = 90, requires = "max_side", value_parser = value_parser!(u8).range(1..=100))]
    pub quality: u8,
    /// Leave out and list samples that cannot be read or shrunk, rather than stopping
    #[arg(long, alias = "skip_bad")]
    pub skip_bad: bool,
    /// By default this rank's share of the cores
    #[arg(long)]
    pub threads: Option<NonZero<usize>>,
    #[command(flatten)]
    pub ranks: Ranks,
}

#[derive(Args)]
pub struct Preview {
    #[command(flatten)]
    pub sources: Sources,
    /// The path or URL to write to
    #[arg(short, long, alias = "output", default_value = "preview.png")]
    pub out: String,
    /// The member to show, if a sample has several images
    #[arg(long)]
    pub member: Option<String>,
    #[arg(long, value_enum, default_value = "train")]
    pub augment: Augment,
    /// The side of each picture, in pixels
    #[arg(long, default_value_t = 160, value_parser = value_parser!(u32).range(16..=512))]
    pub size: u32,
    /// How many samples to show
    #[arg(short = 'n', long, default_value_t = 36)]
    pub count: u64,
    /// Chooses the samples, and their augmentation
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub sources: Sources,
    /// The member to decode, if a sample has several images
    #[arg(long)]
    pub member: Option<String>,
    /// `none` resizes the whole picture
    #[arg(long, value_enum, default_value = "train")]
    pub augment: Augment,
    /// The side of each picture, in pixels
    #[arg(long, alias = "image-size", alias = "image_size", default_value_t = 224, value_parser = value_parser!(u32).range(8..=4096))]
    pub size: u32,
    #[arg(long, alias = "batch_size", default_value_t = 64)]
    pub batch_size: u64,
    /// By default one for each core
    #[arg(long)]
    pub threads: Option<u64>,
    /// Batches to decode ahead
    #[arg(long)]
    pub prefetch: Option<u64>,
    /// Stop after so many epochs
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    pub epochs: u64,
    /// Or after this long, if that is sooner
    #[arg(long, default_value = "20", value_parser = seconds)]
    pub seconds: Duration,
    /// Pause for so many seconds after each batch, as a training step would
    #[arg(long, default_value = "0", value_parser = seconds, value_name = "SECONDS")]
    pub step: Duration,
    /// Read the samples in the source's order
    #[arg(long, alias = "no_shuffle")]
    pub no_shuffle: bool,
    /// Keep what is fetched in this local folder
    #[arg(long, value_name = "FOLDER")]
    pub cache: Option<PathBuf>,
    /// Decode large JPEGs at a fraction of their size
    #[arg(long)]
    pub draft: bool,
    /// Keep up to so much of decoded, shrunk images in memory, such as 4GB
    #[arg(long, alias = "image_cache", value_name = "BYTES", value_parser = amount)]
    pub image_cache: Option<u64>,
    /// Write a timeline for Perfetto to this path or URL
    #[arg(long, value_name = "FILE")]
    pub trace: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Augment {
    /// A random resized crop, and a flip
    Train,
    /// A resize, and a crop of the middle
    Eval,
    /// The whole picture
    None,
}

impl Augment {
    pub fn transforms(self, size: u32) -> Vec<Transform> {
        match self {
            Self::Train => {
                vec![Transform::random_resized_crop(size), Transform::RandomHorizontalFlip { p: 0.5 }]
            }
            Self::Eval => vec![Transform::resize(size * 8 / 7), Transform::CenterCrop { size: [size; 2] }],
            Self::None => Vec::new(),
        }
    }
}

/// Parses a duration such as `20` or `0.25`.
fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("write a number of seconds, like 0.25")
}

/// Parses a count or a size such as `5000`, `1e9`, `500MB` or `2GiB`.
fn amount(text: &str) -> Result<u64, String> {
    let lower = text.to_ascii_lowercase();
    let (digits, unit) =
        lower.split_at(lower.trim_end_matches(|letter: char| letter.is_ascii_alphabetic()).len());
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix);
    let amount =
        digits.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32));
    let amount = amount.filter(|amount| (1.0..9e18).contains(amount));
    amount
        .map(|amount| amount as u64)
        .ok_or_else(|| "write a number from 1 up, like 5000, 1e9 or 500MB".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn amounts_take_units() {
        let all = ["5000", "1e9", "500MB", "2GiB", "1.5k"].map(|text| super::amount(text).unwrap());
        assert_eq!(all, [5000, 1_000_000_000, 500_000_000, 2 << 30, 1500]);
        assert!(
            ["", "0", "-1", "GB", "1 parsec", "nan", "inf"].iter().all(|text| super::amount(text).is_err())
        );
    }
}
