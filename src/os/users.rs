//! The user database.

use crate::model::Escaped;
use nix::unistd::{Uid, User};
use std::collections::HashMap;

pub fn own() -> u32 {
    Uid::effective().as_raw()
}

pub fn id(name: &str) -> Option<u32> {
    Some(User::from_name(name).ok()??.uid.as_raw())
}

/// Looks each user up once. The number stands in for a name that cannot be found.
#[derive(Default)]
pub struct Names(HashMap<u32, String>);

impl Names {
    pub fn of(&mut self, uid: u32) -> &str {
        self.0.entry(uid).or_insert_with(|| match User::from_uid(Uid::from_raw(uid)) {
            Ok(Some(user)) => Escaped::of(&user.name).to_string(),
            _ => uid.to_string(),
        })
    }
}
