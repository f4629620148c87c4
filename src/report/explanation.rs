//! What `list --explain` prints below the table.

use super::Report;
use crate::{
    job::Target,
    model::{Diagnosis, Escaped, Origin, Port, plural},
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
    let rows = [
        origin(&explanation.origin),
        ("directory", explanation.directory.as_ref().map(path)),
        ("state", diagnosis.map(Diagnosis::activity)),
        ("TERM", diagnosis.and_then(handling)),
        ("ports", diagnosis.and_then(ports)),
        ("requests", explanation.in_flight.map(requests)),
        (
            "stdout",
            diagnosis.and_then(|seen| seen.stdout.as_ref()).map(path),
        ),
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

fn handling(diagnosis: &Diagnosis) -> Option<String> {
    let words = if diagnosis.ignores? {
        "ignores it"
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
