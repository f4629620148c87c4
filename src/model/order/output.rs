//! What the user wants to see.

#[derive(Clone, Copy, Debug)]
pub struct Output {
    /// What goes to stdout.
    pub format: Format,
    pub show_args: bool,
    /// How much goes to stderr.
    pub volume: Volume,
    /// Whether a terminal may get a line that is redrawn.
    pub live: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Nothing,
    Json,
    Table,
    Pids,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Volume {
    Quiet,
    Normal,
    Verbose,
}
