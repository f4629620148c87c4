//! What `list --explain` prints below the table.

use super::Report;
use crate::{
    job::Target,
    model::{Diagnosis, Escaped, Origin, Port, plural},
    programs::kinds::{CATCHING_RUNTIMES, is_among},
};
use std::path::PathBuf;

const UNKNOWN: &str = "cannot be seen";

impl Report<'_> {
    /// A paragraph for each target that has an explanation.
    pub(super) fn explanations(&self) -> String {
        let order = self.in_tree_order().into_iter();
        let paragraphs = order.filter_map(|(_, id)| paragraph(&self.job.targets()[id]));
        paragraphs.collect()
    }
}

fn paragraph(target: &Target) -> Option<String> {
    let explanation = target.explanation.as_ref()?;
    let diagnosis = target.diagnosis.as_ref();
    let path = |path: &PathBuf| Escaped::of(path).to_string();
    let requests = |count| match count {
        0 => "none seen in flight".into(),
        count => format!("about {count} in flight"),
    };
    let stdout = diagnosis.and_then(|seen| seen.stdout.as_ref());
    let rows = [
        origin(&explanation.origin),
        ("directory", explanation.directory.as_ref().map(path)),
        ("state", diagnosis.map(Diagnosis::activity)),
        ("TERM", diagnosis.and_then(|seen| handling(seen, target))),
        ("ports", diagnosis.and_then(ports)),
        ("requests", explanation.in_flight.map(requests)),
        ("stdout", stdout.map(path)),
    ];
    let mut text = format!("\n{}\n", target.process);
    for (title, value) in rows {
        text += &format!("  {title:9}  {}\n", value.as_deref().unwrap_or(UNKNOWN));
    }
    Some(text)
}

fn origin(origin: &Origin) -> (&'static str, Option<String>) {
    match origin {
        Origin::Manager { name, advice, .. } => ("manager", Some(format!("{name}: use {advice}"))),
        Origin::SystemdUnit(unit) => ("manager", Some(format!("systemd, as {}", Escaped(unit)))),
        Origin::Parent(parent) => ("parent", Some(parent.to_string())),
        Origin::Unseen => ("parent", None),
    }
}

fn handling(diagnosis: &Diagnosis, target: &Target) -> Option<String> {
    // Go's runtime catches nearly every signal.
    let masks = target.handling.masks;
    let is_go = masks.is_some_and(|masks| masks.caught.0.count_ones() > 40);
    let is_always_caught = is_go || is_among(CATCHING_RUNTIMES, target.process.program());
    let words = if diagnosis.ignores? {
        "ignores it"
    } else if diagnosis.catches? && is_always_caught {
        "its runtime always takes it, so the program may have no handler"
    } else if diagnosis.catches? {
        "catches it"
    } else if diagnosis.blocks? {
        "blocks it, and may be waiting for it"
    } else {
        "shows no handler for it"
    };
    Some(words.into())
}

fn ports(diagnosis: &Diagnosis) -> Option<String> {
    let listening = match diagnosis.listening.as_deref()? {
        [] => "none".into(),
        ports => Vec::from_iter(ports.iter().map(Port::to_string)).join(", "),
    };
    let connections = plural(diagnosis.connections?, "open connection");
    Some(format!("{listening}; {connections}"))
}
