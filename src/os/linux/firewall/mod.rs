//! The firewall rules that gracestop makes, through nf_tables.

pub mod gate;
pub mod nftables;
pub mod rules;
pub mod table;
