//! What the complaints of a manager's client probably mean. No client has an exit code for them.

use super::ServiceEntry;

/// The lines of a client's output, without colours and without empty ones.
pub fn lines_of(output: &[u8]) -> Vec<String> {
    let output = anstream::adapter::strip_bytes(output).into_vec();
    let text = String::from_utf8_lossy(&output);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(String::from).collect()
}

/// Whether the lines complain of missing rights. The `names` of services are not the client's own words.
pub fn are_about_rights(lines: &[String], names: &[&str]) -> bool {
    const PHRASES: [&str; 4] = [
        "permission denied",
        "access denied",
        "authentication required",
        "requires authentication",
    ];
    let text = lines.join("\n").to_lowercase();
    let is_a_name = |phrase: &str| names.iter().any(|it| it.to_lowercase().contains(phrase));
    PHRASES.iter().any(|it| text.contains(it) && !is_a_name(it))
}

/// The lines in which a client that has succeeded warns of something about these entries.
pub fn warnings(stdout: &[u8], stderr: &[u8], entries: &[ServiceEntry]) -> Vec<String> {
    let mut lines = lines_of(stdout);
    lines.retain(|line| line.starts_with("warning:") || line.contains("[WARN]"));
    lines.extend(lines_of(stderr));
    if entries.iter().any(|entry| entry.is_outdated) {
        // The need for a reload has had a warning of its own.
        lines.retain(|line| !line.contains("daemon-reload"));
    }
    lines
}
