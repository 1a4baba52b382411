//! The `index`, `pack`, `tokenize`, `verify` and `preview` commands, which read a dataset and report on the work.

use std::num::NonZero;

use feedline::tools::{self, PackOptions, PreviewOptions, TokenizeJob};
use feedline::{
    Cancel, Dataset, Downscale, ErrorKind, Field, Pipeline, Result, Tokenizer, TokensOptions, printable,
};
use feedline_store::without_secrets;
use serde_json::json;

use crate::arguments::{Pack, Preview, Ranks, Sources, Tokenize};
use crate::report::{Report, counted};

pub fn index(sources: &Sources, ranks: &Ranks, update: bool, cancel: &Cancel) -> Result<Report> {
    let tools::Indexed { shards, has_unindexed, manifests } =
        tools::index(&sources.sources, &sources.options(cancel), ranks.share(), update)?;
    let warnings: Vec<_> = shards.iter().flat_map(|shard| shard.warnings.clone()).collect();
    let samples = shards.iter().map(|shard| shard.samples).sum();
    let ignored = shards.iter().map(|shard| shard.ignored).sum();
    let mut text = format!(
        "{} in {}; {} ignored",
        counted(samples, "sample"),
        counted(shards.len() as u64, "shard"),
        counted(ignored, "other file")
    );
    // An update may have had no shard to scan, and still have done its job.
    for (folder, &shards) in manifests.iter().filter(|_| update) {
        text += &format!(
            "\nThe manifest of {} now lists {}.",
            printable(folder),
            counted(shards as u64, "shard")
        );
    }
    if has_unindexed {
        text += "\nOnly tars need an index, so none was written for the other sources.";
    }
    Ok(Report::new(
        text,
        &json!({ "samples": samples, "ignored": ignored, "shards": shards, "manifests": manifests }),
        &warnings,
    ))
}

pub fn pack(arguments: &Pack, cancel: &Cancel) -> Result<Report> {
    let Pack { sources, destination, .. } = arguments;
    let options = PackOptions {
        max_count: arguments.maxcount,
        max_size: arguments.maxsize,
        seed: (!arguments.no_shuffle).then_some(arguments.seed),
        downscale: arguments.max_side.map(|max_side| Downscale { max_side, quality: arguments.quality }),
        skip_bad: arguments.skip_bad,
        threads: arguments.threads.map(NonZero::get),
        share: arguments.ranks.share(),
    };
    let packed = tools::pack(&sources.sources, destination, &sources.options(cancel), &options)?;
    let mut lines: Vec<_> = packed.skipped.iter().map(|problem| format!("left out: {problem}")).collect();
    let total = packed.shards.len() as u64;
    let summary = format!(
        "{} in {} at {}",
        counted(packed.samples - packed.skipped.len() as u64, "sample"),
        counted(total, "shard"),
        printable(&*without_secrets(destination))
    );
    lines.push(summary + &shares(total, packed.written, packed.kept));
    Ok(Report::new(lines.join("\n"), &packed, &packed.warnings))
}

/// Says what became of `total` files, unless this run has `written` all.
fn shares(total: u64, written: u64, kept: u64) -> String {
    match total - written - kept {
        _ if written == total => String::new(),
        0 => format!(": {written} written now, {kept} there already"),
        left => format!(": {written} written now, {kept} there already, {left} left to the other ranks"),
    }
}

pub fn tokenize(arguments: &Tokenize, cancel: &Cancel) -> Result<Report> {
    let (Tokenize { sources, destination, .. }, mut field) = (arguments, TokensOptions::default());
    let open = sources.options(cancel);
    let tokenizer = Tokenizer::load(&arguments.tokenizer, &open.storage, cancel)?;
    let eos = |token: &Option<String>| {
        token.as_ref().map_or_else(|| tokenizer.known_eos(), |token| tokenizer.id_of(token))
    };
    field.eos = arguments.eos.as_ref().map(eos).transpose()?;
    (field.tokenizer, field.skips_special_tokens) = (Some(tokenizer), arguments.no_special_tokens);
    let job = TokenizeJob {
        member: arguments.member.clone(),
        field,
        files: arguments.files.map(NonZero::get),
        skip_bad: arguments.skip_bad,
        threads: arguments.threads.map(NonZero::get),
        share: arguments.ranks.share(),
    };
    let done = tools::tokenize(&sources.sources, destination, &open, job)?;
    let (mut lines, total): (Vec<_>, _) = (
        done.skipped.iter().map(|problem| format!("left out: {problem}")).collect(),
        done.files.len() as u64,
    );
    lines.push(format!(
        "{} of {} for {} at {}{}",
        counted(done.tokens, "token"),
        counted(done.documents, "document"),
        counted(total, "file"),
        printable(&*without_secrets(destination)),
        shares(total, done.written, done.kept)
    ));
    Ok(Report::new(lines.join("\n"), &done, &done.warnings))
}

pub fn verify(sources: &Sources, threads: Option<NonZero<usize>>, cancel: &Cancel) -> Result<Report> {
    let verification = tools::verify(&sources.sources, &sources.options(cancel), threads.map(NonZero::get))?;
    let mut lines: Vec<_> = verification.bad.iter().map(|fault| fault.error.clone()).collect();
    let bad = verification.bad.iter().filter(|fault| fault.key.is_some()).count();
    let mut summary = format!("{} checked, {bad} bad", counted(verification.samples, "sample"));
    if bad < verification.bad.len() {
        summary +=
            &format!("; {} could not be opened", counted((verification.bad.len() - bad) as u64, "source"));
    }
    lines.push(summary);
    Ok(Report {
        failed: !verification.bad.is_empty(),
        ..Report::new(lines.join("\n"), &verification, &verification.warnings)
    })
}

pub fn preview(arguments: &Preview, cancel: &Cancel) -> Result<Report> {
    let Preview { sources, out, size, .. } = arguments;
    if !out.to_ascii_lowercase().ends_with(".png") {
        return Err(ErrorKind::Argument
            .at(printable(&*without_secrets(out)), "a preview is a PNG. End the name in .png"));
    }
    let transforms = arguments.augment.transforms(*size);
    let image = Field::Image { member: arguments.member.clone(), pipeline: Pipeline::new(transforms) };
    let data = Dataset::open(&sources.sources, vec![image], &sources.options(cancel))?;
    let options =
        PreviewOptions { count: arguments.count, seed: arguments.seed, tile: *size, predictions: None };
    let preview = tools::Preview::of(&data, &options, cancel)?;
    tools::save(out, &preview.png, &data, cancel)?;

    let legend = preview.tiles.iter().map(|tile| {
        let remark = tile.error.as_ref().or(tile.label.as_ref());
        format!("{:>8}  {}  {}", tile.index, printable(&tile.key), remark.map(printable).unwrap_or_default())
    });
    let summary = format!(
        "{}, row by row, are in {}",
        counted(preview.tiles.len() as u64, "sample"),
        printable(&*without_secrets(out))
    );
    let text = legend.chain([summary]).collect::<Vec<_>>().join("\n");
    Ok(Report::new(text, &json!({ "out": without_secrets(out), "tiles": preview.tiles }), &data.warnings()))
}
