//! The `inspect` command on a dataset: a short summary, and the Python code that loads it.

use std::collections::BTreeMap;

use feedline::tools::{self, Inspection, MediaFacts, MemberFacts};
use feedline::{Cancel, Result, printable};
use indicatif::HumanBytes;
use serde_json::json;

use crate::arguments::Sources;
use crate::report::{Report, counted};
use crate::terminal;

/// The most lines that the text shows of any list. `--json` gives whole lists.
const MAX_LINES: usize = 20;

pub fn run(sources: &Sources, cancel: &Cancel) -> Result<Report> {
    let (facts, media) = tools::inspect_with_media(&sources.sources, &sources.options(cancel))?;
    let snippet = snippet(sources, &facts);
    let mut report = Report::new(
        format!("{}\n\nTo load it:\n\n{snippet}", describe(&facts, &media)),
        &facts,
        &facts.warnings,
    );
    report.json["snippet"] = snippet.into();
    report.json["media"] = json!(media);
    Ok(report)
}

/// A titled, indented list of `count` items, or an empty string if there are none.
fn section(title: String, count: usize, lines: impl Iterator<Item = String>) -> String {
    let lines: Vec<_> = lines.take(MAX_LINES).map(|line| format!("\n  {}", line.trim_end())).collect();
    let rest =
        if count > lines.len() { format!("\n  and {} more", count - lines.len()) } else { String::new() };
    if count == 0 { String::new() } else { format!("\n\n{title}:{}{rest}", lines.concat()) }
}

fn span(least: String, most: String) -> String {
    if least == most { least } else { format!("{least} to {most}") }
}

fn describe(facts: &Inspection, media: &BTreeMap<String, MediaFacts>) -> String {
    let mut kinds = BTreeMap::new();
    facts.shards.iter().for_each(|shard| *kinds.entry(shard.kind).or_insert(0) += 1);
    let kinds = kinds.into_iter().map(|(kind, count)| match kind {
        "tar" => counted(count, "tar shard"),
        "list" => counted(count, "label list"),
        "idx" => counted(count, "IDX file"),
        "cifar" => counted(count, "CIFAR file"),
        "parquet" | "arrow" | "jsonl" | "csv" => counted(count, &format!("{kind} file")),
        "files" => "named files".into(),
        _ => counted(count, kind),
    });
    let members = facts.members.iter().map(|member| {
        let shape = |axes: &[usize]| axes.iter().map(usize::to_string).collect::<Vec<_>>().join("x");
        let shapes =
            member.shapes.as_ref().map(|[least, most]| format!(", {}", span(shape(least), shape(most))));
        let rounded = |value: f64| ((value * 100.0).round() / 100.0).to_string();
        let quantities = media.get(&member.name).into_iter().flat_map(|facts| &facts.0);
        let played: String = quantities
            .map(|(unit, [least, most])| format!(", {} {unit}", span(rounded(*least), rounded(*most))))
            .collect();
        format!(
            "{:<12} {:<6} in {}: {}{}{played}",
            printable(&member.name),
            member.field,
            counted(member.count, "sample"),
            span(HumanBytes(member.min_bytes).to_string(), HumanBytes(member.max_bytes).to_string()),
            shapes.unwrap_or_default()
        )
    });
    let classes = facts.classes.iter().zip(&facts.class_counts).enumerate();
    let classes = classes.map(|(number, (name, &count))| {
        let name = if *name == number.to_string() { String::new() } else { format!(" {}", printable(name)) };
        format!("{number}{name}: {}", counted(count, "sample"))
    });
    let ignored = facts.shards.iter().flat_map(|shard| shard.ignored_names.clone());
    [
        format!("{} of {} in all, from ", counted(facts.samples, "sample"), HumanBytes(facts.bytes)),
        kinds.collect::<Vec<_>>().join(" and "),
        section("Members".into(), facts.members.len(), members),
        section(counted(facts.classes.len() as u64, "class"), facts.classes.len(), classes),
        section(format!("{} ignored", counted(facts.ignored, "file")), facts.ignored as usize, ignored),
    ]
    .concat()
}

/// Quotes `text` as a Python string literal, with control characters escaped so that a terminal ignores them.
fn quoted(text: &str) -> String {
    let escape =
        |letter: char| if letter.is_control() { format!("\\x{:02x}", letter as u32) } else { letter.into() };
    json!(text).to_string().chars().map(escape).collect()
}

/// The name and the code of a field for each member that every sample has.
fn fields(facts: &Inspection) -> Vec<(String, String)> {
    let image = |name: Option<&str>, members: &[&MemberFacts]| {
        let shapes: Vec<_> = members.iter().flat_map(|member| member.shapes.iter().flatten()).collect();
        let one_size = shapes.windows(2).all(|pair| pair[0] == pair[1]);
        let transforms =
            if one_size { "T.ToTensor()" } else { "T.Resize(256), T.CenterCrop(224), T.ToTensor()" };
        format!("fl.Image({}[{transforms}])", name.map_or("transforms=".into(), |name| quoted(name) + ", "))
    };
    let images: Vec<_> = facts.members.iter().filter(|member| member.field == "Image").collect();
    let one_image = images.iter().map(|member| member.count).sum::<u64>() == facts.samples;
    let mut fields = Vec::from_iter(one_image.then(|| ("image".to_owned(), image(None, &images))));
    let sounds = || facts.members.iter().filter(|member| member.field == "Audio");
    let one_sound = sounds().map(|member| member.count).sum::<u64>() == facts.samples;
    let names = sounds().map(|member| &member.name[..]).collect::<Vec<_>>().join(";");
    fields.extend(one_sound.then(|| ("audio".to_owned(), format!("fl.Audio({})", quoted(&names)))));
    for member in facts.members.iter().filter(|member| member.count == facts.samples) {
        let code = match (member.field, &member.shapes) {
            ("Image", _) if one_image => continue,
            ("Image", _) => image(Some(&member.name), &[member]),
            ("Audio", _) if one_sound => continue,
            ("Video", _) => format!(
                "fl.Video({}, [T.Resize(256), T.CenterCrop(224), T.ToTensor()])",
                quoted(&member.name)
            ),
            ("Array", Some([least, most]))
                if (member.min_bytes != member.max_bytes || least != most) && !most.is_empty() =>
            {
                format!("fl.Array({}, length={}, truncate=True)", quoted(&member.name), most[0])
            }
            (field @ ("Int" | "Float" | "Text"), _) if member.has_nulls => {
                let default = if field == "Text" {
                    "\"\""
                } else if field == "Int" {
                    "-1"
                } else {
                    "float(\"nan\")"
                };
                format!("fl.{field}({}, default={default})", quoted(&member.name))
            }
            (field, _) => format!("fl.{field}({})", quoted(&member.name)),
        };
        let is_label = member.name == "cls" && facts.members.iter().all(|other| other.name != "label");
        fields.push((if is_label { "label".into() } else { member.name.clone() }, code));
    }
    fields
}

fn snippet(sources: &Sources, facts: &Inspection) -> String {
    let list = |items: &[String]| {
        format!("[{}]", items.iter().map(|item| quoted(item)).collect::<Vec<_>>().join(", "))
    };
    let shown: Vec<_> = sources.sources.iter().map(|source| terminal::without_any_secrets(source)).collect();
    let mut arguments = vec![if let [one] = &shown[..] { quoted(one) } else { list(&shown) }];
    let Sources {
        format,
        config,
        split,
        root,
        columns,
        classes,
        label,
        one_hot,
        encoding,
        saved_table,
        storage,
        ..
    } = sources;
    let text = |text: &str| quoted(&terminal::without_any_secrets(text));
    let texts = [
        ("format", format),
        ("config", config),
        ("split", split),
        ("root", root),
        ("label", label),
        ("encoding", encoding),
    ];
    arguments.extend(
        texts.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", text(value.as_ref()?)))),
    );
    let lists = [("columns", columns), ("label", one_hot), ("classes", classes)];
    arguments.extend(lists.into_iter().filter_map(|(name, items)| match items.as_deref()? {
        [only] if (name, &only[..]) == ("classes", "numbers") => Some("classes=\"numbers\"".into()),
        items => Some(format!("{name}={}", list(items))),
    }));
    arguments.extend(saved_table.then(|| "saved_table=True".into()));
    let settings: Vec<_> = storage
        .given()
        .map(|(name, value)| format!("\"{name}\": {}", value.map_or("True".into(), text)))
        .collect();
    arguments.extend((!settings.is_empty()).then(|| format!("storage_options={{{}}}", settings.join(", "))));
    let fields = fields(facts);
    let lines: String = fields
        .iter()
        .take(MAX_LINES)
        .map(|(name, code)| format!("    {}: {code},\n", quoted(name)))
        .collect();
    if !fields.is_empty() {
        arguments.push(format!("fields={{\n{lines}}}"));
    }
    let transforms = if lines.contains("[T.") { "from feedline import transforms as T\n" } else { "" };
    format!(
        "import feedline as fl\n{transforms}\ndata = fl.Dataset({})\nloader = fl.Loader(data, batch_size=64, shuffle=True)",
        arguments.join(", ")
    )
}
